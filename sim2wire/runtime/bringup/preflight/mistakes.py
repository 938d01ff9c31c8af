"""The mistakes of wiring and scale that a robot may have."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from sim2wire.spec.robot import Robot

Kind = Literal["flipped", "swapped", "scale", "offset", "dead", "unexplained"]
Part = Literal["sensor", "motor", "servo", "robot"]

# The scale errors that are tried: from 1.7 to 75 in steps of 9%, and their reciprocals.
_FACTORS = [x**sign for x in np.geomspace(1.7, 75, 45).tolist() for sign in (1, -1)]


class WiringMistake(NamedTuple):
    """One mistake, in the channels called `names`."""

    kind: Kind
    part: Part
    names: tuple[str, ...]
    amount: float = 0.0
    """For `scale`, the factor by which it is too large. For `offset`, the size of the error."""

    @property
    def is_of_direction_or_order(self) -> bool:
        return self.kind in ("flipped", "swapped")

    @property
    def factor(self) -> float:
        """The factor by which the mistake multiplies its channels. It is 0 for `dead`."""
        return {"flipped": -1, "swapped": 1, "offset": 1}.get(self.kind, self.amount)

    @property
    def order(self) -> slice:
        """The slice that puts its channels in their mistaken order."""
        return slice(None, None, -1 if self.kind == "swapped" else 1)


def candidate_mistakes(
    robot: Robot, factors: Sequence[float] = _FACTORS
) -> Iterator[WiringMistake]:
    """Yield every single mistake that this robot could have, with scale errors from `factors`.

    Sensors are swapped only with their like: two encoders, or two axes of one vector. A vector's
    axes share one scale.
    """
    servos = list(robot.integrated_actuators)
    sensors = [name for name in robot.sensor_channels if name not in servos]
    motors = [name for name in robot.actuators if name not in servos]
    vectors: dict[str, tuple[str, ...]] = {}
    for name, channel in robot.sensor_channels.items():
        if channel.vector:
            vectors[channel.vector] = (*vectors.get(channel.vector, ()), name)
    scalars = [name for name in sensors if not robot.sensor_channels[name].vector]
    encoders = [name for name in sensors if name in robot.joint_channels]
    parts: dict[Part, list[str]] = {"servo": servos, "sensor": sensors, "motor": motors}
    for part, names in parts.items():
        yield from (WiringMistake("flipped", part, (name,)) for name in names)
        for alike in [encoders, *vectors.values()] if part == "sensor" else [names]:
            yield from (WiringMistake("swapped", part, x) for x in itertools.combinations(alike, 2))
    yield from (WiringMistake("dead", "sensor", (name,)) for name in scalars)
    yield from (WiringMistake("dead", "motor", (name,)) for name in motors)
    for factor in factors:
        for group in (*((name,) for name in scalars), *vectors.values()):
            yield WiringMistake("scale", "sensor", group, factor)
        # Real motors differ a lot from their models, so only a large error counts.
        if not 0.4 < factor < 2.5 and 0.1 < factor < 10:
            yield from (WiringMistake("scale", "motor", (name,), factor) for name in motors)
