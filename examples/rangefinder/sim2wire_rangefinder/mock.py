"""A simulated rangefinder that speaks the real one's protocol, so that tests run the driver."""

import math

from sim2wire.hardware.mock.text_device import SimulatedTextDevice
from sim2wire_rangefinder.driver import MOCK_SERIAL_NUMBER


class SimulatedTextRangefinder(SimulatedTextDevice):
    def reply(self, request: bytes) -> bytes:
        if request == b"ID?":
            return f"ID {MOCK_SERIAL_NUMBER}\n".encode()
        if request == b"D?":
            (distance_m,) = self.measure()
            # A mock can be told to read NaN. Like MuJoCo, the sensor then gives -1 for no echo.
            distance_mm = round(1000 * distance_m) if math.isfinite(distance_m) else -1
            return f"D {distance_mm} {distance_mm}\n".encode()
        return b""
