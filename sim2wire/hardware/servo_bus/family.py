"""What the driver asks of a make of servo. Each instance serves one bus."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from sim2wire.hardware.device import LOCKSTEP_REPLY_S
from sim2wire.hardware.link import Link
from sim2wire.hardware.servo_bus.client import BusClient
from sim2wire.hardware.servo_bus.packets import Codec, Register
from sim2wire.hardware.servo_bus.servo_model import ServoModel
from sim2wire.spec.channels import Actuator
from sim2wire.spec.errors import Fault, InputError
from sim2wire.spec.limits import Limits
from sim2wire.spec.robot import Robot

if TYPE_CHECKING:
    from sim2wire.hardware.servo_bus.driver import ServoBusDriver
    from sim2wire.hardware.servo_bus.mock_servo import SimulatedServo
    from sim2wire.hardware.servo_bus.servo_config import Servo

SIMULATED, LOCKSTEP = 253, 254
"""The firmware versions by which a mock says what it is."""
_MAX_SETTINGS_READS = 6


class ServoStatus(NamedTuple):
    """What a servo says of itself at each tick."""

    position: int
    load: float
    """As a share of its torque limit."""
    volts: float
    celsius: int
    alarm: int
    """Its error flags."""
    disarmed_by: str | None
    """Why it isn't as arming left it: `reset`, `watchdog` or `torque`."""


@dataclass
class ConnectedServo:
    """One servo, as robot.toml has it and as it was found."""

    name: str
    servo: "Servo"
    actuator: Actuator
    settings: dict[str, int]

    def __str__(self) -> str:
        return f"{self.name} (id {self.servo.id})"

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.servo, self.settings)


def fingerprint(servo: "Servo", settings: Mapping[str, int]) -> str:
    """Servos have no serial number, so `calibrate` leaves a random tag in each."""
    mock = "mock:" if settings["firmware"] in (SIMULATED, LOCKSTEP) else ""
    backwards = " reversed" if servo.family.is_reversed(settings) else ""
    tag, offset = settings["tag"], settings["offset"]
    return f"{mock}{servo.model} id {servo.id} tag {tag} offset {offset}{backwards}"


class ServoFamily:
    name: ClassVar[str]
    models: ClassVar[dict[str, ServoModel]]
    bus_bytes_per_tick: ClassVar[int]
    servo_bytes_per_tick: ClassVar[int]
    """One tick sends the bus's bytes once, and this many more for each servo."""
    default_lead_rad: ClassVar[float] = math.tau
    """How far a goal may be from the measured position, unless robot.toml sets `max_lead`."""
    max_watchdog_s: ClassVar[float] = math.inf
    slow_link_advice: ClassVar[str | None] = None
    codec: ClassVar[Codec]
    registers: ClassVar[dict[str, Register]]
    bauds: ClassVar[tuple[int, ...]]
    tags: ClassVar[range]
    alarms: ClassVar[dict[int, str]]
    if_silent: ClassVar[str]
    """What a servo does when the host dies."""
    status_block: Register
    """What a tick reads."""
    goal: Register
    """What a tick writes."""

    def __init__(
        self,
        link: Link,
        robot: Robot,
        bus: "ServoBusDriver",
        now_s: Callable[[], float] = time.monotonic,
    ) -> None:
        """Find the servos of `robot`, which has one bus. This changes nothing in them."""
        self.robot, self.client = robot, BusClient(link, self.codec, bus.baud, now_s)
        self.limits = Limits.of(robot)
        self.units = []
        for name, servo in bus.servos.items():
            unit = ConnectedServo(name, servo, robot.actuators[name], {})
            self.refresh(unit)
            if (number := unit.settings["model"]) != self.models[servo.model].number:
                raise InputError(
                    f"The servo {unit} is a {bus.model_name(number)}, where {servo.model} belongs."
                )
            self.units.append(unit)
            if self.lockstep:
                self.client.margin_s = LOCKSTEP_REPLY_S

    @classmethod
    def mock_servo_type(cls) -> "type[SimulatedServo]":
        raise NotImplementedError

    @classmethod
    def is_reversed(cls, settings: Mapping[str, int]) -> bool:
        """Whether these stored settings make a servo count in the opposite direction."""
        return False

    @property
    def lockstep(self) -> bool:
        return self.units[0].settings["firmware"] == LOCKSTEP

    def refresh(self, unit: ConnectedServo) -> None:
        """Read its settings, until two readings agree: a checksum alone may let damage through."""
        table = Register(0, self.registers["torque"].address + 1)
        seen, damaged = [], self.client.damaged
        for _ in range(_MAX_SETTINGS_READS):
            data = self.client.read([unit.servo.id], table).get(unit.servo.id)
            if data and data in seen:
                found = {k: v for k, v in self.registers.items() if v.address < table.size}
                unit.settings = {name: x.decode(data[x.span]) for name, x in found.items()}
                return
            seen.append(data)
        subject = f"The servo {unit} on {self.client.link.name}"
        if self.client.damaged > damaged:
            cure = "Look for a second servo with that id, with `sim2wire scan`."
            raise Fault("link", f"{subject} answers in garble.", cure)
        cure = "Check its power, its cable and the baud rate, with `sim2wire scan`."
        raise Fault("link", f"{subject} doesn't answer.", cure)

    def set(self, name: str, values: Mapping[int, int]) -> None:
        register = self.registers[name]
        encoded = {servo: register.encode(value) for servo, value in values.items()}
        self.client.set(register, encoded, name.replace("_", " "))

    def set_each(self, name: str, value: Callable[[ConnectedServo], int]) -> None:
        self.set(name, {unit.servo.id: value(unit) for unit in self.units})

    def store(self, unit: ConnectedServo, name: str, value: int) -> None:
        """Change a setting for good. Its torque must be off."""
        if unit.settings[name] != value:
            self.set(name, {unit.servo.id: value})
            unit.settings[name] = value

    def changes_needed(self, unit: ConnectedServo) -> dict[str, int]:
        """The settings that it must be given before it can be driven."""
        wanted = self.wanted_settings(unit).items()
        return {name: value for name, value in wanted if unit.settings[name] != value}

    def wanted_settings(self, unit: ConnectedServo) -> dict[str, int]:
        raise NotImplementedError

    def is_multi_turn(self, unit: ConnectedServo) -> bool:
        """Whether it can pass from 4095 to 0, as it is set up now."""
        return False

    def settings_for_the_wrap(
        self, unit: ConnectedServo, middle: int
    ) -> tuple[dict[str, int], int]:
        """Those for a range about `middle` that holds the wrap, and how they shift its counts."""
        raise NotImplementedError

    def prepare(self) -> None:
        """Get ready for ticks, without moving anything."""

    def decode(self, unit: ConnectedServo, reply: bytes) -> ServoStatus | None:
        """None if no servo could have said this."""
        raise NotImplementedError

    def encode_goal(self, unit: ConnectedServo, goal: float) -> bytes:
        """`goal` is a count, or for an effort, amps."""
        raise NotImplementedError

    def switch_on(self, goals: Mapping[int, bytes]) -> Iterator[None]:
        """No servo gets torque until its goal is known to be in place. It yields at each step."""
        raise NotImplementedError
