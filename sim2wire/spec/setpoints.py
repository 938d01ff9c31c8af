"""Setpoints: what a policy is asked to do, which may change while it runs."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Discriminator, Field, Tag, model_validator

from sim2wire.spec.channels import Range
from sim2wire.spec.errors import InputError, suggest
from sim2wire.spec.names import Name
from sim2wire.spec.validation import Record

MAX_SETPOINTS = 32

_Axes = Annotated[dict[Name, Range], Field(min_length=1, max_length=128)]
_Ranges = Annotated[
    Annotated[Range, Tag("[one]")] | Annotated[_Axes, Tag("[each]")],
    Discriminator(lambda given: "[each]" if isinstance(given, Mapping) else "[one]"),
]


class Setpoint(Record):
    kind: Literal["position", "speed"]
    """When its source goes quiet, a position holds and a speed goes to 0."""
    unit: Annotated[str, Field(max_length=15)]
    range: _Ranges
    """For a point or another vector, a range for each axis."""
    quiet_s: Annotated[float, Field(gt=0, le=60)] = 0.5

    @model_validator(mode="after")
    def _check_speed_includes_zero(self) -> "Setpoint":
        if self.kind == "speed" and not all(a <= 0 <= b for a, b in self.columns("").values()):
            raise ValueError("a speed's range must hold 0, to which it falls when left alone.")
        return self

    def columns(self, name: str) -> dict[str, tuple[float, float]]:
        """The policy's inputs for it, and their ranges."""
        if isinstance(self.range, dict):
            return {f"{name}.{axis}": bounds for axis, bounds in self.range.items()}
        return {name: self.range}


def checked_values(setpoints: Mapping[str, Setpoint], given: Mapping[str, Any]) -> dict[str, float]:
    """By column. A value is a number, a sequence of them, or text such as `0.2,0,0.1`."""
    if not isinstance(given, Mapping):
        raise InputError(f"Give setpoints as a dict by their names, not as {given!r:.60}.")
    values = {}
    for name, value in given.items():
        if name not in setpoints:
            raise InputError(f"There is no setpoint '{name}'; {suggest(str(name), setpoints)}")
        columns, unit = setpoints[name].columns(name), setpoints[name].unit
        numbers = _parse_numbers(value)
        if len(numbers) != len(columns):
            wanted = f"numbers for {','.join(columns)}" if len(columns) > 1 else "one number"
            raise InputError(f"The setpoint {name} takes {wanted}, not {value!r:.60}.")
        for (column, (low, high)), number in zip(columns.items(), numbers, strict=True):
            if not low <= number <= high:  # Written so that NaN fails.
                span = f"{low:g} to {high:g} {unit}".rstrip()
                raise InputError(f"The setpoint {column} must be from {span}, not {number:g}.")
            values[column] = number
    return values


def _parse_numbers(value: Any) -> list[float]:
    try:
        parts = value.split(",") if isinstance(value, str) else np.ravel(value).tolist()
        return [float(each) for each in parts if not isinstance(each, bool)]
    except (TypeError, ValueError, OverflowError):
        return []
