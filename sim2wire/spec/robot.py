"""A robot as the host and the device both know it."""

import hashlib
import json
from typing import Annotated, Any

from pydantic import Field, model_validator

from sim2wire.hardware.servo_bus.config import LONGEST_BUS_WATCHDOG_S, MAX_BUSES, Bus, Servo
from sim2wire.spec.channels import FLOAT32_MAX, Actuator, Encoder, Imu, Sensor, Value
from sim2wire.spec.differences import Difference, Scope, find_differences
from sim2wire.spec.names import ELAPSED
from sim2wire.spec.setpoints import MAX_SETPOINTS, Setpoint
from sim2wire.spec.validation import Positive, Record

BOARD = "board"
"""The name of a robot's microcontroller, beside those of its servo buses."""
LONGEST_WATCHDOG_S = 30.0
DEFAULT_BAUD = 500_000


def change_input(encoder: str) -> str:
    """The name of the policy's input for how far an encoder moved since the last reading."""
    return f"{encoder}.change"


def applied_input(actuator: str) -> str:
    """The name of the policy's input for the command that an actuator last applied."""
    return f"{actuator}.applied"


class StartSettings(Record):
    still_s: Annotated[float, Field(gt=0, le=60)] = 1.0
    """How long the robot must rest. Make it longer than the robot's slowest swing."""
    timeout_s: Positive = 120.0
    held: bool = False
    """It would sag from its rest pose, so a hand or a stand must keep it there to be zeroed."""
    tilt: Positive = 0.15
    """In rad: how upright an IMU that has a `max_tilt` must be."""


class FeatureSettings(Record):
    """What the actor sees, beside its sensors and setpoints."""

    history: Annotated[int, Field(ge=0, le=64)] = 0
    """How many earlier ticks."""
    previous_action: bool = True
    phase_s: Annotated[float, Field(ge=0.01, le=3600)] | None = None
    """The period of a clock, such as one for a gait."""


class GuardLimits(Record):
    frozen_s: Positive = 1.0
    """If every encoder stays the same for this long while an actuator works, the run stops."""
    missed_ticks: Annotated[int, Field(ge=0, le=99)] = 25
    """How many of any 100 ticks may be missed."""


