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
from sim2wire.analysis.sysid.prediction import CandidateModel, Predictor, nominal_model
from sim2wire.envs.robot.task import RobotTask

MAX_DELAY_S = 0.15
_DELAY_UNIT_S = 0.02
_MAX_DELAY_MARGIN_S = 0.005
_MAX_RELATIVE_MARGIN = 0.15
# The step for finite differences, in scaled units.
_STEP = 0.02
_ITERATIONS = 25
# A weak pull towards the model's values. The squares of the other residuals sum to about 1.
_PRIOR_WEIGHT = 0.01
# Multiplied by a joint's inertia, these two set the scales of its damping and of its friction.
_RATE_PER_S, _DRAG_RAD_S2 = 0.5, 2.0


@dataclass(frozen=True)
class Parameter:
    """One fitted parameter, such as `delay_s` or `arm.damping`."""

    name: str
    model: float
    """Its value in the model, before the fit."""
    value: float
    margin: float
    """The half-width of its 95% confidence interval, if the model's form and masses are right."""
    pinned: bool
    """Whether the logs determine it: the margin is within 15% of the value, or 5 ms for the delay.
    """


class Fit(NamedTuple):
    """The model that fits the logs best, and the uncertainty of each of its parameters."""

    best: CandidateModel
    parameters: list[Parameter]


class _ParameterSpace:
    """Lays the parameters out as one vector, scaled so that all are of a similar size."""

    def __init__(self, task: RobotTask) -> None:
        self._start = start = nominal_model(task)
        self._inertia = 1 / task.model.model.dof_invweight0[task.model.encoder_dofs]
        encoders = list(task.robot.joint_channels)
        ones = np.ones(len(task.robot.joint_channels))
        # For each kind of parameter: its owners, the model's values, the scales, and the lower and
        # upper bounds in scaled units.
        groups = {
            "delay_s": ([""], [start.delay_s], [_DELAY_UNIT_S], 0, MAX_DELAY_S / _DELAY_UNIT_S),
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

    def to_candidate(self, scaled: Floats) -> CandidateModel:
        delay_s, gain, damping, friction, inertia = np.split(scaled * self.units, self._splits)
        armature = self._start.armature + inertia - self._inertia
        return CandidateModel(float(delay_s[0]), gain, damping, friction, armature)


def rms_errors(predictors: Sequence[Predictor], candidate: CandidateModel) -> Floats:
    """Return the candidate's RMS prediction error for each channel."""
    errors = np.concatenate([each.errors([candidate])[0] for each in predictors])
    return np.asarray(np.sqrt((errors**2).mean((0, 1))))


def fit(task: RobotTask, predictors: Sequence[Predictor]) -> Fit:
    """Find the parameters that minimise the prediction error, and their confidence intervals."""
    space = _ParameterSpace(task)

    def errors(columns: Floats, scales: Floats) -> Floats:
        """Return a column of weighted residuals for each column of scaled parameters."""
        candidates = [space.to_candidate(each) for each in columns.T]
        found = np.concatenate([each.errors(candidates) for each in predictors], 1) / scales
        # A robust loss, so that a segment with a collision doesn't outweigh the rest.
        found /= (1 + (found**2).mean((2, 3), keepdims=True) / 4) ** 0.25
        return np.asarray(found.reshape(len(candidates), -1).T / np.sqrt(found[0].size))

    def scales_at(scaled: Floats) -> Floats:
        """Return each channel's typical error, by which its residuals are divided."""
        left = rms_errors(predictors, space.to_candidate(scaled))
        return np.asarray(np.hypot(left, predictors[0].noise_floors))

    def solve(scaled: Floats, free: NDArray[np.bool_], scales: Floats) -> Floats:
        """Optimise the `free` parameters from `scaled`. The others take the model's values."""

        def with_fixed(x: Floats) -> Floats:
            columns = np.repeat(space.model[:, None], x.shape[1], 1)
            columns[free] = x
            return columns

        def residuals(x: Floats, _: Any) -> tuple[list[Floats], None, None]:
            prior = _PRIOR_WEIGHT * (np.log1p(x) - np.log1p(space.model[free, None]))
            return [errors(with_fixed(x), scales), prior], None, None

        start = sysid.ParameterDict()
        low = space.low[free]
        high = space.high[free]
        start.add(sysid.Parameter("all", scaled[free].clip(low + 0.1, high - 0.1), low, high))
        options = {"verbose": False, "max_iters": _ITERATIONS, "eps": _STEP, "xtol": 1e-3}
        # The optimiser prints each iteration, even with verbose=False.
        with redirect_stdout(io.StringIO()):
            found = sysid.optimize(start, residuals, **options)[0].as_vector()
        return with_fixed(found[:, None])[:, 0]

    # The error has many local minima in the delay, so start from the best delay on a grid.
    delays = np.arange(0, MAX_DELAY_S, _MAX_DELAY_MARGIN_S) / _DELAY_UNIT_S
    delay_grid = np.repeat(space.model[:, None], len(delays), 1)
    delay_grid[0] = delays
    scaled = delay_grid[:, (errors(delay_grid, scales_at(space.model)) ** 2).sum(0).argmin()]
    everything = np.ones(len(scaled), bool)
    # Solve twice. The second pass weights each channel by how well the first could fit it.
    for _ in range(2):
        scales = scales_at(scaled)
        scaled = solve(scaled, everything, scales)

    # Estimate the confidence intervals from the Jacobian at the solution.
    around = errors(scaled[:, None] + _STEP * np.eye(len(scaled), len(scaled) + 1), scales)
    jacobian = (around[:, :-1] - around[:, -1:]) / _STEP
    margins = sysid.calculate_intervals([around[:, -1]], jacobian)[1]
    # Errors within a segment are correlated, so count each segment as one sample, not each tick.
    margins = np.nan_to_num(margins * np.sqrt(predictors[0].time_s.shape[1]), nan=np.inf)
    allowed = np.r_[_MAX_DELAY_MARGIN_S / _DELAY_UNIT_S, _MAX_RELATIVE_MARGIN * scaled[1:]]
    pinned = (margins <= allowed) & (scaled < space.high - _STEP)
    gains = [name.endswith(".gain") for name in space.names]
    if pinned.any() and not pinned[gains].all():
        # A higher gain, damping and inertia can cancel out, and so drift together. Fit again, and
        # free only the parameters that are well determined or clearly differ from the model.
        scaled = solve(scaled, pinned | (np.abs(scaled - space.model) > 2 * margins), scales)
    values = (np.minimum(each, 1e9) * space.units for each in (space.model, scaled, margins))
    columns = zip(space.names, *(each.tolist() for each in (*values, pinned)), strict=True)
    return Fit(space.to_candidate(scaled), [Parameter(*each) for each in columns])
