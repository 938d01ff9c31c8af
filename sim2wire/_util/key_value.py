"""Parse KEY=VALUE pairs from the command line."""

import json
from collections.abc import Iterable
from typing import Any

from sim2wire.spec.errors import InputError


def parse_pairs(option: str, texts: Iterable[str] | None) -> dict[str, Any]:
    """Parse the values of a repeated option. `option` is its name, for use in error messages.

    A hyphen in a key becomes an underscore.
    """
    pairs: dict[str, Any] = {}
    for text in texts or []:
        key, equals, value = (part.strip() for part in text.partition("="))
        if not (key and equals):
            raise InputError(f"{option} takes KEY=VALUE, not '{text}'.")
        if (key := key.replace("-", "_")) in pairs:
            raise InputError(f"{option} sets {key} twice. Give it only once.")
        pairs[key] = parse_value(value)
    return pairs


def parse_value(text: str) -> Any:
    """Parse a value as JSON, or return it as a string if it is not valid JSON.

    "None" is accepted for `null`, because that is how printed results show it.
    """
    if text.strip() == "None":
        return None
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text.strip()
