"""What a policy tolerates, as `stress` and `export` store it in the policy's file."""

from sim2wire.spec.channels import Range
from sim2wire.spec.validation import Fraction, NonNegative, Record


class Tolerances(Record):
    episodes: int
    """At each level of each factor."""
    success: Fraction
    """With physics as in training."""
    limits: dict[str, Range]
    """The levels of each factor within which it did nearly as well. Empty if it mostly fails."""
    inputs: dict[str, Range]
    """What the policy was given, over episodes like those of training."""
    chatter: dict[str, NonNegative]
    """Each command's RMS change in a tick, as a share of its range."""
