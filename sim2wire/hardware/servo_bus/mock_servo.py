"""The base class of one simulated servo. No I/O and no clock."""

import math
from typing import ClassVar

from sim2wire.hardware.servo_bus.families import MODELS
from sim2wire.hardware.servo_bus.packets import Register
from sim2wire.hardware.servo_bus.servo_config import Servo
from sim2wire.hardware.servo_bus.servo_model import COUNTS_PER_TURN
from sim2wire.spec.channels import Actuator


class SimulatedServo:
    """One servo's register table. Read and write a register as `servo["name"]`.

    `shaft` is the true position of its output in counts, which continue beyond one turn.
    """

    registers: ClassVar[dict[str, Register]]
    table_bytes: ClassVar[int]
    full_effort: ClassVar[int]
    offset_sign: ClassVar[int]
    """1 if the servo adds its offset to its sensor's count, and -1 if it subtracts it."""
    waits_for_previous_reply: ClassVar[bool] = False
    """In a sync read, it replies only after the servo before it. If that one is silent, so is it.
    """
    has_fast_sync_read: ClassVar[bool] = False
    can_reboot: ClassVar[bool] = False
    unknown_instruction_error: ClassVar[int] = 0

    @classmethod
    def stored_settings(
        cls, servo: Servo, actuator: Actuator, *, calibrated: bool, wrap_middle: int | None
    ) -> dict[str, int]:
        """The make's own settings: as `calibrate` leaves them, or else as the factory does.

        If the joint's range passes from count 4095 to 0, `wrap_middle` is the count at its middle.
        """
        raise NotImplementedError

    @classmethod
    def position_addresses(cls) -> tuple[int, ...]:
        """The addresses at which a host may read the servo's position."""
        return (cls.registers["position"].address,)

    def __init__(self, servo: Servo, shaft: int, settings: dict[str, int]) -> None:
        self.model = MODELS[servo.model]
        self.table = bytearray(self.table_bytes)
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
        """The part of the table that survives a restart."""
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
        """The data in the servo's reply to a ping."""
        return b""

    def boot(self) -> None:
        """Restart the servo, which keeps only its stored settings.

        The goal starts at 0, so the servo jumps if a host switches torque on before it writes a
        goal.
        """
        self.table[:] = self._stored.ljust(self.table_bytes, b"\0")
        self["torque_limit"] = self["max_effort"]
        self.watchdog_due_us = math.inf

    def measure(self, shaft: int, load: float) -> None:
        """Update the registers that report its state. `load` is a fraction of its torque limit."""
        self.shaft = shaft
        self["position"] = self._position()
        self["load"] = round(load * self["torque_limit"]) if self["torque"] else 0
        for name, value in self.health.items():
            self[name] = value

    def feed_watchdog(self, now_us: int) -> None:
        """Restart the watchdog's timer, if it has one. The bus calls this for each valid packet."""

    def trip(self) -> None:
        """Do what the servo does when its watchdog expires."""
        raise NotImplementedError

    def status_error(self) -> int:
        """The flags that the servo sets in the error byte of every reply."""
        raise NotImplementedError

    def read(self, address: int, size: int) -> bytes:
        return bytes(self.table[address : address + size]).ljust(size, b"\0")

    def write(self, address: int, data: bytes) -> int:
        """Write to the register table as a host does. Return an error code, or 0 for success."""
        raise NotImplementedError

    def target(self) -> float | None:
        """The `shaft` count that the servo drives towards, or its current in amps. None if limp."""
        return self.shaft + self["goal"] - self._position() if self["torque"] else None

    def _position(self) -> int:
        raise NotImplementedError

    def _covers(self, name: str, addresses: range | list[int]) -> bool:
        """Whether a write to these addresses includes the named register."""
        return self.registers[name].address in addresses
