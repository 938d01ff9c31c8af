"""The only commands that a conformance check sends, and the guard's limits for them."""

from collections.abc import Sequence
from typing import NamedTuple

from sim2wire.hardware.device import MICROSECONDS, DeviceDescription
from sim2wire.spec.limits import CommandLimit, Limits
from sim2wire.spec.robot import Robot, applied_input


class KeepStill(NamedTuple):
    """A `CommandSource` that commands zero effort, and each position to stay where it is."""

    device: DeviceDescription
    state: Sequence[float] = ()

    @property
    def robot(self) -> Robot:
        """A robot with no channels. Without a policy, sensors are logged but not interpreted."""
        return Robot.model_construct(name=self.device.robot, rate_hz=1, sensors={}, actuators={})

    @property
    def outputs(self) -> list[str]:
        return [each.name for each in self.device.actuators]

    @property
    def state_names(self) -> list[str]:
        return []

    @property
    def inputs(self) -> list[str]:
        return [applied_input(name) for name in self.outputs]

    @property
    def limits(self) -> Limits:
        commands = {
            each.name: CommandLimit(each.low, each.high, 0.0, is_position=True)
            if each.kind == "position"
            else CommandLimit(each.low, each.high, each.high - each.low)
            for each in self.device.actuators
        }
        timing = self.device.period_us / MICROSECONDS, self.device.watchdog_us / MICROSECONDS
        return Limits(*timing, commands)

    def act(self, observation: Sequence[float]) -> Sequence[float]:
        channels = zip(self.device.actuators, observation, strict=True)
        return [applied if each.kind == "position" else 0.0 for each, applied in channels]

    def advance(self) -> None:
        pass

    def warm(self) -> None:
        pass
