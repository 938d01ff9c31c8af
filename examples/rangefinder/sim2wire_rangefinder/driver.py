"""The driver `text_rangefinder`, for an imaginary distance sensor on a serial port.

The host sends a line, and the sensor answers with a line:

    ID?  ->  ID <serial number>
    D?   ->  D <distance in mm> <the same number again>

The second copy of the distance stands in for a checksum.
"""

import re
from collections.abc import Callable
from contextlib import ExitStack, closing

from sim2wire.hardware.link import SerialLink, arrivals
from sim2wire.hardware.sensor_device import SensorDevice
from sim2wire.spec.driver import BITS_PER_BYTE, Driver
from sim2wire.spec.errors import Fault
from sim2wire.spec.robot import Robot

MOCK_SERIAL_NUMBER = "MOCK"
_BYTES_PER_TICK = len(b"D?\nD 1234 1234\n")
_HANDSHAKE_ATTEMPTS = 10
_HANDSHAKE_TIMEOUT_S = 0.2


class TextRangefinderDriver(Driver):
    def check(self, robot: Robot) -> None:
        quantities = [channel.quantity for channel in robot.sensor_channels.values()]
        if robot.actuators or quantities != ["distance"]:
            raise ValueError("this device has one distance sensor, and no other channel.")

    def wire_time_s(self, robot: Robot) -> float:
        return _BYTES_PER_TICK * BITS_PER_BYTE / self.baud

    def open(
        self, robot: Robot, port: str, stack: ExitStack, on_text: Callable[[str], None]
    ) -> "TextRangefinder":
        return TextRangefinder(robot, stack.enter_context(closing(SerialLink(port, self.baud))))

    @classmethod
    def mock_type(cls, *, lockstep: bool) -> type | None:
        """This protocol has no lockstep mode, so in lockstep the generic mock stands in."""
        from sim2wire_rangefinder.mock import SimulatedTextRangefinder

        return None if lockstep else SimulatedTextRangefinder


class TextRangefinder(SensorDevice):
    def __init__(self, robot: Robot, link: SerialLink) -> None:
        self._link = link
        for _ in range(_HANDSHAKE_ATTEMPTS):
            if reply := self._ask(b"ID?", rb"ID (\w+)", _HANDSHAKE_TIMEOUT_S):
                break
        else:
            raise Fault("link", f"No rangefinder answers on {link.name}.", "Check the cable.")
        serial_number = reply[1].decode()
        super().__init__(robot, serial_number, simulated=serial_number == MOCK_SERIAL_NUMBER)

    def measure(self, timeout_s: float) -> list[float] | None:
        reply = self._ask(b"D?", rb"D (-?\d{1,6}) \1", timeout_s)
        return [int(reply[1]) / 1000] if reply else None

    def _ask(self, request: bytes, pattern: bytes, timeout_s: float) -> re.Match[bytes] | None:
        self._link.receive(0)  # A late reply to an earlier request must not pass for this one's.
        self._link.send(request + b"\n")
        received = b""
        for data in arrivals(self._link, timeout_s):
            received += data
            if reply := re.search(pattern + rb"\n", received):
                return reply
        return None
