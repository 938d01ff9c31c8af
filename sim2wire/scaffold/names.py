"""Names from a model, made fit for robot.toml, and kept as text where they are quoted."""

import json
import re
import unicodedata
from collections.abc import Collection

import mujoco

from sim2wire.spec.names import LONGEST_NAME

RESERVED = ("dt", "imu", "target", "speed", "turn", "phase")
_SUFFIX_LENGTH = 4


def unique_name(stem: str, taken: Collection[str]) -> str:
    name, number = stem, 1
    while name in taken:
        number += 1
        name = f"{stem[: LONGEST_NAME - _SUFFIX_LENGTH]}_{number}"
    return name


def plain_name(text: str, fallback: str) -> str:
    letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    name = re.sub(r"[^A-Za-z0-9]+", "_", letters).strip("_") or fallback
    return (f"{fallback}_{name}" if name[0].isdigit() else name)[:LONGEST_NAME]


def quoted(text: str) -> str:
    """As a TOML string, on one line."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def name_unnamed_parts(spec: mujoco.MjSpec) -> None:
    for kind, parts in (("body", spec.bodies), ("joint", spec.joints), ("site", spec.sites)):
        taken = {each.name for each in parts}
        for part in (each for each in parts if not each.name):
            part.name = unique_name(f"{part.parent.name}_joint" if kind == "joint" else kind, taken)
            taken.add(part.name)
