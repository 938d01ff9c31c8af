"""One simulated Feetech servo. No I/O and no clock."""

from sim2wire.hardware.servo_bus.feetech import family as feetech
from sim2wire.hardware.servo_bus.mock_servo import SimulatedServo
from sim2wire.hardware.servo_bus.servo_config import Servo
from sim2wire.hardware.servo_bus.servo_model import COUNTS_PER_TURN
from sim2wire.spec.channels import Actuator

_REPLY_DELAY_US = 50


class SimulatedFeetech(SimulatedServo):
    """A Feetech servo. It has no watchdog, and writing a goal switches its torque on."""

    registers = feetech.REGISTERS
    table_bytes = 87
    full_effort = feetech.FULL_EFFORT
    offset_sign = -1
    _WRITABLE = range(5, 56)
    _RECENTRE = 128
    """Writing this to the torque register makes the present position read as count 2048."""

    @classmethod
    def stored_settings(
        cls, servo: Servo, actuator: Actuator, *, calibrated: bool, wrap_middle: int | None
    ) -> dict[str, int]:
        if wrap_middle is None:
            return {}
        return {"offset": max(wrap_middle - COUNTS_PER_TURN // 2, 1 - COUNTS_PER_TURN // 2)}

    @property
    def reply_delay_us(self) -> int:
        return _REPLY_DELAY_US

    def boot(self) -> None:
        super().boot()
        self["lock"] = 1

    def status_error(self) -> int:
        return self["alarm"]

    def write(self, address: int, data: bytes) -> int:
        places, was_on = range(address, address + len(data)), self["torque"]
        for place, byte in zip(places, data, strict=True):
            if place in self._WRITABLE:
                self.table[place] = byte
                if place < len(self._stored) and not self["lock"]:
                    self._stored[place] = byte
        if self["torque"] == self._RECENTRE:
            offset = self.shaft % COUNTS_PER_TURN - COUNTS_PER_TURN // 2
            self["torque"], self["offset"] = was_on, max(offset, 1 - COUNTS_PER_TURN // 2)
        if self._covers("goal", places):
            self["torque"] = 1
            self.goals_written += 1
        return 0

    def target(self) -> float | None:
        """The count that it drives towards. It never crosses the wrap, so may go the long way."""
        goal = min(max(self["goal"], self["min_position"]), self["max_position"])
        return self.shaft + goal - self._position() if self["torque"] else None

    def _position(self) -> int:
        return (self.shaft - self["offset"]) % COUNTS_PER_TURN
