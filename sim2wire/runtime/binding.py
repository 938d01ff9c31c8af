"""Connect a device's channels to a policy's columns, by name."""

from collections.abc import Sequence
from typing import Protocol

from sim2wire.hardware.device import CLOCK_MODULUS, MICROSECONDS, DeviceDescription, Reading
from sim2wire.spec.channels import COUNTER_MODULUS, wrap
from sim2wire.spec.names import ELAPSED
from sim2wire.spec.robot import Robot, applied_input, change_input

_HALF_COUNTER = COUNTER_MODULUS // 2


class PolicyColumns(Protocol):
    """The names of a command source's inputs, outputs and state. A policy's metadata is one."""

    @property
    def robot(self) -> Robot: ...

    @property
    def inputs(self) -> list[str]: ...

    @property
    def outputs(self) -> list[str]: ...

    @property
    def state_names(self) -> list[str]: ...


class ChannelBinding:
    """Turns readings into signals, signals into observations, and actions into commands.

    The signals are every named number that a policy may take as an input. Changes in counts and in
    time are computed here, in integers, because counters wrap and float32 would lose their low
    digits.
    """

    def __init__(
        self, metadata: PolicyColumns, device: DeviceDescription, zeros: dict[str, float]
    ) -> None:
        """`zeros` holds the reading at rest of each channel that is zeroed."""
        sensors = [channel.name for channel in device.sensors]
        encoders = metadata.robot.joint_channels
        self.actuators = [channel.name for channel in device.actuators]
        """The name of each value of a command."""
        self.signal_names = [
            *sensors,
            *map(change_input, encoders),
            ELAPSED,
            *map(applied_input, self.actuators),
            *metadata.robot.setpoint_ranges,
        ]
        self._encoders = [
            (sensors.index(name), encoder.modulus, encoder.resolution)
            for name, encoder in encoders.items()
        ]
        self._zeros = {sensors.index(name): int(zeros[name]) for name in encoders}
        self._biases = [
            (sensors.index(name), zeros[name], *channel.range)
            for name, channel in metadata.robot.sensor_channels.items()
            if name in zeros and name not in encoders
        ]
        self._counts = [0] * len(sensors)
        self._period_us = device.period_us
        self._previous: Reading | None = None
        columns = {name: column for column, name in enumerate(self.signal_names)}
        self._inputs = [columns[name] for name in metadata.inputs]
        self._outputs = [metadata.outputs.index(name) for name in self.actuators]

    def signals(self, reading: Reading, setpoints: Sequence[float] = ()) -> list[float]:
        """Return this tick's signals, in the order of `signal_names`.

        The first reading is treated as coming one period after an identical one.
        """
        previous = self._previous or self._begin(reading)
        values, before, totals = list(reading.sensors), previous.sensors, self._counts
        for column, modulus, resolution in self._encoders:
            change = int(values[column] - before[column])
            if not -_HALF_COUNTER <= change < _HALF_COUNTER:
                change = wrap(change, COUNTER_MODULUS)
            # Summing changes keeps the angle right when a turn doesn't divide the counter's range.
            totals[column] = counts = wrap(totals[column] + change, modulus)
            values[column] = counts * resolution
            values.append(change * resolution)
        for column, bias, low, high in self._biases:
            if low < values[column] < high and low < values[column] - bias < high:  # Not saturated.
                values[column] -= bias
        values.append((reading.time_us - previous.time_us) % CLOCK_MODULUS / MICROSECONDS)
        values += reading.applied
        values += setpoints
        self._previous = reading
        return values

    def observation(self, signals: Sequence[float]) -> list[float]:
        return [signals[column] for column in self._inputs]

    def command(self, action: Sequence[float]) -> list[float]:
        return [action[column] for column in self._outputs]

    def _begin(self, first: Reading) -> Reading:
        for column, zero in self._zeros.items():
            self._counts[column] = wrap(int(first.sensors[column]) - zero, COUNTER_MODULUS)
        return first._replace(time_us=first.time_us - self._period_us)
