"""Fit a robot's delay, motors and joints to its logs, by least squares."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from mujoco import sysid
from numpy.typing import NDArray

from sim2wire.analysis.log_arrays import Floats
from sim2wire.analysis.sysid.prediction import Guess, Predictor, as_modelled
from sim2wire.envs.robot.task import RobotTask

LONGEST_DELAY_S = 0.15
_DELAY_UNIT_S, _DELAY_WITHIN_S = 0.02, 0.005
_PINNED_WITHIN = 0.15
_STEP, _ITERATIONS = 0.02, 25
_PRIOR = 0.01  # Beside residuals whose squares sum to about 1.
_RATE_PER_S, _DRAG_RAD_S2 = 0.5, 2.0  # What counts as a unit of damping, and of friction.


@dataclass(frozen=True)
class Parameter:
    name: str
    model: float
    value: float
    margin: float
    """The half-width of its 95% interval, if the model's form and masses are right."""
    pinned: bool
    """The margin is within 15% of the value or, for the delay, 5 ms."""


class Fit(NamedTuple):
    guess: Guess
    parameters: list[Parameter]


class _Space:
    """The parameters as numbers of about the same size."""

    def __init__(self, task: RobotTask) -> None:
        self._start = start = as_modelled(task)
        self._inertia = 1 / task.model.model.dof_invweight0[task.model.encoder_dofs]
        encoders, ones = list(task.robot.joint_channels), np.ones(len(task.robot.joint_channels))
        groups = {
            "delay_s": ([""], [start.delay_s], [_DELAY_UNIT_S], 0, LONGEST_DELAY_S / _DELAY_UNIT_S),
            "gain": (list(task.robot.actuators), start.gain, start.gain, 0.1, 5),
            "damping": (
                encoders,
                start.damping,
                start.damping + _RATE_PER_S * self._inertia,
                0,
                50,
            ),
            "friction": (
                encoders,
                start.friction,
                start.friction + _DRAG_RAD_S2 * self._inertia,
                0,
                50,
            ),
            "inertia": (encoders, self._inertia * ones, self._inertia, 0.6, 5),
        }
        self.names = [
            f"{x}.{key}".lstrip(".") for key, (names, *_) in groups.items() for x in names
        ]
        self.units = np.concatenate([units for _, _, units, _, _ in groups.values()])
        self.model = np.concatenate([values for _, values, *_ in groups.values()]) / self.units
        self.low, self.high = np.array([x[3:] for x in groups.values() for _ in x[0]], float).T
        self._splits = np.cumsum([len(names) for names, *_ in groups.values()])[:-1]

    def guess(self, numbers: Floats) -> Guess:
        delay_s, gain, damping, friction, inertia = np.split(numbers * self.units, self._splits)
        armature = self._start.armature + inertia - self._inertia
        return Guess(float(delay_s[0]), gain, damping, friction, armature)


def rms_errors(predictors: Sequence[Predictor], guess: Guess) -> Floats:
    """For each channel."""
    errors = np.concatenate([each.errors([guess])[0] for each in predictors])
    return np.asarray(np.sqrt((errors**2).mean((0, 1))))


def fit(task: RobotTask, predictors: Sequence[Predictor]) -> Fit:
    space = _Space(task)

    def errors(columns: Floats, scales: Floats) -> Floats:
        guesses = [space.guess(each) for each in columns.T]
        found = np.concatenate([each.errors(guesses) for each in predictors], 1) / scales
        # A stretch in which something was hit must not outweigh the rest.
        found /= (1 + (found**2).mean((2, 3), keepdims=True) / 4) ** 0.25
        return np.asarray(found.reshape(len(guesses), -1).T / np.sqrt(found[0].size))

    def scales_at(numbers: Floats) -> Floats:
        left = rms_errors(predictors, space.guess(numbers))
        return np.asarray(np.hypot(left, predictors[0].floors))

    def solve(numbers: Floats, free: NDArray[np.bool_], scales: Floats) -> Floats:
        """What isn't `free` stays as modelled."""

        def whole(x: Floats) -> Floats:
            columns = np.repeat(space.model[:, None], x.shape[1], 1)
            columns[free] = x
            return columns

        def residuals(x: Floats, _: Any) -> tuple[list[Floats], None, None]:
            prior = _PRIOR * (np.log1p(x) - np.log1p(space.model[free, None]))
            return [errors(whole(x), scales), prior], None, None

        start, low, high = sysid.ParameterDict(), space.low[free], space.high[free]
        start.add(sysid.Parameter("all", numbers[free].clip(low + 0.1, high - 0.1), low, high))
        options = {"verbose": False, "max_iters": _ITERATIONS, "eps": _STEP, "xtol": 1e-3}
        with redirect_stdout(io.StringIO()):  # It prints each iteration all the same.
            found = sysid.optimize(start, residuals, **options)[0].as_vector()
        return whole(found[:, None])[:, 0]

    # A delay has many local minima, so every one is tried first.
    delays = np.arange(0, LONGEST_DELAY_S, _DELAY_WITHIN_S) / _DELAY_UNIT_S
    trials = np.repeat(space.model[:, None], len(delays), 1)
    trials[0] = delays
    numbers = trials[:, (errors(trials, scales_at(space.model)) ** 2).sum(0).argmin()]
    everything = np.ones(len(numbers), bool)
    for _ in range(2):  # The second time, each channel is weighed by how well it can be fitted.
        scales = scales_at(numbers)
        numbers = solve(numbers, everything, scales)

    around = errors(numbers[:, None] + _STEP * np.eye(len(numbers), len(numbers) + 1), scales)
    slopes = (around[:, :-1] - around[:, -1:]) / _STEP
    margins = sysid.calculate_intervals([around[:, -1]], slopes)[1]
    # Errors within one stretch go together, so each stretch counts once and not each tick.
    margins = np.nan_to_num(margins * np.sqrt(predictors[0].time_s.shape[1]), nan=np.inf)
    allowed = np.r_[_DELAY_WITHIN_S / _DELAY_UNIT_S, _PINNED_WITHIN * numbers[1:]]
    pinned = (margins <= allowed) & (numbers < space.high - _STEP)
    gains = [name.endswith(".gain") for name in space.names]
    if pinned.any() and not pinned[gains].all():
        # A stronger motor, more damping and more inertia can cancel out, and drift off together.
        numbers = solve(numbers, pinned | (np.abs(numbers - space.model) > 2 * margins), scales)
    values = (np.minimum(each, 1e9) * space.units for each in (space.model, numbers, margins))
    columns = zip(space.names, *(each.tolist() for each in (*values, pinned)), strict=True)
    return Fit(space.guess(numbers), [Parameter(*each) for each in columns])
