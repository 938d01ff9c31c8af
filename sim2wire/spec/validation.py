"""Validate user input with pydantic, and turn the first error into a one-line message."""

import re
from collections.abc import Collection, Mapping
from typing import Annotated, Any, TypeVar

import pydantic
from pydantic import BaseModel, ConfigDict, Field, PlainValidator, model_validator

from sim2wire._util.registry import Registry
from sim2wire.spec.errors import InputError, suggest

Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, le=1)]


class Record(BaseModel):
    """Frozen, validated data in which an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys_and_booleans(cls, data: Any) -> Any:
        for key, value in data.items() if isinstance(data, Mapping) else ():
            if key not in cls.model_fields:
                raise ValueError(f"'{key}' is not a known key; {suggest(key, cls.model_fields)}")
            # Without this check, pydantic would read `true` as the number 1.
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
    key, context = _key(data, error["loc"], error["type"] == "missing"), error.get("ctx", {})
    match error["type"]:
        case "missing":
            raise InputError(f"{source}: {key} is missing. Add it.")
        case "value_error":
            problem = str(context["error"])
        case "literal_error" if "'" in context["expected"]:
            problem = _not_a_choice(str(error["input"]), context["expected"])
        case _:
            message = f"{error['msg'][0].lower()}{error['msg'][1:]}"
            problem = f"{message}, but it is {error['input']!r:.60}."
    raise InputError(f"{source}: {key}: {problem}" if key else f"{source}: {problem}")


def chosen_by(key: str, registry: Registry[Any], excluded: Collection[str] = ()) -> PlainValidator:
    """A pydantic validator for a table whose `key` names its class in `registry`."""

    def build(data: object) -> object:
        if isinstance(data, registry.base):
            return data
        if not isinstance(data, Mapping):
            raise ValueError(f"it must be a table with a {key}, but it is {data!r:.60}.")
        if key not in data:
            raise _error_at(key, {"type": "missing", "input": data})
        try:
            member = registry.load(str(data[key]), excluded=excluded)
        except InputError as error:
            details = {"type": "value_error", "input": data[key], "ctx": {"error": error}}
            raise _error_at(key, details) from error
        return member.model_validate(data)

    return PlainValidator(build)


def _error_at(key: str, details: Any) -> pydantic.ValidationError:
    """An error that pydantic reports at `key`, inside the table that is being validated."""
    return pydantic.ValidationError.from_exception_data(key, [details | {"loc": (key,)}])


def _key(data: Any, location: tuple[int | str, ...], missing: bool) -> str:
    """Return the dotted key as the user wrote it, without pydantic's names for union branches."""
    parts = []
    for depth, part in enumerate(location, 1):
        if isinstance(data, Mapping) and part in data:
            data = data[part]
        elif not (isinstance(part, int) or (missing and depth == len(location))):
            continue
        parts.append(str(part))
    return ".".join(parts)


def _not_a_choice(given: str, expected: str) -> str:
    choices = re.findall("'(.*?)'", expected)
    return f"it can't be {given!r:.60}; {suggest(given.lower(), choices)}"


def check_format(data: object, supported: int, source: str) -> None:
    """Refuse a file in a newer format, before its new keys can be reported as typing mistakes."""
    version = data.get("format") if isinstance(data, Mapping) else None
    if isinstance(version, int) and version > supported:
        raise InputError(
            f"{source} has format {version}, but this version of sim2wire reads only up to format "
            f"{supported}. Upgrade sim2wire."
        )


def check_seed(seed: int) -> int:
    if not 0 <= seed < 2**32:
        raise InputError(f"A seed must be a whole number from 0 to {2**32 - 1}, not {seed}.")
    return seed
