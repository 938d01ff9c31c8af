"""Stop a nudge that drives a sensor, such as a rangefinder, out of its safe range."""

from collections.abc import Sequence

from sim2wire.spec.errors import Fault
from sim2wire.spec.robot import Robot


class SensorRangeCheck:
    """Enforces the ranges that `preflight_limits` takes out of the guard's limits.

    A channel's range applies from its first reading inside that range. A sensor that is dead or
    reversed may never give one, and is then left for the diagnosis to report. The range of a
    channel that `saturates` is not a safety limit, so it is not checked.
    """

    def __init__(self, robot: Robot, input_names: Sequence[str]) -> None:
        self._limits = [
            (name, input_names.index(name), *channel.range)
            for name, channel in robot.sensor_channels.items()
            if name not in robot.joint_channels and not channel.saturates
        ]
        self._has_been_in_range: set[str] = set()

    def check(self, inputs: Sequence[float], *, armed: bool) -> None:
        """Call this with every reading. It raises a Fault only while the robot is `armed`."""
        for name, column, low, high in self._limits:
            if low <= inputs[column] <= high:
                self._has_been_in_range.add(name)
            elif armed and name in self._has_been_in_range:
                raise Fault(
                    "sensor",
                    f"The reading {name} reached {inputs[column]:g} during a nudge, outside its "
                    f"range of {low:g} to {high:g}.",
                    "Give the robot room to move, and check that sensor's sign and scale.",
                    channel=name,
                )
