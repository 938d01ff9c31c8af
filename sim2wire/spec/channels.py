"""Sensors and actuators: what crosses the wire, with units and limits."""

import math
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, Field, model_validator

from sim2wire.spec.validation import NonNegative, Positive, Record

FLOAT32_MAX = 3.4028234663852886e38
COUNTER_MODULUS = 2**32
GRAVITY = 9.81
"""In m/s²."""

Counts = TypeVar("Counts", bound=Any)


def wrap(counts: Counts, modulus: Counts | int) -> Counts:
    """Fold integers, or a tensor of them, into [-modulus / 2, modulus / 2)."""
    half = modulus // 2
    folded: Counts = (counts + half) % modulus - half
    return folded


def _ordered(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError(f"write the lower bound first, as [{bounds[1]:g}, {bounds[0]:g}].")
    return bounds


Float32 = Annotated[float, Field(ge=-FLOAT32_MAX, le=FLOAT32_MAX)]
Range = Annotated[tuple[Float32, Float32], AfterValidator(_ordered)]
SafeState = Literal["off", "brake", "hold"]


class Encoder(Record):
    """An incremental encoder. It counts from wherever it stood at reset, and is zeroed at rest."""

    kind: Literal["encoder"]
    joint: str
    unit: Literal["rad", "m"]
    counts_per_turn: Annotated[int, Field(ge=4, le=2**24)]
    metres_per_turn: Positive | None = None
    """For a joint that slides."""
    range: Range
    """From the rest pose. Leaving them ends an episode in training, and stops a run."""
    continuous: bool = False
    """The joint turns freely, so its angle is folded into one turn."""
    speed_only: bool = False
    """The actor doesn't see its angle, as for a wheel."""
    max_speed: Positive = 100.0
    """In its unit a second. A faster move is taken for a damaged reading, and stops a run."""
    smoothing_s: NonNegative = 0.0
    """The time constant of the low-pass filter on that estimate."""
    still_within: Positive = 0.02
    """In its unit. The joint is at rest while its readings span no more than this."""
    frozen_s: Positive | None = None
    """If the count stays the same for this long while an actuator works, the run stops."""

    @model_validator(mode="after")
    def _range_is_reachable(self) -> "Encoder":
        low, high = self.range
        if (self.unit == "m") != bool(self.metres_per_turn):
            raise ValueError('unit = "m" and metres_per_turn go together.')
        if self.unit == "m" and self.continuous:
            raise ValueError("a joint that slides can't be continuous.")
        if not low < 0 < high:
            raise ValueError("the range must hold 0, the angle at rest, with room on both sides.")
        if self.continuous and min(-low, high) < math.pi:
            raise ValueError("a continuous encoder reads a whole turn; give range = [-3.15, 3.15].")
        return self

    @property
    def resolution(self) -> float:
        """Its unit a count."""
        return (self.metres_per_turn or math.tau) / self.counts_per_turn

    @property
    def modulus(self) -> int:
        """The count at which the angle wraps."""
        return self.counts_per_turn if self.continuous else COUNTER_MODULUS


class Value(Record):
    """A number that needs no zeroing, such as one element of a Gymnasium observation."""

    kind: Literal["value"] = "value"
    unit: str = ""
    range: Range


class Imu(Record):
    """A gyro and an accelerometer, which read along the axes of a site in the model."""

    kind: Literal["imu"]
    site: str
    gyro_range: Positive = 35.0
    """In rad/s: the chip's full scale, rounded up."""
    accel_range: Positive = 157.0
    """In m/s²."""
    gravity_s: Annotated[float, Field(ge=0.01, le=60)] = 1.0
    """The time constant with which the accelerometer corrects the gyro's estimate of gravity."""
    max_tilt: Annotated[float, Field(gt=0, le=math.pi)] | None = None
    """In rad, of its z axis from straight up. More ends an episode, and stops a run."""
    still_within: Positive = 0.2
    """In rad/s. It is at rest while its gyro's readings span no more than this."""
    frozen_s: Positive = 0.25
    """A live chip has noise, so if all six readings stay the same for this long, the run stops."""

    def channels(self, name: str) -> dict[str, Value]:
        """The gyro's three, and then the accelerometer's."""
        parts = ("gyro", "rad/s", self.gyro_range), ("accel", "m/s^2", self.accel_range)
        return {
            f"{name}.{part}_{axis}": Value(unit=unit, range=(-most, most))
            for part, unit, most in parts
            for axis in "xyz"
        }


class Actuator(Record):
    kind: Literal["effort", "velocity", "position"] = "effort"
    """An effort is a voltage or a torque. The others are goals for a servo's own loop."""
    unit: Annotated[str, Field(max_length=15)]
    range: Range
    safe: SafeState
    """When stopped, `off` lets a motor coast, `brake` shorts it, and `hold` keeps its position."""
    max_rate: Positive | None = None
    """How fast the command may change, in its unit a second."""
    smoothing_s: NonNegative = 0.0
    """The time constant of the low-pass filter on the command."""
    dead_zone: NonNegative = 0.0
    """In its unit: a smaller command does nothing, so the controller steps over it."""
    levels: tuple[float, ...] = ()
    """The commands that a discrete algorithm chooses from."""

    @model_validator(mode="after")
    def _settings_agree(self) -> "Actuator":
        if self.kind == "position" and self.max_rate is None:
            raise ValueError("a position actuator needs max_rate, to ramp in from where it is.")
        if self.kind != "position" and self.safe == "hold":
            raise ValueError('only an actuator of kind "position" can hold; choose off or brake.')
        low, high = self.range
        if self.dead_zone and self.kind == "position":
            raise ValueError("a position has no dead_zone; give its joint a frictionloss.")
        if self.dead_zone and any(0 < end <= self.dead_zone for end in (-low, high)):
            raise ValueError("the dead_zone must end within the range.")
        for level in self.levels:
            if not low <= level <= high:
                raise ValueError(f"the level {level:g} is outside the range [{low:g}, {high:g}].")
        return self


Sensor = Annotated[Encoder | Imu | Value, Field(discriminator="kind")]
