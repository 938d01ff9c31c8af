"""Validate what users write with pydantic, and turn its findings into one sentence."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

import pydantic
from pydantic import BaseModel, ConfigDict, Field, model_validator

from sim2wire.spec.errors import InputError, suggest

Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, le=1)]


class Record(BaseModel):
    """Frozen, validated data in which an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_slips(cls, data: Any) -> Any:
        for key, value in data.items() if isinstance(data, Mapping) else ():
            if key not in cls.model_fields:
                raise ValueError(f"'{key}' is not a known key; {suggest(key, cls.model_fields)}")
            # pydantic would read `true` as the number 1.
            if isinstance(value, bool) and cls.model_fields[key].annotation is not bool:
                raise ValueError(f"{key} can't be {str(value).lower()}.")
        return data


T = TypeVar("T")


def validate(kind: type[T], data: object, source: str) -> T:
    """Build a `kind` from `data`, or raise an InputError that names `source` and the key."""
    try:
        return pydantic.TypeAdapter(kind).validate_python(data)
    except pydantic.ValidationError as errors:
        error = errors.errors()[0]
    key = ".".join(str(part) for part in error["loc"] if part != "[key]")
    if error["type"] == "missing":
        raise InputError(f"{source}: {key} is missing; add it.")
    if error["type"] == "value_error":
        problem = str(error["ctx"]["error"])
    else:
        problem = f"{error['msg'][0].lower()}{error['msg'][1:]}, but it is {error['input']!r:.60}."
    raise InputError(f"{source}: {key}: {problem}" if key else f"{source}: {problem}")


def check_format(data: object, supported: int, source: str) -> None:
    """Refuse a newer format by its number, before its new keys can be mistaken for typos."""
    version = data.get("format") if isinstance(data, Mapping) else None
    if isinstance(version, int) and version > supported:
        raise InputError(
            f"{source} has format {version}, and this sim2wire reads up to format {supported}; "
            "upgrade sim2wire."
        )


def check_seed(seed: int) -> int:
    if not 0 <= seed < 2**32:
        raise InputError(f"A seed is a whole number from 0 to {2**32 - 1}, not {seed}.")
    return seed
