"""Setpoints: the inputs that tell a policy what to do, and that can change while it runs."""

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
    """One setpoint's table in robot.toml."""

    kind: Literal["position", "speed"]
    """When new values stop arriving, a position keeps its last value and a speed goes to 0."""
    unit: Annotated[str, Field(max_length=15)]
    range: _Ranges
    """One range, or a range for each axis of a vector."""
    quiet_s: Annotated[float, Field(gt=0, le=60)] = 0.5
    """How long a speed keeps its value if no new value arrives."""

    @model_validator(mode="after")
    def _check_speed_includes_zero(self) -> "Setpoint":
        if self.kind == "speed" and not all(a <= 0 <= b for a, b in self.columns("").values()):
            raise ValueError(
                "a speed's range must include 0, because the speed goes to 0 when new values "
                "stop arriving."
            )
        return self

    def columns(self, name: str) -> dict[str, tuple[float, float]]:
        """Return the name and range of each policy input for the setpoint called `name`."""
        if isinstance(self.range, dict):
            return {f"{name}.{axis}": bounds for axis, bounds in self.range.items()}
        return {name: self.range}


def parse_setpoint_values(
    setpoints: Mapping[str, Setpoint], given: Mapping[str, Any]
) -> dict[str, float]:
    """Check the `given` setpoint values, and return a number for each policy input that they set.

    Each value is a number, a sequence of numbers, or text such as `0.2,0,0.1`.
    """
    if not isinstance(given, Mapping):
        raise InputError(f"Setpoints must be a dict from names to values, not {given!r:.60}.")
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
    """Return the numbers in `value`, or an empty list if it can't be parsed."""
    try:
        parts = value.split(",") if isinstance(value, str) else np.ravel(value).tolist()
        return [float(each) for each in parts if not isinstance(each, bool)]
    except (TypeError, ValueError, OverflowError):
        return []
