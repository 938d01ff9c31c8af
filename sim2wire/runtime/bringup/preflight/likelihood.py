"""Compute how likely a robot's measured responses are, with and without each mistake.

The reference responses come from many simulated robots. A mistake changes them in a simple way: it
negates, swaps or scales some actuators or sensor channels. The result is a *prediction*.

The *cost* of a prediction is the negative log-likelihood of the measurements, in nats (natural log
units), for the simulated robot that fits best. The *evidence* for a mistake is how much it lowers
the cost. Evidence of n nats means that the mistake makes the measurements e^n times as likely.

Each measured value is treated as independent. Its variance is a floor for sensor noise and
backlash, plus a part for the error of the model.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim2wire.runtime.bringup.preflight.mistakes import WiringMistake
from sim2wire.runtime.bringup.preflight.nudges import Floats, Responses
from sim2wire.spec.channels import ACCELERATION
from sim2wire.spec.policy_file.reference_responses import BINS, ReferenceResponses
from sim2wire.spec.robot import Robot

Indices = NDArray[np.intp]

_MODEL_ERROR = 0.12  # The model's standard error, as a fraction of the peak of each response.
# The real robot lies between the simulated ones, so this fraction of their standard deviation
# counts as a further error.
_SPREAD_FRACTION = 0.35
_DEGREES_OF_FREEDOM = 4.0  # Of Student's t distribution. Fewer give heavier tails.
_REST_WEIGHT = 4.0  # A channel's value at rest counts as much as this many bins of a response.
# A budget for `evidence`, in values compared. On a robot with many channels, only the simulated
# robots that fit best are tried, to stay within it.
_MAX_WORK = 40_000_000
_WORK_PER_STEP = 500_000  # About this many values are compared between calls of `between_steps`.


class Prediction(NamedTuple):
    """What each simulated robot would measure, given the mistakes that are assumed so far."""

    rest: Floats
    """The values at rest, as `[simulated robot, sensor channel]`."""
    responses: Floats
    """The responses, as `[simulated robot, actuator, sensor channel, bin]`."""


class Rewiring(NamedTuple):
    """How each of several mistakes changes a list of channels. Each array has a row per mistake."""

    touched: Indices
    """The indices of the channels that the mistake affects."""
    sources: Indices
    """For each channel, the index of the channel whose signal it carries."""
    factors: Floats
    """For each channel, the factor by which that signal is multiplied."""

    @classmethod
    def of(cls, mistakes: Sequence[WiringMistake], names: Sequence[str]) -> "Rewiring":
        """Build the rewiring that each mistake causes in the channels called `names`.

        The mistakes must all be of the same kind, and affect the same number of channels.
        """
        index = {name: column for column, name in enumerate(names)}
        touched = np.array([[index[x] for x in each.names] for each in mistakes], np.intp)
        rewiring = cls.none(len(mistakes), len(names))._replace(touched=touched)
        rows = np.arange(len(mistakes))[:, None]
        rewiring.sources[rows, touched] = touched[:, mistakes[0].order]
        rewiring.factors[rows, touched] = [[each.factor] for each in mistakes]
        return rewiring

    @classmethod
    def none(cls, mistakes: int, channels: int) -> "Rewiring":
        """Build a rewiring that changes nothing."""
        sources = np.tile(np.arange(channels), (mistakes, 1))
        return cls(sources[:, :0], sources, np.ones(sources.shape))

    def apply(self, values: Floats) -> Floats:
        """Apply each mistake to `values`: `[..., channel]` becomes `[..., mistake, channel]`."""
        return np.asarray(values[..., self.sources] * self.factors)


def negative_log_likelihood(error: Floats, variance: Floats) -> Floats:
    """The cost of each error in nats, up to a constant, under Student's t distribution.

    Its heavy tails keep one outlier from deciding the diagnosis.
    """
    return np.asarray(
        (_DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(error**2 / variance / _DEGREES_OF_FREEDOM)
        + np.log(variance) / 2
    )


class Likelihood:
    """Scores mistakes against one set of measured responses."""

    def __init__(
        self,
        robot: Robot,
        reference: ReferenceResponses,
        measured: Responses,
        between_steps: Callable[[], None],
    ) -> None:
        self._measured, self._between_steps = measured, between_steps
        self._channels, self._actuators = list(robot.sensor_channels), list(robot.actuators)
        ticks = np.array([reference.nudges[name].ticks for name in robot.actuators])
        counts = np.array([x.resolution for x in robot.sensor_channels.values()])
        # A response is the mean of `ticks` readings minus the mean of a baseline, which is taken to
        # have 4 readings. Backlash adds an error of about 2.5 counts.
        noise = measured.noise**2 * (1 / ticks[:, None] + 0.25)
        self._floor = (noise + (2.5 * counts) ** 2 + 1e-12)[..., None]
        for name in robot.integrated_actuators:
            if robot.actuators[name].kind == "position":
                # A servo follows its goal however it is mounted, so its own response shows nothing.
                # A large variance makes the comparison ignore it.
                self._floor[self._actuators.index(name), self._channels.index(name)] = 1
        # At rest, the standard error is 0.5 m/s² for an accelerometer, which is never quite level.
        # For other channels it is 0.7 counts, but at least 0.001 of their unit.
        is_accel = np.array([x.quantity == ACCELERATION for x in robot.sensor_channels.values()])
        self._rest_floor = np.where(is_accel, 0.5, np.maximum(0.7 * counts, 1e-3)) ** 2

    def changed(self, predicted: Prediction, mistake: WiringMistake) -> Prediction:
        """Return the prediction with one more mistake applied."""
        rows, columns = self._rewirings([mistake])
        responses = predicted.responses[:, rows.sources[0]][:, :, columns.sources[0]]
        factors = np.outer(rows.factors, columns.factors)[..., None]
        return Prediction(columns.apply(predicted.rest)[:, 0], factors * responses)

    def evidence(self, predicted: Prediction, mistakes: Sequence[WiringMistake]) -> Floats:
        """Return how many nats each mistake lowers the cost by. Negative means that it fits worse.

        A mistake changes only the responses to its own actuators and those of its own sensors, so
        only those are compared again.
        """
        variance, rest_variance = _model_variance(predicted.responses), predicted.rest.var(0)
        cells = negative_log_likelihood(
            self._measured.answers - predicted.responses, self._floor + variance
        ).sum(3)
        at_rest = negative_log_likelihood(
            self._measured.rest - predicted.rest, self._rest_floor + rest_variance
        )
        costs = cells.sum((1, 2)) + _REST_WEIGHT * at_rest.sum(1)

        work_each = 2 * BINS * (len(self._channels) + len(self._actuators))
        best = np.argsort(costs)[: max(_MAX_WORK // (work_each * len(mistakes)), 1)]
        rest = predicted.rest[best]
        model = _Model(predicted.responses[best], variance[best], cells[best])
        per_step = max(_WORK_PER_STEP // (work_each * len(best)), 1)

        # Mistakes of the same shape are scored together, in batches.
        groups: dict[tuple[str, str, int], list[int]] = {}
        for index, each in enumerate(mistakes):
            groups.setdefault((each.kind, each.part, len(each.names)), []).append(index)
        scores = np.zeros(len(mistakes))
        for group in groups.values():
            for start in range(0, len(group), per_step):
                self._between_steps()
                chosen = group[start : start + per_step]
                rows, columns = self._rewirings([mistakes[index] for index in chosen])
                spread = self._rest_floor + columns.factors**2 * rest_variance[columns.sources]
                rest_costs = negative_log_likelihood(
                    self._measured.rest - columns.apply(rest), spread
                ).sum(2)
                totals = model.cells.sum((1, 2))[:, None] + self._cost_change(model, rows, columns)
                scores[chosen] = costs.min() - (totals + _REST_WEIGHT * rest_costs).min(0)
        return scores

    def worst_fit(self, predicted: Prediction) -> tuple[str, float]:
        """Return the channel that fits worst, and its mean error in standard deviations.

        It uses the simulated robot whose worst channel fits best.
        """
        deviations = np.sqrt(self._floor + _model_variance(predicted.responses))
        by_channel = (np.abs(self._measured.answers - predicted.responses) / deviations).mean(
            (1, 3)
        )
        misfits = by_channel[by_channel.max(1).argmin()]
        return self._channels[misfits.argmax()], float(misfits.max())

    def _rewirings(self, mistakes: Sequence[WiringMistake]) -> tuple[Rewiring, Rewiring]:
        """Return the rewiring of the actuators (rows) and of the sensors (columns).

        A servo is both.
        """
        rows = Rewiring.none(len(mistakes), len(self._actuators))
        columns = Rewiring.none(len(mistakes), len(self._channels))
        if mistakes[0].part != "sensor":
            rows = Rewiring.of(mistakes, self._actuators)
        if mistakes[0].part != "motor":
            columns = Rewiring.of(mistakes, self._channels)
        return rows, columns

    def _cost_change(self, model: "_Model", rows: Rewiring, columns: Rewiring) -> Floats:
        """How each mistake changes the cost of the responses, as `[simulated robot, mistake]`."""
        mistake = np.arange(len(rows.sources))[:, None, None]

        def change(row: Indices, column: Indices) -> Floats:
            source = slice(None), rows.sources[mistake, row], columns.sources[mistake, column]
            factor = (rows.factors[mistake, row] * columns.factors[mistake, column])[..., None]
            error = self._measured.answers[row, column] - factor * model.responses[source]
            variance = self._floor[row, column] + factor**2 * model.variance[source]
            return np.asarray(
                negative_log_likelihood(error, variance).sum(4) - model.cells[:, row, column]
            )

        every_row = np.arange(len(self._actuators))[None, :, None]
        every_column = np.arange(len(self._channels))[None, None, :]
        own_rows, own_columns = rows.touched[:, :, None], columns.touched[:, None, :]
        counted_twice = change(own_rows, own_columns).sum((2, 3))
        changes = change(own_rows, every_column), change(every_row, own_columns)
        return np.asarray(sum(each.sum((2, 3)) for each in changes) - counted_twice)


class _Model(NamedTuple):
    """The simulated robots that are being tried."""

    responses: Floats
    variance: Floats
    cells: Floats
    """The cost of each sensor's response to each actuator, with no further mistake."""


def _model_variance(responses: Floats) -> Floats:
    peak = np.abs(responses).max(3, keepdims=True)
    return np.asarray((_MODEL_ERROR * peak) ** 2 + _SPREAD_FRACTION**2 * responses.var(0))
