"""Names from a model, made fit for robot.toml, and kept as text where they are quoted."""

import json
import re
import unicodedata
from collections.abc import Collection

import mujoco

from sim2wire.spec.names import LONGEST_NAME

RESERVED = ("dt", "imu", "target", "speed", "turn", "phase")
_ROOM_FOR_A_NUMBER = 4


def unique(stem: str, taken: Collection[str]) -> str:
    name, number = stem, 1
    while name in taken:
        number += 1
        name = f"{stem[: LONGEST_NAME - _ROOM_FOR_A_NUMBER]}_{number}"
    return name


def plain(text: str, fallback: str) -> str:
    letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    name = re.sub(r"[^A-Za-z0-9]+", "_", letters).strip("_") or fallback
    return (f"{fallback}_{name}" if name[0].isdigit() else name)[:LONGEST_NAME]


def quoted(text: str) -> str:
    """As a TOML string, on one line."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def name_the_unnamed(spec: mujoco.MjSpec) -> None:
    for kind, parts in (("body", spec.bodies), ("joint", spec.joints), ("site", spec.sites)):
        taken = {each.name for each in parts}
        for part in (each for each in parts if not each.name):
            part.name = unique(f"{part.parent.name}_joint" if kind == "joint" else kind, taken)
            taken.add(part.name)
