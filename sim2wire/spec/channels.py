"""Sensors and actuators: what crosses the wire, with units and limits."""

import math
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, Field, model_validator

from sim2wire.spec.validation import NonNegative, Positive, Record

FLOAT32_MAX = 3.4028234663852886e38
COUNTER_MODULUS = 2**32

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
    unit: Literal["rad"]
    counts_per_turn: Annotated[int, Field(ge=4, le=2**24)]
    range: Range
    """Angles from the rest pose. Leaving them ends an episode in training, and stops a run."""
    continuous: bool = False
    """The joint turns freely, so its angle is folded into one turn."""
    max_speed: Positive = 100.0
    """In rad/s. A faster move is taken for a damaged reading, and stops a run."""
    smoothing_s: NonNegative = 0.0
    """The time constant of the low-pass filter on that estimate."""
    still_within: Positive = 0.02
    """In rad. The joint is at rest while its readings span no more than this."""
    frozen_s: Positive | None = None
    """If the count stays the same for this long while an actuator works, the run stops."""

    @model_validator(mode="after")
    def _range_is_reachable(self) -> "Encoder":
        low, high = self.range
        if not low < 0 < high:
            raise ValueError("the range must hold 0, the angle at rest, with room on both sides.")
        if self.continuous and min(-low, high) < math.pi:
            raise ValueError("a continuous encoder reads a whole turn; give range = [-3.15, 3.15].")
        return self

    @property
    def resolution(self) -> float:
        """Radians a count."""
        return math.tau / self.counts_per_turn

    @property
    def slack(self) -> float:
        """In rad: how much rounding to counts may add to the distance moved in a tick."""
        return 2 * self.resolution

    @property
    def modulus(self) -> int:
        """The count at which the angle wraps."""
        return self.counts_per_turn if self.continuous else COUNTER_MODULUS


class Value(Record):
    """A number that needs no zeroing, such as one element of a Gymnasium observation."""

    kind: Literal["value"] = "value"
    unit: str = ""
    range: Range


class Actuator(Record):
    kind: Literal["effort", "position"] = "effort"
    """An effort is a voltage or a torque. A position is a goal for a servo."""
    unit: Annotated[str, Field(max_length=15)]
    range: Range
    safe: SafeState
    """When stopped, `off` lets a motor coast, `brake` shorts it, and `hold` keeps its position."""
    max_rate: Positive | None = None
    """How fast the command may change, in its unit a second."""
    levels: tuple[float, ...] = ()
    """The commands that a discrete algorithm chooses from."""

    @model_validator(mode="after")
    def _settings_agree(self) -> "Actuator":
        if self.kind == "position" and self.max_rate is None:
            raise ValueError("a position actuator needs max_rate, to ramp in from where it is.")
        if self.kind == "effort" and self.safe == "hold":
            raise ValueError('only an actuator of kind "position" can hold; choose off or brake.')
        low, high = self.range
        for level in self.levels:
            if not low <= level <= high:
                raise ValueError(f"the level {level:g} is outside the range [{low:g}, {high:g}].")
        return self


Sensor = Annotated[Encoder | Value, Field(discriminator="kind")]
