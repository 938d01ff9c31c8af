"""How far each factor may stray before a policy does much worse than in training's conditions."""

from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np
import torch

from sim2wire.analysis.evaluate import PolicyPlayer
from sim2wire.analysis.robustness.batch_guard import Mask
from sim2wire.analysis.robustness.levels import LevelSeries, level_series
from sim2wire.analysis.robustness.perturbations import Case, Outcome, play_cases
from sim2wire.envs.robot.task import RobotTask
from sim2wire.spec.policy_file.tolerances import LOW_SUCCESS, Tolerances
from sim2wire.train.core.evaluation import play

MIN_RELATIVE_SUCCESS = 0.7
"""Of the success with no stress: the least that is accepted at a limit."""
_TARGET_RELATIVE_SUCCESS = (
    0.85  # Of the same. A limit is first tried here, so that most hold at the first try.
)
_MAX_ENVS = 2048
_UNSTRESSED_EPISODES = 48
_RANGE_EPISODES = 32
_MIN_EPISODES_PER_LIMIT = 12
_TRIES_PER_LIMIT = 3


class Curve(NamedTuple):
    """What was found along one ladder."""

    series: LevelSeries
    success_rates: list[float]
    """The success at each of its levels."""
    limit: float
    success_at_limit: float


class ToleranceSearch(NamedTuple):
    tolerances: Tolerances
    curves: dict[str, list[Curve]]
    """For each factor: the downward one if there is one, and then the upward one."""
    unstressed: float
    """The success with no stress, judged as in the curves."""


class _SuccessMeter:
    """Measures success. Every call plays new episodes."""

    def __init__(self, player: PolicyPlayer, task: RobotTask, seed: int, episodes: int) -> None:
        """It begins with `episodes` under no stress."""
        self._player = player
        self._task = task
        self._seed = seed
        self.unstressed = self._play([Case(None, 0)] * episodes)
        median = float(np.median(self.unstressed.score))
        self._min_score = median - (1 - MIN_RELATIVE_SUCCESS) * abs(median)
        self.baseline = float(self._succeeded(self.unstressed).mean())

    def _succeeded(self, outcome: Outcome) -> Mask:
        """If the task defines no success, it must complete with nearly its usual score."""
        if self._task.defines_success:
            return outcome.success
        return outcome.completed & (outcome.score >= self._min_score)

    def success(self, cases: Sequence[Case], episodes: int) -> list[float]:
        """The share of `episodes` that succeed, for each case."""
        repeated = [case for case in cases for _ in range(episodes)]
        results = [
            self._succeeded(self._play(repeated[start : start + _MAX_ENVS]))
            for start in range(0, len(repeated), _MAX_ENVS)
        ]
        success_rates: list[float] = np.concatenate(results).reshape(-1, episodes).mean(1).tolist()
        return success_rates

    def _play(self, cases: Sequence[Case]) -> Outcome:
        outcome = play_cases(self._player, self._task, cases, self._seed)
        self._seed += 2**32  # Past every seed that a user can give.
        return outcome


def sweep(
    player: PolicyPlayer, task: RobotTask, *, levels: int, episodes: int, seed: int
) -> ToleranceSearch:
    """Try `levels` of each factor for `episodes` each, and then each limit for twice as many."""
    at_limits = max(2 * episodes, _MIN_EPISODES_PER_LIMIT)
    meter = _SuccessMeter(player, task, seed, max(at_limits, _UNSTRESSED_EPISODES))
    success = float(meter.unstressed.success.mean())
    curves: dict[str, list[Curve]] = {}
    if success >= LOW_SUCCESS:
        tried = level_series(player.robot, task.file.simulation.randomise, levels)
        for curve in _check_limits(meter, _measure_levels(meter, tried, episodes), at_limits):
            curves.setdefault(curve.series.factor, []).append(curve)
    chatter = meter.unstressed.chatter.mean(0).tolist()
    tolerances = Tolerances(
        episodes=episodes,
        success=success,
        judged_by="task" if task.defines_success else "completion",
        limits={
            factor: (down[0].limit if down else 0, up.limit)
            for factor, (*down, up) in curves.items()
        },
        success_at_limits={
            factor: (down[0].success_at_limit if down else None, up.success_at_limit)
            for factor, (*down, up) in curves.items()
        },
        episodes_at_limits=at_limits,
        inputs=_input_ranges(player, task, seed),
        chatter=dict(zip(task.robot.actuators, chatter, strict=True)),
    )
    return ToleranceSearch(tolerances, curves, meter.baseline)


def _measure_levels(
    meter: _SuccessMeter, tried: list[LevelSeries], episodes: int
) -> dict[LevelSeries, list[float]]:
    """The success at each level of each ladder."""
    cases = [Case(series.factor, level) for series in tried for level in series.levels]
    measured = dict(zip(cases, meter.success(cases, episodes), strict=True))
    return {x: [measured[Case(x.factor, level)] for level in x.levels] for x in tried}


def _check_limits(
    meter: _SuccessMeter, success_rates: dict[LevelSeries, list[float]], episodes: int
) -> list[Curve]:
    """Success may fall steeply between two levels, so each limit is measured itself.

    One that doesn't hold is moved half way back to training's range, and measured again.
    """
    limits = {
        series: _estimate_limit(series, each, meter.baseline)
        for series, each in success_rates.items()
    }
    curves = {}
    for _ in range(_TRIES_PER_LIMIT):
        cases = [Case(series.factor, limit) for series, limit in limits.items()]
        results = meter.success(cases, episodes)
        failed = {}
        for (series, limit), rate in zip(limits.items(), results, strict=True):
            curves[series] = Curve(series, success_rates[series], limit, rate)
            if rate < MIN_RELATIVE_SUCCESS * meter.baseline and limit != series.start:
                failed[series] = (series.start + limit) / 2
        if not (limits := failed):
            break
    return list(curves.values())


def _estimate_limit(series: LevelSeries, success_rates: list[float], baseline: float) -> float:
    """Between the first level at which the policy does much worse, and the level before it."""
    level = series.start
    rate = baseline
    for index, (next_level, next_rate) in enumerate(zip(series.levels, success_rates, strict=True)):
        # A dip that the levels after it make up for is the chance of a few episodes.
        pooled = max(
            np.mean(success_rates[index : end + 1]) for end in range(index, len(success_rates))
        )
        if pooled < MIN_RELATIVE_SUCCESS * baseline:
            to_spare = max(rate - _TARGET_RELATIVE_SUCCESS * baseline, 0)
            return level + (next_level - level) * to_spare / (rate - next_rate)
        level = next_level
        rate = next_rate
    return level


def _input_ranges(
    player: PolicyPlayer, task: RobotTask, seed: int
) -> dict[str, tuple[float, float]]:
    with closing(task.make_env(_RANGE_EPISODES, seed, training=True)) as env:
        extremes = [torch.stack(each.observation.aminmax(dim=0)) for each in play(player, env)]
    low, high = torch.cat(extremes).aminmax(dim=0)
    seen = dict(zip(task.inputs, zip(low.tolist(), high.tolist(), strict=True), strict=True))
    return seen | task.robot.setpoint_ranges
