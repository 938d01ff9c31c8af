"""Find how far each factor can go before a policy does much worse than it does without stress."""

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
"""The lowest success rate accepted at a limit, as a fraction of the rate without stress."""
# A limit is first estimated at this higher fraction, so that most limits pass their first test.
_TARGET_RELATIVE_SUCCESS = 0.85
_MAX_ENVS = 2048
_UNSTRESSED_EPISODES = 48
_RANGE_EPISODES = 32
_MIN_EPISODES_PER_LIMIT = 12
_TRIES_PER_LIMIT = 3


class Curve(NamedTuple):
    """The success rates along one series of levels, and the limit found from them."""

    series: LevelSeries
    success_rates: list[float]
    """The success rate at each level of the series."""
    limit: float
    success_at_limit: float


class ToleranceSearch(NamedTuple):
    """The tolerances that were found, and the measurements behind them."""

    tolerances: Tolerances
    curves: dict[str, list[Curve]]
    """Each factor's curves: the downward one if there is one, and then the upward one."""
    unstressed: float
    """The success rate without stress, judged in the same way as the curves."""


class _SuccessMeter:
    """Measures success rates. Every call plays new episodes."""

    def __init__(self, player: PolicyPlayer, task: RobotTask, seed: int, episodes: int) -> None:
        """Play `episodes` without stress, to measure the baseline."""
        self._player = player
        self._task = task
        self._seed = seed
        self.unstressed = self._play([Case(None, 0)] * episodes)
        median = float(np.median(self.unstressed.score))
        self._min_score = median - (1 - MIN_RELATIVE_SUCCESS) * abs(median)
        self.baseline = float(self._succeeded(self.unstressed).mean())

    def _succeeded(self, outcome: Outcome) -> Mask:
        """Mark the episodes that succeeded.

        If the task defines no `success`, an episode must complete with nearly the usual score.
        """
        if self._task.defines_success:
            return outcome.success
        return outcome.completed & (outcome.score >= self._min_score)

    def success(self, cases: Sequence[Case], episodes: int) -> list[float]:
        """Return the fraction of `episodes` that succeed, for each case."""
        repeated = [case for case in cases for _ in range(episodes)]
        results = [
            self._succeeded(self._play(repeated[start : start + _MAX_ENVS]))
            for start in range(0, len(repeated), _MAX_ENVS)
        ]
        success_rates: list[float] = np.concatenate(results).reshape(-1, episodes).mean(1).tolist()
        return success_rates

    def _play(self, cases: Sequence[Case]) -> Outcome:
        outcome = play_cases(self._player, self._task, cases, self._seed)
        # This step is larger than any seed that a user can give, so no episodes are repeated.
        self._seed += 2**32
        return outcome


def find_tolerances(
    player: PolicyPlayer, task: RobotTask, *, levels: int, episodes: int, seed: int
) -> ToleranceSearch:
    """Find the policy's limit for each factor.

    This plays `episodes` at each of `levels` levels, estimates the limits, and then tests each
    limit with at least twice as many. A policy that mostly fails without stress gets no limits.
    """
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
    """Return the success rate at each level of each series."""
    cases = [Case(series.factor, level) for series in tried for level in series.levels]
    measured = dict(zip(cases, meter.success(cases, episodes), strict=True))
    return {x: [measured[Case(x.factor, level)] for level in x.levels] for x in tried}


def _check_limits(
    meter: _SuccessMeter, success_rates: dict[LevelSeries, list[float]], episodes: int
) -> list[Curve]:
    """Estimate each limit and measure the success there, since it may fall steeply between levels.

    A limit that fails is moved halfway back to training's range, and measured again.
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
    """Interpolate between the first level with much lower success and the level before it."""
    level = series.start
    rate = baseline
    for index, (next_level, next_rate) in enumerate(zip(series.levels, success_rates, strict=True)):
        # If the following levels recover from a dip, the dip is only sampling noise.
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
    """Return the range of each policy input, over episodes like those in training."""
    with closing(task.make_env(_RANGE_EPISODES, seed, training=True)) as env:
        extremes = [torch.stack(each.observation.aminmax(dim=0)) for each in play(player, env)]
    low, high = torch.cat(extremes).aminmax(dim=0)
    seen = dict(zip(task.inputs, zip(low.tolist(), high.tolist(), strict=True), strict=True))
    return seen | task.robot.setpoint_ranges
