"""Connect a device's channels to a policy's columns, by name."""

from collections.abc import Sequence

from sim2wire.hardware.device import CLOCK_MODULUS, MICROSECONDS, Description, Reading
from sim2wire.spec.channels import COUNTER_MODULUS, wrap
from sim2wire.spec.policy import Metadata
from sim2wire.spec.robot import ELAPSED, applied_to, change_of


class Binding:
    """Turns readings into observations, and actions into commands in the device's order.

    Counts and times are differenced here, in integers, because they wrap and because float32
    would lose their small digits.
    """

    def __init__(self, metadata: Metadata, device: Description, zeros: dict[str, int]) -> None:
        sensors = [channel.name for channel in device.sensors]
        actuators = [channel.name for channel in device.actuators]
        encoders = metadata.robot.encoders
        self._encoders = [
            (sensors.index(name), encoder.modulus, encoder.resolution)
            for name, encoder in encoders.items()
        ]
        self._zeros = [zeros[name] for name in encoders]
        self._period_s = metadata.robot.period_s
        self._previous: Reading | None = None
        self._counts: list[int] = []

        # `observe` lays its values out in this order.
        names = [*sensors, *map(change_of, encoders), ELAPSED, *map(applied_to, actuators)]
        columns = {name: column for column, name in enumerate(names)}
        self._inputs = [columns[name] for name in metadata.inputs]
        self._outputs = [metadata.outputs.index(name) for name in actuators]

    def observe(self, reading: Reading) -> list[float]:
        """The policy's inputs. The first reading shows no movement, over one period."""
        previous, values = self._previous, list(reading.sensors)
        if previous is None:
            elapsed_s = self._period_s
            self._counts = [
                wrap(int(values[column]) - zero, COUNTER_MODULUS)
                for (column, _, _), zero in zip(self._encoders, self._zeros, strict=True)
            ]
        else:
            elapsed_s = (reading.time_us - previous.time_us) % CLOCK_MODULUS / MICROSECONDS
        before = (previous or reading).sensors
        for index, (column, modulus, resolution) in enumerate(self._encoders):
            change = wrap(int(values[column] - before[column]), COUNTER_MODULUS)
            # Summing changes keeps the angle right when a turn doesn't divide the counter's range.
            self._counts[index] = wrap(self._counts[index] + change, modulus)
            values[column] = self._counts[index] * resolution
            values.append(change * resolution)
        values.append(elapsed_s)
        values.extend(reading.applied)
        self._previous = reading
        return [values[column] for column in self._inputs]

    def command(self, action: Sequence[float]) -> list[float]:
        return [action[column] for column in self._outputs]
