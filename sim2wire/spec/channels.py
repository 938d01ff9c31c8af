"""Channels: the numbers that a robot reports and accepts, with their units and limits."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, Field, model_validator

from sim2wire.spec.validation import NonNegative, Positive, Record

FLOAT32_MAX = 3.4028234663852886e38
COUNTER_MODULUS = 2**32
GRAVITY = 9.81
"""In m/s²."""

# The quantities that the built-in tools know how to use.
POSITION = "position"
ANGULAR_VELOCITY = "angular_velocity"
ACCELERATION = "acceleration"
UNSPECIFIED = "unspecified"
"""A number with no known physical meaning, such as one element of a Gymnasium observation."""

Counts = TypeVar("Counts", bound=Any)


def wrap(counts: Counts, modulus: Counts | int) -> Counts:
    """Wrap an integer, or an array of integers, into [-modulus / 2, modulus / 2)."""
    half = modulus // 2
    folded: Counts = (counts + half) % modulus - half
    return folded


def _check_ordered(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError(
            f"the range is backwards. Write the lower bound first, as [{bounds[1]:g}, "
            f"{bounds[0]:g}]."
        )
    return bounds


Float32 = Annotated[float, Field(ge=-FLOAT32_MAX, le=FLOAT32_MAX)]
Range = Annotated[tuple[Float32, Float32], AfterValidator(_check_ordered)]
SafeState = Literal["off", "brake", "hold"]


@dataclass(frozen=True, kw_only=True)
class SensorChannel:
    """One number that a sensor reports: what it measures, and how it behaves.

    Code outside a sensor kind's own folder looks only at these fields, never at the kind.
    """

    quantity: str
    """What it measures: one of the constants above, or a plug-in's own word such as "distance"."""
    unit: str
    range: tuple[float, float]
    """A reading outside this range stops a run, and ends an episode in training."""
    resolution: float = 0.0
    """The size of one count, in `unit`. 0 if the device sends a float instead of whole counts."""
    site: str | None = None
    """The site in the MuJoCo model at which the sensor is mounted, if it has one."""
    vector: str | None = None
    """The name of the vector that this channel is a component of, such as `imu.gyro`."""
    axis: int | None = None
    """Which of the site's axes that component lies along: 0, 1 or 2 for x, y or z."""
    saturates: bool = False
    """The sensor itself clips its reading to `range`."""
    always_noisy: bool = False
    """A working sensor never repeats a reading exactly, so a constant one means a dead sensor."""
    zeroed_at_rest: bool = False
    """The host measures the reading at rest before each robot run, and then subtracts it."""


@dataclass(frozen=True, kw_only=True)
class JointChannel(SensorChannel):
    """The position of one joint, measured from the rest pose and sent as whole counts.

    The runtime turns the counts into a position and a change of position, and the guard checks
    its speed and that it isn't stuck.
    """

    quantity: str = POSITION
    joint: str
    """The joint's name in the MuJoCo model."""
    counts_per_turn: int
    continuous: bool = False
    """The joint turns freely, so its angle wraps at one turn."""
    speed_only: bool = False
    """Only the joint's speed matters, as for a wheel."""
    absolute: bool = False
    """The device already counts from the rest pose, so the host doesn't have to zero it."""
    max_speed: float
    """In `unit` per second. A faster movement counts as a corrupted reading, and stops the robot.
    """
    still_within: float
    """In `unit`. The joint counts as still while its readings vary by no more than this."""
    frozen_s: float | None = None
    """If its count stays the same for this long while an actuator is driven, the run stops."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "zeroed_at_rest", not self.absolute)  # The class is frozen.
        low, high = self.range
        if self.resolution <= 0:
            raise ValueError("a JointChannel needs a resolution, which is the size of one count.")
        if self.unit == "m" and self.continuous:
            raise ValueError("a slide joint can't be continuous. Remove that key.")
        if not low < 0 < high:
            raise ValueError(
                "the range must extend to both sides of 0, which is the reading at rest. Make its "
                "lower bound negative and its upper bound positive."
            )
        if self.continuous and min(-low, high) < math.pi:
            raise ValueError(
                "the range of a continuous encoder must cover a whole turn. Set range = [-3.15, "
                "3.15]."
            )

    @property
    def modulus(self) -> int:
        """The count at which the position wraps."""
        return self.counts_per_turn if self.continuous else COUNTER_MODULUS


class Actuator(Record):
    """One actuator's table in robot.toml."""

    kind: Literal["effort", "velocity", "position"] = "effort"
    """An effort is a voltage or a torque. A velocity or a position is a servo's goal."""
    unit: Annotated[str, Field(max_length=15)]
    range: Range
    safe: SafeState
    """When stopped, `off` lets a motor coast, `brake` shorts it, and `hold` keeps its position."""
    max_rate: Positive | None = None
    """How fast the command may change, in `unit` per second."""
    smoothing_s: NonNegative = 0.0
    """The time constant of the low-pass filter on the command."""
    dead_zone: NonNegative = 0.0
    """In `unit`. A smaller command doesn't move the motor, so the controller skips that range."""
    levels: tuple[float, ...] = ()
    """The commands that a discrete algorithm chooses from."""

    @model_validator(mode="after")
    def _check_settings(self) -> "Actuator":
        if self.kind == "position" and self.max_rate is None:
            raise ValueError(
                "a position actuator needs max_rate, which limits how fast its goal moves. Add "
                "it, in the actuator's unit per second."
            )
        if self.kind != "position" and self.safe == "hold":
            raise ValueError(
                'only an actuator of kind "position" can hold. Set safe to "off" or "brake".'
            )
        low, high = self.range
        if self.dead_zone and self.kind == "position":
            raise ValueError(
                "a position actuator can't have a dead_zone. Remove it, and give the joint a "
                "frictionloss in the model instead."
            )
        if self.dead_zone and any(0 < end <= self.dead_zone for end in (-low, high)):
            raise ValueError(
                "dead_zone must be smaller than the largest command in each direction. Reduce it, "
                "or widen the range."
            )
        for level in self.levels:
            if not low <= level <= high:
                raise ValueError(
                    f"the level {level:g} is outside the range [{low:g}, {high:g}]. Change the "
                    "levels, or widen the range."
                )
        return self
