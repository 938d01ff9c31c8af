"""The interface between the bus driver and a make of servo."""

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

MOCK_FIRMWARE = 253
"""The firmware version that a mock servo reports when it runs in real time."""
LOCKSTEP_MOCK_FIRMWARE = 254
"""The firmware version that a mock servo reports when it runs in lockstep."""
_MAX_SETTINGS_READS = 6


class ServoStatus(NamedTuple):
    """What a servo reports at each tick."""

    position: int
    """In counts. A multi-turn servo may report a count outside 0 to 4095."""
    load: float
    """A signed fraction of the servo's torque limit."""
    volts: float
    celsius: int
    alarm: int
    """The servo's error flags. `ServoFamily.alarms` names them."""
    disarmed_by: str | None
    """Why the servo is not in its armed state: `reset`, `watchdog` or `torque`. None if it is."""


@dataclass
class ConnectedServo:
    """One physical servo: its entry in robot.toml, and the settings that were read from it."""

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
    """Text that identifies a physical servo, and the settings that its calibration depends on.

    Servos have no serial number, so `calibrate` stores a random *tag* in an unused register of
    each.
    """
    mock = "mock:" if settings["firmware"] in (MOCK_FIRMWARE, LOCKSTEP_MOCK_FIRMWARE) else ""
    backwards = " reversed" if servo.family.is_reversed(settings) else ""
    tag, offset = settings["tag"], settings["offset"]
    return f"{mock}{servo.model} id {servo.id} tag {tag} offset {offset}{backwards}"


class ServoFamily:
    """A make of servo. A subclass describes the make, and an instance is one bus of such servos."""

    name: ClassVar[str]
    models: ClassVar[dict[str, ServoModel]]
    bus_bytes_per_tick: ClassVar[int]
    """The bytes that one tick puts on the wire, however many servos there are."""
    servo_bytes_per_tick: ClassVar[int]
    """The bytes that each servo adds to a tick."""
    default_lead_rad: ClassVar[float] = math.tau
    """How far a goal may be from the measured position, unless robot.toml sets `max_lead`."""
    max_watchdog_s: ClassVar[float] = math.inf
    slow_link_advice: ClassVar[str | None] = None
    codec: ClassVar[Codec]
    registers: ClassVar[dict[str, Register]]
    """By name. The stored settings must all be at lower addresses than `torque`.

    The shared code needs `firmware`, `model`, `id`, `offset`, `torque`, `position`, `max_effort`,
    `max_celsius`, the `min_` and `max_` of `position` and of `decivolts`, and a spare `tag`.
    """
    bauds: ClassVar[tuple[int, ...]]
    """The baud rates that `scan` tries, in order."""
    tags: ClassVar[range]
    """The values that `calibrate` may store as a tag. The factory value is not among them."""
    alarms: ClassVar[dict[int, str]]
    """The name of each bit of the error flags."""
    if_silent: ClassVar[str]
    """What a servo does when the host dies. In the briefing, this text follows the word "it"."""
    status_block: Register
    """The registers that each tick reads, as one block."""
    goal: Register
    """The register that each tick writes."""

    def __init__(
        self,
        link: Link,
        robot: Robot,
        bus: "ServoBusDriver",
        now_s: Callable[[], float] = time.monotonic,
    ) -> None:
        """Find the servos of `robot`, which has one bus, and read their settings.

        Nothing in the servos is changed.
        """
        self.robot = robot
        self.client = BusClient(link, self.codec, bus.baud, now_s)
        self.limits = Limits.of(robot)
        self.units = []
        for name, servo in bus.servos.items():
            unit = ConnectedServo(name, servo, robot.actuators[name], {})
            self.refresh(unit)
            if (number := unit.settings["model"]) != self.models[servo.model].number:
                raise InputError(
                    f"The servo {unit} is a {bus.model_name(number)}, but robot.toml says "
                    f"{servo.model}. Correct its id or its model there."
                )
            self.units.append(unit)
            if self.lockstep:
                self.client.margin_s = LOCKSTEP_REPLY_S

    @classmethod
    def mock_servo_type(cls) -> "type[SimulatedServo]":
        """The class that simulates one servo of this make."""
        raise NotImplementedError

    @classmethod
    def is_reversed(cls, settings: Mapping[str, int]) -> bool:
        """Whether these stored settings make a servo count in the opposite direction."""
        return False

    @property
    def lockstep(self) -> bool:
        """Whether these servos are a mock that runs in lockstep."""
        return self.units[0].settings["firmware"] == LOCKSTEP_MOCK_FIRMWARE

    def refresh(self, unit: ConnectedServo) -> None:
        """Read a servo's settings into `unit`. Two reads must agree: a checksum can miss damage."""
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
            cure = "Run `sim2wire scan` to look for a second servo with that id."
            raise Fault("link", f"{subject} sends garbled replies.", cure)
        cure = "Check its power and its cable. Run `sim2wire scan` to find its id and baud rate."
        raise Fault("link", f"{subject} doesn't respond.", cure)

    def set(self, name: str, values: Mapping[int, int]) -> None:
        """Write a value, by id, to the named register. Raise a Fault unless it reads back."""
        register = self.registers[name]
        encoded = {servo: register.encode(value) for servo, value in values.items()}
        self.client.set(register, encoded, name.replace("_", " "))

    def set_each(self, name: str, value: Callable[[ConnectedServo], int]) -> None:
        """Like `set`, for every servo on the bus. `value` gives each servo's value."""
        self.set(name, {unit.servo.id: value(unit) for unit in self.units})

    def store(self, unit: ConnectedServo, name: str, value: int) -> None:
        """Change a setting permanently. The servo's torque must be off."""
        if unit.settings[name] != value:
            self.set(name, {unit.servo.id: value})
            unit.settings[name] = value

    def changes_needed(self, unit: ConnectedServo) -> dict[str, int]:
        """The new values of the settings that must change before the servo can be driven."""
        wanted = self.wanted_settings(unit).items()
        return {name: value for name, value in wanted if unit.settings[name] != value}

    def wanted_settings(self, unit: ConnectedServo) -> dict[str, int]:
        """The values that stored settings must have, whether or not the servo has them already."""
        raise NotImplementedError

    def is_multi_turn(self, unit: ConnectedServo) -> bool:
        """Whether the servo, with its present settings, can move across the wrap from 4095 to 0."""
        return False

    def settings_for_the_wrap(
        self, unit: ConnectedServo, middle: int
    ) -> tuple[dict[str, int], int]:
        """The settings that let a servo cover a range that crosses the wrap.

        `middle` is the count at the middle of that range. Returns the settings, and how many counts
        they add to the servo's position reading.
        """
        raise NotImplementedError

    def prepare(self) -> None:
        """Set the servos up so that ticks can read and write them, without moving anything."""

    def decode(self, unit: ConnectedServo, reply: bytes) -> ServoStatus | None:
        """Decode an error byte followed by the status block. None if the values are impossible."""
        raise NotImplementedError

    def encode_goal(self, unit: ConnectedServo, goal: float) -> bytes:
        """The bytes for the goal register. `goal` is in counts, or in amps for an effort."""
        raise NotImplementedError

    def switch_on(self, goals: Mapping[int, bytes]) -> Iterator[None]:
        """Give each servo its goal and its limits, and switch its torque on.

        No servo may get torque before its goal is in place, or it would jump. Yields after each
        step, so that other buses can take a turn.
        """
        raise NotImplementedError
