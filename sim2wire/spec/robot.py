"""A robot as the host and the device both know it."""

from typing import Annotated

from pydantic import Field, model_validator

from sim2wire.spec.channels import FLOAT32_MAX, Actuator, Encoder, Sensor
from sim2wire.spec.validation import Positive, Record

ELAPSED = "dt"
"""The name of the policy's input for the seconds since the last reading."""
LONGEST_WATCHDOG_S = 30.0
DEFAULT_BAUD = 500_000


def change_of(encoder: str) -> str:
    """The name of the policy's input for how far an encoder moved since the last reading."""
    return f"{encoder}.change"


def applied_to(actuator: str) -> str:
    """The name of the policy's input for the command that an actuator last applied."""
    return f"{actuator}.applied"


class Start(Record):
    still_s: Annotated[float, Field(gt=0, le=60)] = 1.0
    """How long the encoders must rest. Make it longer than the robot's slowest swing."""
    timeout_s: Positive = 120.0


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
    start: Start = Start()
    guard: GuardLimits = GuardLimits()

    @model_validator(mode="after")
    def _watchdog_outlasts_a_tick(self) -> "Robot":
        if self.silence_limit_s < 2 * self.period_s:
            raise ValueError(f"watchdog_s must be two periods or more: {2 * self.period_s:g}.")
        return self

    @property
    def period_s(self) -> float:
        return 1 / self.rate_hz

    @property
    def silence_limit_s(self) -> float:
        """The watchdog's time: as given, or else the longer of 100 ms and three periods."""
        return self.watchdog_s or max(0.1, 3 * self.period_s)

    @property
    def encoders(self) -> dict[str, Encoder]:
        return {name: each for name, each in self.sensors.items() if isinstance(each, Encoder)}

    @property
    def steps_a_tick(self) -> list[float]:
        """How far each actuator's command may move in one tick."""
        rates = (actuator.max_rate for actuator in self.actuators.values())
        return [rate * self.period_s if rate else FLOAT32_MAX for rate in rates]

    def offered_inputs(self) -> dict[str, tuple[float, float]]:
        """Each input that the runtime can give a policy on this robot, and its range."""
        return {
            **{name: sensor.range for name, sensor in self.sensors.items()},
            **{change_of(name): (-FLOAT32_MAX, FLOAT32_MAX) for name in self.encoders},
            ELAPSED: (0.0, FLOAT32_MAX),
            **{applied_to(name): actuator.range for name, actuator in self.actuators.items()},
        }
