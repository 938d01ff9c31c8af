"""One simulated servo: its register table, and how its make behaves. No I/O and no clock."""

import math
from typing import ClassVar

from sim2wire.hardware.servo_bus.families import MODELS
from sim2wire.hardware.servo_bus.packets import Register
from sim2wire.hardware.servo_bus.servo_config import Servo
from sim2wire.hardware.servo_bus.servo_model import COUNTS_PER_TURN
from sim2wire.spec.channels import Actuator


class SimulatedServo:
    """`shaft` is its sensor's count, which goes on past a turn."""

    registers: ClassVar[dict[str, Register]]
    table_bytes: ClassVar[int]
    full_effort: ClassVar[int]
    offset_sign: ClassVar[int]
    waits_for_previous_reply: ClassVar[bool] = False
    """In a sync read it speaks only after the servo before it, so a silent one silences it too."""
    has_fast_sync_read: ClassVar[bool] = False
    can_reboot: ClassVar[bool] = False
    unknown_instruction_error: ClassVar[int] = 0

    @classmethod
    def stored_settings(
        cls, servo: Servo, actuator: Actuator, *, calibrated: bool, wrap_middle: int | None
    ) -> dict[str, int]:
        """Its make's own settings, as `calibrate` would leave them or else as from the factory.

        If the joint's range passes from count 4095 to 0, `wrap_middle` is that range's middle.
        """
        raise NotImplementedError

    @classmethod
    def position_addresses(cls) -> tuple[int, ...]:
        """The addresses at which a host may read the servo's position."""
        return (cls.registers["position"].address,)

    def __init__(self, servo: Servo, shaft: int, settings: dict[str, int]) -> None:
        self.model, self.table = MODELS[servo.model], bytearray(self.table_bytes)
        self.shaft = shaft
        self.silent = False
        self.watchdog_due_us = math.inf
        self.goals_written = 0
        self.healthy = {
            "decivolts": round(10 * self.model.volts),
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

    @property
    def reply_delay_us(self) -> int:
        raise NotImplementedError

    @property
    def is_in_current_mode(self) -> bool:
        """Whether `target` gives a current instead of a position."""
        return False

    def ping_data(self) -> bytes:
        """What its reply to a ping carries."""
        return b""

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

    def feed_watchdog(self, now_us: int) -> None:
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
