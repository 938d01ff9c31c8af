"""Format tables, numbers and paths for the terminal."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path


def format_table(rows: Sequence[Mapping[str, str]]) -> str:
    """Lay out rows in aligned columns, with the first row's keys as the headings."""
    lines = [list(rows[0]), *(list(row.values()) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def format_range(bounds: tuple[float, float], unit: str = "") -> str:
    return f"{bounds[0]:g} to {bounds[1]:g} {unit}".rstrip()


def format_count(count: int, noun: str) -> str:
    """Return a count with its noun, as in "1 episode" or "20 episodes"."""
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def format_folder_argument(folder: Path) -> str:
    """Write a robot's folder as the TASK argument of a command that the user can paste.

    A bare name gets `./` in front, so that it can't be mistaken for a bundled robot's name.
    """
    return shlex.quote(f"./{folder}" if len(folder.parts) == 1 else str(folder))
