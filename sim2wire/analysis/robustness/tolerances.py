"""How far each factor may stray before a policy does much worse than in training's conditions."""

from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np
import torch

from sim2wire.analysis.evaluate import PolicyPlayer
from sim2wire.analysis.robustness.batch_guard import Mask
from sim2wire.analysis.robustness.levels import Ladder, ladders
from sim2wire.analysis.robustness.perturbations import Case, Outcome, play_cases
from sim2wire.envs.robot.task import RobotTask
from sim2wire.spec.policy_file.tolerances import LOW_SUCCESS, Tolerances
from sim2wire.train.core.evaluation import play

NEARLY_AS_WELL = 0.7
"""Of the success with no stress: the least that is accepted at a limit."""
_AIMED_AT = 0.85  # Of the same. A limit is first tried here, so that most hold at the first try.
_MOST_COPIES, _UNSTRESSED_EPISODES, _RANGE_EPISODES = 2048, 48, 32
_FEWEST_EPISODES_AT_A_LIMIT, _TRIES_PER_LIMIT = 12, 3


class Curve(NamedTuple):
    """What was found along one ladder."""

    ladder: Ladder
    shares: list[float]
    """The success at each of its levels."""
    limit: float
    success_at_limit: float


class Sweep(NamedTuple):
    tolerances: Tolerances
    curves: dict[str, list[Curve]]
    """For each factor: the downward one if there is one, and then the upward one."""
    unstressed: float
    """The success with no stress, judged as in the curves."""


class _Trials:
    """Measures success. Every call plays new episodes."""

    def __init__(self, player: PolicyPlayer, task: RobotTask, seed: int, episodes: int) -> None:
        """It begins with `episodes` under no stress."""
        self._player, self._task, self._seed = player, task, seed
        self.unstressed = self._play([Case(None, 0)] * episodes)
        middle = float(np.median(self.unstressed.score))
        self._enough_score = middle - (1 - NEARLY_AS_WELL) * abs(middle)
        self.usual = float(self._succeeded(self.unstressed).mean())

    def _succeeded(self, outcome: Outcome) -> Mask:
        """If the task defines no success, it must complete with nearly its usual score."""
        if self._task.defines_success:
            return outcome.success
        return outcome.completed & (outcome.score >= self._enough_score)

    def success(self, cases: Sequence[Case], episodes: int) -> list[float]:
        """The share of `episodes` that succeed, for each case."""
        repeated = [case for case in cases for _ in range(episodes)]
        results = [
            self._succeeded(self._play(repeated[start : start + _MOST_COPIES]))
            for start in range(0, len(repeated), _MOST_COPIES)
        ]
        shares: list[float] = np.concatenate(results).reshape(-1, episodes).mean(1).tolist()
        return shares

    def _play(self, cases: Sequence[Case]) -> Outcome:
        outcome = play_cases(self._player, self._task, cases, self._seed)
        self._seed += 2**32  # Past every seed that a user can give.
        return outcome


def sweep(player: PolicyPlayer, task: RobotTask, *, levels: int, episodes: int, seed: int) -> Sweep:
    """Try `levels` of each factor for `episodes` each, and then each limit for twice as many."""
    at_limits = max(2 * episodes, _FEWEST_EPISODES_AT_A_LIMIT)
    trials = _Trials(player, task, seed, max(at_limits, _UNSTRESSED_EPISODES))
    success = float(trials.unstressed.success.mean())
    curves: dict[str, list[Curve]] = {}
    if success >= LOW_SUCCESS:
        tried = ladders(player.robot, task.file.simulation.randomise, levels)
        for curve in _check_limits(trials, _climb(trials, tried, episodes), at_limits):
            curves.setdefault(curve.ladder.factor, []).append(curve)
    chatter = trials.unstressed.chatter.mean(0).tolist()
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
    return Sweep(tolerances, curves, trials.usual)


def _climb(trials: _Trials, tried: list[Ladder], episodes: int) -> dict[Ladder, list[float]]:
    """The success at each level of each ladder."""
    cases = [Case(ladder.factor, level) for ladder in tried for level in ladder.levels]
    measured = dict(zip(cases, trials.success(cases, episodes), strict=True))
    return {x: [measured[Case(x.factor, level)] for level in x.levels] for x in tried}


def _check_limits(trials: _Trials, shares: dict[Ladder, list[float]], episodes: int) -> list[Curve]:
    """Success may fall steeply between two levels, so each limit is measured itself.

    One that doesn't hold is moved half way back to training's range, and measured again.
    """
    limits = {ladder: _first_guess(ladder, each, trials.usual) for ladder, each in shares.items()}
    curves = {}
    for _ in range(_TRIES_PER_LIMIT):
        cases = [Case(ladder.factor, limit) for ladder, limit in limits.items()]
        results, failed = trials.success(cases, episodes), {}
        for (ladder, limit), share in zip(limits.items(), results, strict=True):
            curves[ladder] = Curve(ladder, shares[ladder], limit, share)
            if share < NEARLY_AS_WELL * trials.usual and limit != ladder.start:
                failed[ladder] = (ladder.start + limit) / 2
        if not (limits := failed):
            break
    return list(curves.values())


def _first_guess(ladder: Ladder, shares: list[float], usual: float) -> float:
    """Between the first level at which the policy does much worse, and the level before it."""
    level, share = ladder.start, usual
    for index, (next_level, next_share) in enumerate(zip(ladder.levels, shares, strict=True)):
        # A dip that the levels after it make up for is the chance of a few episodes.
        pooled = max(np.mean(shares[index : end + 1]) for end in range(index, len(shares)))
        if pooled < NEARLY_AS_WELL * usual:
            to_spare = max(share - _AIMED_AT * usual, 0)
            return level + (next_level - level) * to_spare / (share - next_share)
        level, share = next_level, next_share
    return level


def _input_ranges(
    player: PolicyPlayer, task: RobotTask, seed: int
) -> dict[str, tuple[float, float]]:
    with closing(task.make_env(_RANGE_EPISODES, seed, training=True)) as env:
        extremes = [torch.stack(each.observation.aminmax(dim=0)) for each in play(player, env)]
    low, high = torch.cat(extremes).aminmax(dim=0)
    seen = dict(zip(task.inputs, zip(low.tolist(), high.tolist(), strict=True), strict=True))
    return seen | task.robot.setpoint_ranges
