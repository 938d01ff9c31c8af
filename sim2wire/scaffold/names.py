"""Turn the names in a model into valid names for robot.toml."""

import json
import re
import unicodedata
from collections.abc import Collection

import mujoco

from sim2wire.spec.names import MAX_NAME_LENGTH

RESERVED = ("dt", "imu", "target", "speed", "turn", "phase")
"""Names that a joint's channel can't have, because a new robot may use them for other things."""
_SUFFIX_LENGTH = 4  # Room for a suffix such as _123.


def unique_name(stem: str, taken: Collection[str]) -> str:
    """Return `stem`, with a number added if that name is already taken."""
    name = stem
    number = 1
    while name in taken:
        number += 1
        name = f"{stem[: MAX_NAME_LENGTH - _SUFFIX_LENGTH]}_{number}"
    return name


def sanitise_name(text: str, fallback: str) -> str:
    """Reduce `text` to ASCII letters, digits and underscores.

    `fallback` is the name if nothing is left, and a prefix if the name starts with a digit.
    """
    letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    name = re.sub(r"[^A-Za-z0-9]+", "_", letters).strip("_") or fallback
    return (f"{fallback}_{name}" if name[0].isdigit() else name)[:MAX_NAME_LENGTH]


def quoted(text: str) -> str:
    """Return `text` as a TOML string on one line."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def name_unnamed_parts(spec: mujoco.MjSpec) -> None:
    """Give a name to each body, joint and site that has none."""
    for kind, parts in (("body", spec.bodies), ("joint", spec.joints), ("site", spec.sites)):
        taken = {each.name for each in parts}
        for part in (each for each in parts if not each.name):
            part.name = unique_name(f"{part.parent.name}_joint" if kind == "joint" else kind, taken)
            taken.add(part.name)
