"""What a policy file expects of a robot: how it answers a nudge."""

from typing import Annotated

from pydantic import Field

from sim2wire.spec.validation import Positive, Record

BINS = 8
"""A nudge, and the answer to it, is this many spans of time."""


class Nudge(Record):
    size: Positive
    """In the actuator's unit, each way."""
    ticks: Annotated[int, Field(ge=1, le=10_000)]
    """In each bin."""
    direction: str = ""
    """Which way its joint first moves, for an onlooker."""


class Expectation(Record):
    """Each list has a member for each of many simulated robots, whose physics differ widely."""

    topples: bool
    """It can't stand by itself, so a hand held it lightly."""
    nudges: dict[str, Nudge]
    rest: Annotated[list[list[float]], Field(min_length=1)]
    """By sensor channel: an accelerometer's reading, or how far a servo sags from its goal."""
    answers: list[list[list[list[float]]]]
    """By actuator, sensor channel and bin: the mean change from before the nudge."""
