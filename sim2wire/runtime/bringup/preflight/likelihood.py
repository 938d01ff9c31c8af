"""How likely a robot's answers to the nudges are, with and without each mistake.

A mistake changes the expected responses. Its cost, in nats, is how unlikely the real responses then are
beside the simulated robot that they most resemble.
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

_MODEL_ERROR, _SPREAD_FRACTION, _DEGREES_OF_FREEDOM = 0.12, 0.35, 4.0
_REST_WEIGHT = 4.0
# In numbers compared. Past the first, only the simulated robots that fit best are tried.
_MAX_WORK, _WORK_PER_STEP = 40_000_000, 500_000


class Prediction(NamedTuple):
    """A row for each simulated robot."""

    rest: Floats
    responses: Floats
    """By simulated robot, actuator, sensor channel and bin."""


class Rewiring(NamedTuple):
    """What each of several mistakes does to a list of channels, with a row for each mistake."""

    touched: Indices
    sources: Indices
    """For each channel, the one whose signal it carries."""
    factors: Floats

    @classmethod
    def of(cls, mistakes: Sequence[WiringMistake], names: Sequence[str]) -> "Rewiring":
        """The mistakes must be of one kind, and have equally many names."""
        index = {name: column for column, name in enumerate(names)}
        touched = np.array([[index[x] for x in each.names] for each in mistakes], np.intp)
        rewiring = cls.none(len(mistakes), len(names))._replace(touched=touched)
        rows = np.arange(len(mistakes))[:, None]
        rewiring.sources[rows, touched] = touched[:, mistakes[0].order]
        rewiring.factors[rows, touched] = [[each.factor] for each in mistakes]
        return rewiring

    @classmethod
    def none(cls, mistakes: int, channels: int) -> "Rewiring":
        sources = np.tile(np.arange(channels), (mistakes, 1))
        return cls(sources[:, :0], sources, np.ones(sources.shape))

    def apply(self, values: Floats) -> Floats:
        """From `[..., channel]` to `[..., mistake, channel]`."""
        return np.asarray(values[..., self.sources] * self.factors)


def negative_log_likelihood(error: Floats, variance: Floats) -> Floats:
    """In nats, by Student's t, whose long tails keep one odd value from deciding anything."""
    return np.asarray(
        (_DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(error**2 / variance / _DEGREES_OF_FREEDOM)
        + np.log(variance) / 2
    )


class Likelihood:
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
        # The baseline is noisy too, and every joint has a little play.
        noise = measured.noise**2 * (1 / ticks[:, None] + 0.25)
        self._floor = (noise + (2.5 * counts) ** 2 + 1e-12)[..., None]
        for name in robot.integrated_actuators:
            if robot.actuators[name].kind == "position":
                # It follows its goal however it is mounted, in a way that its own gains decide.
                self._floor[self._actuators.index(name), self._channels.index(name)] = 1
        is_accel = np.array([x.quantity == ACCELERATION for x in robot.sensor_channels.values()])
        self._rest_floor = np.where(is_accel, 0.5, np.maximum(0.7 * counts, 1e-3)) ** 2

    def changed(self, predicted: Prediction, mistake: WiringMistake) -> Prediction:
        rows, columns = self._rewirings([mistake])
        responses = predicted.responses[:, rows.sources[0]][:, :, columns.sources[0]]
        factors = np.outer(rows.factors, columns.factors)[..., None]
        return Prediction(columns.apply(predicted.rest)[:, 0], factors * responses)

    def evidence(self, predicted: Prediction, mistakes: Sequence[WiringMistake]) -> Floats:
        """By how many nats each mistake lowers the cost.

        A mistake changes only the responses to its own actuators and of its own sensors, so only
        those are compared again.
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
        rest, model = (
            predicted.rest[best],
            _Model(predicted.responses[best], variance[best], cells[best]),
        )
        per_step = max(_WORK_PER_STEP // (work_each * len(best)), 1)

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
        """The sensor that fits worst, and by how many standard deviations."""
        deviations = np.sqrt(self._floor + _model_variance(predicted.responses))
        by_channel = (np.abs(self._measured.answers - predicted.responses) / deviations).mean(
            (1, 3)
        )
        misfits = by_channel[by_channel.max(1).argmin()]
        return self._channels[misfits.argmax()], float(misfits.max())

    def _rewirings(self, mistakes: Sequence[WiringMistake]) -> tuple[Rewiring, Rewiring]:
        """Of the actuators, and of the sensors. A servo is both."""
        rows = Rewiring.none(len(mistakes), len(self._actuators))
        columns = Rewiring.none(len(mistakes), len(self._channels))
        if mistakes[0].part != "sensor":
            rows = Rewiring.of(mistakes, self._actuators)
        if mistakes[0].part != "motor":
            columns = Rewiring.of(mistakes, self._channels)
        return rows, columns

    def _cost_change(self, model: "_Model", rows: Rewiring, columns: Rewiring) -> Floats:
        """By simulated robot and mistake."""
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
    """The cost of each sensor's answer to each actuator, with no further mistake."""


def _model_variance(responses: Floats) -> Floats:
    peak = np.abs(responses).max(3, keepdims=True)
    return np.asarray((_MODEL_ERROR * peak) ** 2 + _SPREAD_FRACTION**2 * responses.var(0))
