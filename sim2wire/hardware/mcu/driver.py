"""The driver of a microcontroller that speaks our wire protocol."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from sim2wire.hardware.device import Device
from sim2wire.hardware.link import SerialLink
from sim2wire.hardware.mcu.microcontroller import Microcontroller
from sim2wire.spec.driver import BITS_PER_BYTE, Driver
from sim2wire.spec.robot import Robot

if TYPE_CHECKING:
    from sim2wire.hardware.mock.device import SimulatedDevice

# The bytes of one tick's request, reading and command together. See docs/reference/protocol.md.
_FIXED_BYTES_PER_TICK = 41
_BYTES_PER_SENSOR = 4
_BYTES_PER_ACTUATOR = 8


class McuDriver(Driver):
    """The microcontroller's driver.

    It has no table in robot.toml. It gets every channel that no other device has.
    """

    def wire_time_s(self, robot: Robot) -> float:
        tick_bytes = (
            _FIXED_BYTES_PER_TICK
            + _BYTES_PER_SENSOR * len(robot.sensor_channels)
            + _BYTES_PER_ACTUATOR * len(robot.actuators)
        )
        return tick_bytes * BITS_PER_BYTE / self.baud

    def open(
        self, robot: Robot, port: str, stack: ExitStack, on_text: Callable[[str], None]
    ) -> Device:
        link = stack.enter_context(closing(SerialLink(port, self.baud)))
        return Microcontroller(link, on_text=on_text)

    @classmethod
    def mock_type(cls, *, lockstep: bool) -> "type[SimulatedDevice]":
        from sim2wire.hardware.mcu.mock import SimulatedBoard

        return SimulatedBoard