class Robot(Record):
    """Everything that the runtime needs to know. A Gymnasium task is described as one too."""

    name: Annotated[str, Field(min_length=1)]
    rate_hz: Annotated[float, Field(ge=0.1, le=10_000)]
    watchdog_s: Annotated[float, Field(gt=0, le=LONGEST_WATCHDOG_S)] | None = None
    baud: Annotated[int, Field(ge=300, le=20_000_000)] = DEFAULT_BAUD
    sensors: Annotated[dict[str, Sensor], Field(min_length=1)]
    actuators: Annotated[dict[str, Actuator], Field(min_length=1)]
    buses: dict[str, Bus] = Field(default_factory=dict, max_length=MAX_BUSES)
    setpoints: dict[str, Setpoint] = Field(default_factory=dict, max_length=MAX_SETPOINTS)
    features: FeatureSettings = FeatureSettings()
    start: StartSettings = StartSettings()
    guard: GuardLimits = GuardLimits()

    @model_validator(mode="after")
    def _watchdog_outlasts_a_tick(self) -> "Robot":
        if self.watchdog_timeout_s < 2 * self.period_s:
            raise ValueError(f"watchdog_s must be two periods or more: {2 * self.period_s:g}.")
        return self

    @model_validator(mode="after")
    def _servos_have_their_channels(self) -> "Robot":
        if sum(len(bus.servos) for bus in self.buses.values()) > len(self.servos):
            raise ValueError("buses: one servo is on two of them.")
        for name, bus in self.buses.items():
            if name == BOARD:
                raise ValueError(f"buses: '{BOARD}' is the microcontroller; choose another name.")
            if (needed := bus.bits_per_tick * self.rate_hz) > bus.baud:
                raise ValueError(f"buses.{name}.baud must be {needed:.0f} or more, for this rate.")
            if bus.family == "dynamixel" and self.watchdog_timeout_s > LONGEST_BUS_WATCHDOG_S:
                raise ValueError(f"a Dynamixel's watchdog_s is at most {LONGEST_BUS_WATCHDOG_S}.")
            for joint, servo in bus.servos.items():
                if problem := servo.misfit(self.sensors.get(joint), self.actuators.get(joint)):
                    raise ValueError(f"buses.{name}.servos.{joint}: {problem}.")
        return self

    @property
    def servos(self) -> dict[str, Servo]:
        return {name: servo for bus in self.buses.values() for name, servo in bus.servos.items()}

    def parts(self) -> dict[str, "Robot"]:
        """The robot as each of its devices knows it: its buses, and then `BOARD` if it has one."""
        parts, servos = {}, self.servos
        for name, bus in self.buses.items():
            parts[name] = self._with({name: bus}, list(bus.servos), list(bus.servos))
        sensors = [name for name in self.sensors if name not in servos]
        actuators = [name for name in self.actuators if name not in servos]
        return parts | ({BOARD: self._with({}, sensors, actuators)} if sensors or actuators else {})

    def _with(self, buses: dict[str, Bus], sensors: list[str], actuators: list[str]) -> "Robot":
        return self.model_copy(
            update={
                "buses": buses,
                "sensors": {name: self.sensors[name] for name in sensors},
                "actuators": {name: self.actuators[name] for name in actuators},
            }
        )

    @property
    def period_s(self) -> float:
        return 1 / self.rate_hz

    @property
    def watchdog_timeout_s(self) -> float:
        """The watchdog's time: as given, or else the longer of 100 ms and three periods."""
        return self.watchdog_s or max(0.1, 3 * self.period_s)

    @property
    def encoders(self) -> dict[str, Encoder]:
        return {name: each for name, each in self.sensors.items() if isinstance(each, Encoder)}

    @property
    def imus(self) -> dict[str, Imu]:
        return {name: each for name, each in self.sensors.items() if isinstance(each, Imu)}

    @property
    def sensor_channels(self) -> dict[str, Encoder | Value]:
        """The numbers in a reading. An IMU gives six."""
        channels: dict[str, Encoder | Value] = {}
        for name, sensor in self.sensors.items():
            channels |= sensor.channels(name) if isinstance(sensor, Imu) else {name: sensor}
        return channels

    @property
    def setpoint_ranges(self) -> dict[str, tuple[float, float]]:
        """By the name of each input."""
        columns = (each.columns(name) for name, each in self.setpoints.items())
        return {column: bounds for each in columns for column, bounds in each.items()}

    def diff(self, other: "Robot", *scopes: Scope) -> list[Difference]:
        """The keys whose values differ in `other`: all of them, or those of some `scopes`."""
        ours, theirs = (robot._description() for robot in (self, other))
        found = find_differences(ours, theirs)
        return [each for each in found if not scopes or each.scope in scopes]

    @property
    def fingerprint(self) -> str:
        """A digest that two robots share exactly when `diff` finds nothing between them."""
        # Defaults are left out, so that a release which adds a key keeps every fingerprint.
        text = json.dumps(self._description(exclude_defaults=True), sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:32]

    def _description(self, *, exclude_defaults: bool = False) -> dict[str, Any]:
        keys = set(Robot.model_fields)  # A RobotFile has more.
        return self.model_dump(mode="json", include=keys, exclude_defaults=exclude_defaults)

    def offered_inputs(self) -> dict[str, tuple[float, float]]:
        """Each input that the runtime can give a policy on this robot, and its range."""
        return {
            **{name: sensor.range for name, sensor in self.sensor_channels.items()},
            **{change_input(name): (-FLOAT32_MAX, FLOAT32_MAX) for name in self.encoders},
            ELAPSED: (0.0, FLOAT32_MAX),
            **self.setpoint_ranges,
            **{applied_input(name): actuator.range for name, actuator in self.actuators.items()},
        }
