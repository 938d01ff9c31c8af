"""One simulated servo: its register table, and how its make behaves. No I/O and no clock."""

import math
from typing import ClassVar

from sim2wire.hardware.servo_bus.config import COUNTS_PER_TURN, MODELS, Servo
from sim2wire.hardware.servo_bus.dynamixel import family as dynamixel
from sim2wire.hardware.servo_bus.feetech import family as feetech
from sim2wire.hardware.servo_bus.packets import Register

_DATA_RANGE_ERROR, _ACCESS_ERROR, _ALERT = 4, 7, 0x80
_INDIRECT_SLOTS = 20


class SimulatedServo:
    """`shaft` is its sensor's count, which goes on past a turn."""

    registers: ClassVar[dict[str, Register]]
    table_bytes: ClassVar[int]
    full_effort: ClassVar[int]
    offset_sign: ClassVar[int]

    def __init__(self, servo: Servo, shaft: int, settings: dict[str, int]) -> None:
        self.model, self.table = MODELS[servo.model], bytearray(self.table_bytes)
        self.shaft = shaft
        self.silent = False
        self.watchdog_due_us = math.inf
        self.goals_written = 0
        self.healthy = {
            "decivolts": 50 if "XL330" in servo.model else 120,
            "celsius": 35,
            "alarm": 0,
        }
        self.health = dict(self.healthy)
        limits = {
            "max_position": COUNTS_PER_TURN - 1,
            "max_effort": self.full_effort,
            "max_celsius": 70,
        }
        volts = {"min_decivolts": 40, "max_decivolts": self.healthy["decivolts"] + 20}
        for name, value in {"model": self.model.number, "id": servo.id, **limits, **volts}.items():
            self[name] = value
        for name, value in settings.items():
            self[name] = value
        self._stored = bytearray(self.table[: self.registers["torque"].address])
        self.boot()

    def __getitem__(self, name: str) -> int:
        register = self.registers[name]
        return register.decode(self.table[register.span])

    def __setitem__(self, name: str, value: int) -> None:
        register = self.registers[name]
        self.table[register.span] = register.encode(value)

    def boot(self) -> None:
        """Its goal starts at 0, so a host that switches torque on first will make it jump."""
        self.table[:] = self._stored.ljust(self.table_bytes, b"\0")
        self["torque_limit"] = self["max_effort"]
        self.watchdog_due_us = math.inf

    def measure(self, shaft: int, load: float) -> None:
        """`load` is a share of its torque limit."""
        self.shaft = shaft
        self["position"] = self._position()
        self["load"] = round(load * self["torque_limit"]) * bool(self["torque"])
        for name, value in self.health.items():
            self[name] = value

    def hear(self, now_us: int) -> None:
        """Any sound instruction packet."""

    def trip(self) -> None:
        raise NotImplementedError

    def status_error(self) -> int:
        raise NotImplementedError

    def read(self, address: int, size: int) -> bytes:
        return bytes(self.table[address : address + size]).ljust(size, b"\0")

    def write(self, address: int, data: bytes) -> int:
        """Return an error code, or 0."""
        raise NotImplementedError

    def target(self) -> float | None:
        """The shaft's count that it drives toward, or its current in amps. None if it is limp."""
        return self.shaft + self["goal"] - self._position() if self["torque"] else None

    def _position(self) -> int:
        raise NotImplementedError

    def _covers(self, name: str, addresses: range | list[int]) -> bool:
        return self.registers[name].address in addresses


class SimulatedDynamixel(SimulatedServo):
    registers, table_bytes, full_effort = dynamixel.REGISTERS, 256, dynamixel.FULL_EFFORT
    offset_sign, indirect_data = 1, 224
    _READ_ONLY = frozenset([*range(7), 70, *range(120, dynamixel.INDIRECT_ADDRESSES)])
    _GOALS = range(100, 120)

    def boot(self) -> None:
        super().boot()
        for slot in range(_INDIRECT_SLOTS):
            self.table[self._slot(slot).span] = self._slot(slot).encode(self.indirect_data + slot)
        self._forget_turns()
        self._held_at: int | None = None

    def measure(self, shaft: int, load: float) -> None:
        super().measure(shaft, load)
        self["current"] = self["goal_current"] * self["torque"]
        if self["alarm"]:  # It shuts down.
            self["torque"] = 0

    def hear(self, now_us: int) -> None:
        running = self["watchdog"] > 0 and self["torque"]
        limit_us = round(self["watchdog"] * dynamixel.WATCHDOG_UNIT_S * 1e6)
        self.watchdog_due_us = now_us + limit_us if running else math.inf

    def trip(self) -> None:
        self["watchdog"], self.watchdog_due_us, self._held_at = -1, math.inf, self.shaft

    def status_error(self) -> int:
        return _ALERT * bool(self["alarm"])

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
            self._forget_turns()
        if self["watchdog"] >= 0:
            self._held_at = None
        self.goals_written += self._covers("goal", places) or self._covers("goal_current", places)
        return 0

    def target(self) -> float | None:
        if self["torque"] and self["mode"] == dynamixel.CURRENT_MODE:
            return self["goal_current"] * (self.model.amps_per_unit or 0) * (self._held_at is None)
        return self._held_at if self["torque"] and self._held_at is not None else super().target()

    def _is_in_range(self, places: list[int]) -> bool:
        limited = self._covers("goal", places) and self["mode"] == dynamixel.POSITION_MODE
        if limited and not self["min_position"] <= self["goal"] <= self["max_position"]:
            return False
        return self["torque"] <= 1 and abs(self["goal_current"]) <= self["max_current"]

    def _position(self) -> int:
        return self.shaft - self._turns_at_start + self["offset"]

    def _forget_turns(self) -> None:
        self._turns_at_start = self.shaft - self.shaft % COUNTS_PER_TURN

    def _slot(self, slot: int) -> Register:
        return Register(dynamixel.INDIRECT_ADDRESSES + 2 * slot, 2)

    def _resolve(self, address: int, size: int) -> list[int]:
        places = list(range(address, min(address + size, self.table_bytes)))
        for index, place in enumerate(places):
            if 0 <= (slot := place - self.indirect_data) < _INDIRECT_SLOTS:
                places[index] = self.table[dynamixel.INDIRECT_ADDRESSES + 2 * slot]
        return places


class SimulatedFeetech(SimulatedServo):
    registers, table_bytes, full_effort = feetech.REGISTERS, 87, feetech.FULL_EFFORT
    offset_sign = -1
    _WRITABLE = range(5, 56)
    _RECENTRE = 128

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
            self["torque"], self.goals_written = 1, self.goals_written + 1
        return 0

    def target(self) -> float | None:
        """It never crosses the wrap, and so may go the long way round."""
        goal = min(max(self["goal"], self["min_position"]), self["max_position"])
        return self.shaft + goal - self._position() if self["torque"] else None

    def _position(self) -> int:
        return (self.shaft - self["offset"]) % COUNTS_PER_TURN
