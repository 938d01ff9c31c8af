"""KEY=VALUE, as typed on a command line."""

import json
from collections.abc import Iterable
from typing import Any

from sim2wire.spec.errors import InputError


def parse_pairs(option: str, texts: Iterable[str] | None) -> dict[str, Any]:
    pairs: dict[str, Any] = {}
    for text in texts or []:
        key, equals, value = (part.strip() for part in text.partition("="))
        if not (key and equals):
            raise InputError(f"{option} takes KEY=VALUE, not '{text}'.")
        if (key := key.replace("-", "_")) in pairs:
            raise InputError(f"{option} has {key} twice; give it once.")
        pairs[key] = parse_value(value)
    return pairs


def parse_value(text: str) -> Any:
    """JSON if it can be, and otherwise text. Results show `null` as None, so that is taken too."""
    if text.strip() == "None":
        return None
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text.strip()
