"""One likely cause of a failure."""

from dataclasses import dataclass

import numpy as np

from sim2wire.analysis.log_arrays import Floats

CERTAIN = 100.0


@dataclass(frozen=True)
class Cause:
    kind: str
    names: tuple[str, ...]
    """The channels that it concerns."""
    claim: str
    evidence: str
    cure: str
    strength: float
    """For the order alone. Where the model was tried, how many times better it then predicts."""


def sensor_cause(
    kind: str, name: str, what: str, evidence: str, strength: float = CERTAIN / 2
) -> Cause:
    cure = "Check its plug, its supply and its coupling."
    return Cause(kind, (name,), f"The sensor {name} {what}.", evidence, cure, strength)


def trailing_unchanged_ticks(values: Floats) -> int:
    """At the end."""
    changes = np.flatnonzero(values != values[-1])
    return len(values) - 1 - int(changes[-1]) if len(changes) else len(values)
