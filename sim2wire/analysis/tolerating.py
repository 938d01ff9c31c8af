"""How far each factor may stray before a policy does much worse than in training's conditions."""

from contextlib import closing
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from sim2wire.analysis.stressors import Case, Outcome, levels_to_try, play_cases
from sim2wire.envs.robot_task import RobotTask
from sim2wire.spec.tolerances import Tolerances
from sim2wire.train.evaluation import Player, play

NEARLY_AS_WELL = 0.7
"""Of the success with physics as in training."""
_WORTH_STRESSING = 0.5
_MOST_COPIES, _USUAL_COPIES = 2048, 32

Floats = NDArray[np.float64]


class Sweep(NamedTuple):
    tolerances: Tolerances
    curves: dict[str, tuple[Floats, Floats]]
    """For each factor, its levels and the success at each."""


def sweep(player: Player, task: RobotTask, *, levels: int, episodes: int, seed: int) -> Sweep:
    usual = play_cases(player, task, [Case(None, 0)] * max(episodes, _USUAL_COPIES), seed)
    # With no word from the task, an episode succeeds if it scores nearly as much as most do.
    middle = float(np.median(usual.score))
    enough = middle - (1 - NEARLY_AS_WELL) * abs(middle)

    def succeeded(outcome: Outcome) -> Floats:
        return (
            (outcome.score >= enough).astype(float) if outcome.success is None else outcome.success
        )

    success, curves = float(succeeded(usual).mean()), {}
    if success >= _WORTH_STRESSING:
        tried = levels_to_try(task, levels)
        cases = [
            Case(x, y) for x, each in tried.items() for y in np.repeat(each, episodes).tolist()
        ]
        results = [
            succeeded(
                play_cases(player, task, cases[start : start + _MOST_COPIES], seed + start + 1)
            )
            for start in range(0, len(cases), _MOST_COPIES)
        ]
        shares = iter(np.concatenate(results).reshape(-1, episodes).mean(1))
        curves = {x: (each, np.fromiter(shares, float, len(each))) for x, each in tried.items()}
    tolerances = Tolerances(
        episodes=episodes,
        success=success,
        limits={x: _limits(trained_range(task, x), *curve, success) for x, curve in curves.items()},
        inputs=_input_ranges(player, task, seed),
        chatter=dict(zip(task.robot.actuators, usual.chatter.mean(0).tolist(), strict=True)),
    )
    return Sweep(tolerances, curves)


def trained_range(task: RobotTask, factor: str) -> tuple[float, float]:
    """Noise, bias and missed ticks are swept on top of what training has."""
    bounds = getattr(task.file.simulation.randomise, factor, None)
    return bounds if isinstance(bounds, tuple) else (0.0, 0.0)


def _limits(
    trained: tuple[float, float], levels: Floats, shares: Floats, usual: float
) -> tuple[float, float]:
    """Going out from training's range, where success first falls through the bar."""
    bar, ends = NEARLY_AS_WELL * usual, []
    below, above = np.flatnonzero(levels < trained[0])[::-1], np.flatnonzero(levels > trained[1])
    for level, outwards in zip(trained, (below, above), strict=True):
        share = usual
        for index in outwards:
            if shares[index] < bar:
                level += (levels[index] - level) * (share - bar) / (share - shares[index])
                break
            level, share = levels[index], shares[index]
        ends.append(float(level))
    return ends[0] * bool(len(below)), ends[1]


def _input_ranges(player: Player, task: RobotTask, seed: int) -> dict[str, tuple[float, float]]:
    with closing(task.make_env(_USUAL_COPIES, seed, training=True)) as env:
        extremes = [torch.stack(each.observation.aminmax(dim=0)) for each in play(player, env)]
    low, high = torch.cat(extremes).aminmax(dim=0)
    seen = dict(zip(task.inputs, zip(low.tolist(), high.tolist(), strict=True), strict=True))
    return seen | task.robot.setpoint_ranges
