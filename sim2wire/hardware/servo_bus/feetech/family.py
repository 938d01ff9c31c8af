"""How to drive Feetech's STS3215."""

import struct
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, ClassVar

from sim2wire.hardware.servo_bus.family import ConnectedServo, ServoFamily, ServoStatus
from sim2wire.hardware.servo_bus.feetech.codec import FeetechCodec
from sim2wire.hardware.servo_bus.feetech.models import MODELS
from sim2wire.hardware.servo_bus.packets import Register
from sim2wire.hardware.servo_bus.servo_model import COUNTS_PER_TURN
from sim2wire.spec.channels import wrap

if TYPE_CHECKING:
    from sim2wire.hardware.servo_bus.mock_servo import SimulatedServo

REGISTERS = {
    "firmware": Register(0),
    "model": Register(3, 2),
    "id": Register(5),
    "return_delay": Register(7),
    "min_position": Register(9, 2),
    "max_position": Register(11, 2),
    "max_celsius": Register(13),
    "max_decivolts": Register(14),
    "min_decivolts": Register(15),
    "max_effort": Register(16, 2),
    "phase": Register(18),
    "offset": Register(31, 2, sign_bit=11),
    "mode": Register(33),
    "tag": Register(39),  # The speed loop's integral gain, which position mode doesn't use.
    "torque": Register(40),
    "acceleration": Register(41),  # 0 means no limit.
    "goal": Register(42, 2, sign_bit=15),
    "goal_speed": Register(46, 2, sign_bit=15),
    "torque_limit": Register(48, 2),
    "lock": Register(55),
    "position": Register(56, 2, sign_bit=15),
    "load": Register(60, 2, sign_bit=10),
    "decivolts": Register(62),
    "celsius": Register(63),
    "alarm": Register(65),
}
POSITION_MODE = 0
FULL_EFFORT = 1000
"""The torque limit that means 100%."""
_TOP_SPEED = 3400
"""In counts per second. This is about the servo's speed with no load."""
_MULTI_TURN_BIT = 0x10
"""The bit of the phase register that makes the position count whole turns. It must be clear."""
_LOAD_SIGN = 1 << 10
_REPLY = struct.Struct("<BB7xH6xH2xHBB")
"""The error byte, then the torque switch, torque limit, position, load, voltage and temperature.

They are at the addresses 40 to 63, and the bytes between them are skipped.
"""


class Feetech(ServoFamily):
    """A bus of Feetech servos.

    Two traits of this make matter for safety. It has no watchdog, and writing a goal switches its
    torque on.
    """

    name = "feetech"
    models = MODELS
    bus_bytes_per_tick = 16
    servo_bytes_per_tick = 34
    # If the host dies, the servo continues to its last goal, so that goal must be close.
    default_lead_rad = 0.3
    codec = FeetechCodec()
    registers = REGISTERS
    bauds = (1_000_000, 500_000, 250_000, 128_000, 115_200, 76_800, 57_600, 38_400)
    tags = range(201, 255)
    alarms: ClassVar = {1: "voltage", 2: "encoder", 4: "heat", 8: "current", 32: "overload"}
    if_silent = "goes on to its last goal, a short step away, and holds it"
    status_block = Register(REGISTERS["torque"].address, _REPLY.size - 1)
    goal = REGISTERS["goal"]

    @classmethod
    def mock_servo_type(cls) -> "type[SimulatedServo]":
        from sim2wire.hardware.servo_bus.feetech.mock import SimulatedFeetech

        return SimulatedFeetech

    def wanted_settings(self, unit: ConnectedServo) -> dict[str, int]:
        return {"mode": POSITION_MODE, "phase": unit.settings["phase"] & ~_MULTI_TURN_BIT}

    def store(self, unit: ConnectedServo, name: str, value: int) -> None:
        if unit.settings[name] != value:
            # While the servo is locked, a change only lasts until the power is switched off.
            self.set("lock", {unit.servo.id: 0})
            super().store(unit, name, value)
            self.set("lock", {unit.servo.id: 1})

    def settings_for_the_wrap(
        self, unit: ConnectedServo, middle: int
    ) -> tuple[dict[str, int], int]:
        """Choose the offset that puts the middle of the range at count 2048, far from the wrap.

        The servo reports its sensor's count minus its offset.
        """
        before = unit.settings["offset"]
        after = max(
            wrap(before + middle - COUNTS_PER_TURN // 2, COUNTS_PER_TURN), 1 - COUNTS_PER_TURN // 2
        )
        return {"offset": after}, before - after

    def decode(self, unit: ConnectedServo, reply: bytes) -> ServoStatus | None:
        alarm, torque, limit, position, load, decivolts, celsius = _REPLY.unpack(reply)
        if position >= COUNTS_PER_TURN or load >= 2 * _LOAD_SIGN or limit > FULL_EFFORT:
            return None
        own_limit = self._torque_limit(unit)
        disarmed_by = "reset" if limit != own_limit else None if torque == 1 else "torque"
        signed_load = _LOAD_SIGN - load if load >= _LOAD_SIGN else load
        return ServoStatus(
            position, signed_load / own_limit, decivolts / 10, celsius, alarm, disarmed_by
        )

    def encode_goal(self, unit: ConnectedServo, goal: float) -> bytes:
        return struct.pack("<H", round(goal))

    def switch_on(self, goals: Mapping[int, bytes]) -> Iterator[None]:
        # The limit comes first, because writing the goal switches torque on.
        self.set_each("torque_limit", self._torque_limit)
        yield
        self.client.set(self.goal, goals, "goal")
        for name, value in {"acceleration": 0, "goal_speed": _TOP_SPEED, "torque": 1}.items():
            yield
            self.set(name, dict.fromkeys(goals, value))

    def _torque_limit(self, unit: ConnectedServo) -> int:
        """The value for the torque limit register. It is always below the value at power-on.

        That difference is how `decode` detects a restart. The torque register can't show one,
        because the next goal switches torque back on.
        """
        return max(
            min(round(unit.servo.torque_limit * FULL_EFFORT), unit.settings["max_effort"] - 1), 1
        )
