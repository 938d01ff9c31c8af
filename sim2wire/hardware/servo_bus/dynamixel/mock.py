"""One simulated Dynamixel servo. No I/O and no clock."""

import math

from sim2wire.hardware.servo_bus.dynamixel import family as dynamixel
from sim2wire.hardware.servo_bus.dynamixel.models import MODELS
from sim2wire.hardware.servo_bus.mock_servo import SimulatedServo
from sim2wire.hardware.servo_bus.packets import Register
from sim2wire.hardware.servo_bus.servo_config import Servo
from sim2wire.hardware.servo_bus.servo_model import COUNTS_PER_TURN
from sim2wire.spec.channels import Actuator

_DATA_RANGE_ERROR = 4
_ACCESS_ERROR = 7
_ALERT = 0x80
"""The bit of the error byte that says that the servo has a hardware error."""
_INDIRECT_SLOTS = 20


class SimulatedDynamixel(SimulatedServo):
    """A Dynamixel, with its watchdog, its indirect addresses and its rules for refusing writes."""

    registers = dynamixel.REGISTERS
    table_bytes = 256
    full_effort = dynamixel.FULL_EFFORT
    offset_sign = 1
    indirect_data = 224
    waits_for_previous_reply = True
    has_fast_sync_read = True
    can_reboot = True
    unknown_instruction_error = 2
    _READ_ONLY = frozenset([*range(7), 70, *range(120, dynamixel.INDIRECT_ADDRESSES)])
    _GOALS = range(100, 120)

    @classmethod
    def stored_settings(
        cls, servo: Servo, actuator: Actuator, *, calibrated: bool, wrap_middle: int | None
    ) -> dict[str, int]:
        mode = dynamixel.POSITION_MODE if wrap_middle is None else dynamixel.EXTENDED_POSITION_MODE
        if calibrated and actuator.kind == "effort":
            mode = dynamixel.CURRENT_MODE
        max_current = MODELS[servo.model].max_current
        return {"mode": mode, "return_delay": 250, "max_current": max_current}

    @classmethod
    def position_addresses(cls) -> tuple[int, ...]:
        return cls.registers["position"].address, cls.indirect_data

    @property
    def reply_delay_us(self) -> int:
        return 2 * self["return_delay"]

    @property
    def is_in_current_mode(self) -> bool:
        return self["mode"] == dynamixel.CURRENT_MODE

    def ping_data(self) -> bytes:
        """The servo's model number and firmware version."""
        return self.read(0, 2) + self.read(6, 1)

    def boot(self) -> None:
        super().boot()
        for slot in range(_INDIRECT_SLOTS):
            self.table[self._slot(slot).span] = self._slot(slot).encode(self.indirect_data + slot)
        self._reset_turn_count()
        self._held_at: int | None = None

    def measure(self, shaft: int, load: float) -> None:
        super().measure(shaft, load)
        self["current"] = self["goal_current"] * self["torque"]
        if self["alarm"]:  # A hardware error switches torque off.
            self["torque"] = 0

    def feed_watchdog(self, now_us: int) -> None:
        running = self["watchdog"] > 0 and self["torque"]
        limit_us = round(self["watchdog"] * dynamixel.WATCHDOG_UNIT_S * 1e6)
        self.watchdog_due_us = now_us + limit_us if running else math.inf

    def trip(self) -> None:
        self["watchdog"] = -1
        self.watchdog_due_us = math.inf
        self._held_at = self.shaft

    def status_error(self) -> int:
        return _ALERT if self["alarm"] else 0

    def read(self, address: int, size: int) -> bytes:
        return bytes(self.table[each] for each in self._resolve(address, size)).ljust(size, b"\0")

    def write(self, address: int, data: bytes) -> int:
        places, before = self._resolve(address, len(data)), bytearray(self.table)
        is_setting = [x < len(self._stored) or x >= dynamixel.INDIRECT_ADDRESSES for x in places]
        if len(places) < len(data) or self._READ_ONLY.intersection(places):
            return _ACCESS_ERROR
        if self["torque"] and any(is_setting):
            return _ACCESS_ERROR
        if self["watchdog"] < 0 and any(each in self._GOALS for each in places):
            return _DATA_RANGE_ERROR
        was_on, tripped = self["torque"], self["watchdog"] < 0
        for place, byte in zip(places, data, strict=True):
            self.table[place] = byte
        if not self._is_in_range(places) or (tripped and self["watchdog"] > 0):
            self.table[:] = before
            return _DATA_RANGE_ERROR
        self._stored[:] = self.table[: len(self._stored)]
        switched_on = self["torque"] and not was_on and self["mode"] == dynamixel.POSITION_MODE
        if switched_on or self._covers("mode", places):
            self._reset_turn_count()
        if self["watchdog"] >= 0:
            self._held_at = None
        self.goals_written += self._covers("goal", places) or self._covers("goal_current", places)
        return 0

    def target(self) -> float | None:
        if self["torque"] and self["mode"] == dynamixel.CURRENT_MODE:
            if self._held_at is not None:  # The watchdog has tripped.
                return 0.0
            return self["goal_current"] * (self.model.amps_per_unit or 0)
        return self._held_at if self["torque"] and self._held_at is not None else super().target()

    def _is_in_range(self, places: list[int]) -> bool:
        limited = self._covers("goal", places) and self["mode"] == dynamixel.POSITION_MODE
        if limited and not self["min_position"] <= self["goal"] <= self["max_position"]:
            return False
        return self["torque"] <= 1 and abs(self["goal_current"]) <= self["max_current"]

    def _position(self) -> int:
        return self.shaft - self._turns_at_start + self["offset"]

    def _reset_turn_count(self) -> None:
        self._turns_at_start = self.shaft - self.shaft % COUNTS_PER_TURN

    def _slot(self, slot: int) -> Register:
        """One entry in the table of indirect addresses."""
        return Register(dynamixel.INDIRECT_ADDRESSES + 2 * slot, 2)

    def _resolve(self, address: int, size: int) -> list[int]:
        """The real address of each byte in a range, after following the indirect addresses."""
        places = list(range(address, min(address + size, self.table_bytes)))
        for index, place in enumerate(places):
            if 0 <= (slot := place - self.indirect_data) < _INDIRECT_SLOTS:
                places[index] = self.table[dynamixel.INDIRECT_ADDRESSES + 2 * slot]
        return places
