"""The record of one likely cause of a failure, and helpers for making one."""

from dataclasses import dataclass

import numpy as np

from sim2wire.analysis.log_arrays import Floats

CERTAIN = 100.0
"""The strength of a cause that is known, not inferred. Other strengths are lower."""


@dataclass(frozen=True)
class Cause:
    """One possible explanation of a failure, with the evidence for it and what to do about it."""

    kind: str
    """A short label, such as `delay`, `flipped` or `link`."""
    names: tuple[str, ...]
    """The channels that it concerns."""
    claim: str
    """What seems to be wrong."""
    evidence: str
    cure: str
    """What to do about it."""
    strength: float
    """A score that only ranks the causes. For a cause that was tested on the model, it is the
    factor by which the prediction error shrinks, up to a cap.
    """


def sensor_cause(
    kind: str, name: str, what: str, evidence: str, strength: float = CERTAIN / 2
) -> Cause:
    """Return a cause that blames one sensor. `what` completes "The sensor NAME ..."."""
    cure = "Check the sensor's connector, its power supply and its mechanical coupling."
    return Cause(kind, (name,), f"The sensor {name} {what}.", evidence, cure, strength)


def trailing_unchanged_ticks(values: Floats) -> int:
    """Return how many values at the end of `values` equal the last one."""
    changes = np.flatnonzero(values != values[-1])
    return len(values) - 1 - int(changes[-1]) if len(changes) else len(values)
