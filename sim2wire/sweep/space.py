"""A sweep's search space: the range or the choices of each setting that it varies."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from sim2wire._util.key_value import parse_value
from sim2wire._util.number_parsing import parse_count
from sim2wire.spec.errors import InputError
from sim2wire.spec.validation import Record

MAX_CHOICES = 100
_MIN_LOG_RATIO = 10  # A span with at least this ratio of high to low is searched on a log scale.


class Span(Record):
    """A range of numbers, including both ends. If both are ints, it holds only whole numbers."""

    low: int | float
    high: int | float

    @property
    def is_whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    @property
    def is_logarithmic(self) -> bool:
        return self.low > 0 and round(self.high / self.low, 9) >= _MIN_LOG_RATIO


Dimension = Span | list[Any]
"""The values that one setting may take: a span, or a list of choices."""


def parse_space(given: Mapping[str, Any]) -> dict[str, Dimension]:
    """Parse the values of each setting: `LOW..HIGH`, choices as `A/B/C`, or a list of choices."""
    return {key: _dimension(key, value) for key, value in given.items()}


def _dimension(key: str, value: Any) -> Dimension:
    if isinstance(value, str) and ".." in value:
        ends = [_parse_bound(each) for each in re.split(r"\.\.(?!\.)", value)]
        numbers = [x for x in ends if type(x) in (int, float) and math.isfinite(x)]
        if len(ends) != 2 or numbers != ends or not ends[0] < ends[1]:
            raise InputError(
                f"--vary {key}: write a range as LOW..HIGH, such as 0.001..0.01, not {value}."
            )
        return Span(low=ends[0], high=ends[1])
    choices = [*map(parse_value, value.split("/"))] if isinstance(value, str) else value
    if not (isinstance(choices, Sequence) and 2 <= len(choices) <= MAX_CHOICES):
        raise InputError(
            f"--vary {key}: give LOW..HIGH, or 2 to {MAX_CHOICES} choices as A/B/C. For a single "
            "value, use --set."
        )
    return list(choices)


def _parse_bound(text: str) -> Any:
    value = parse_value(text)
    # A comma is more likely a decimal comma, as in 0,001..0,100, than a thousands separator.
    if isinstance(value, str) and "," not in value:
        with suppress(InputError):
            return parse_count(value)
    return value


def as_whole_numbers(dimension: Dimension) -> Span | None:
    """Convert a span such as 1e2..1e3 to whole numbers. Return None if its ends are not whole."""
    if isinstance(dimension, Span) and dimension.low % 1 == 0 and dimension.high % 1 == 0:
        return Span(low=int(dimension.low), high=int(dimension.high))
    return None


def values_to_check(dimension: Dimension) -> list[Any]:
    """Return a few values to validate. If they are valid, every value of the dimension is."""
    if not isinstance(dimension, Span):
        return dimension
    if dimension.is_whole:
        return [dimension.low, dimension.high]
    # A value that isn't round catches a setting that takes only whole numbers.
    between = dimension.low + (dimension.high - dimension.low) / math.pi
    return [dimension.low, dimension.high, between]


def every_point(space: Mapping[str, Dimension], max_points: int) -> list[dict[str, int]] | None:
    """Return every point of the space, or None if it has more than `max_points`."""
    axes = []
    for each in space.values():
        if not isinstance(each, Span):
            axes.append(range(len(each)))
        elif each.is_whole and each.high - each.low < max_points:
            axes.append(range(int(each.low), int(each.high) + 1))
        else:
            return None
    if math.prod(map(len, axes)) > max_points:
        return None
    return [dict(zip(space, point, strict=True)) for point in itertools.product(*axes)]


def settings_at(space: Mapping[str, Dimension], point: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings at a point of the search, which stores each choice as its index."""
    return {
        key: point[key] if isinstance(each, Span) else each[point[key]]
        for key, each in space.items()
    }
