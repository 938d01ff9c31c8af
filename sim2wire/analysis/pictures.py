"""Write a figure as a .png or an .svg."""

from pathlib import Path
from typing import TYPE_CHECKING

from sim2wire._util.files import atomic_replacement, check_output_path
from sim2wire.spec.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def check_picture_path(path: Path) -> Path:
    """Return `path`, or raise InputError if a picture can't be written there."""
    if path.suffix.lower() not in (".png", ".svg"):
        raise InputError(f"Can't write a picture called {path.name}. End its name in .png or .svg.")
    check_output_path(path)
    return path


def save_picture(figure: "Figure", path: Path) -> None:
    """Write the figure atomically. A different picture already at `path` is kept as a backup."""
    with atomic_replacement(path, keep_previous=True) as scratch:
        render_picture(figure, scratch)


def render_picture(figure: "Figure", scratch: Path) -> None:
    """Write the figure reproducibly: the same figure always gives the same bytes.

    Repeating a command then makes no needless backup.
    """
    import matplotlib

    with matplotlib.rc_context({"svg.hashsalt": "sim2wire"}):
        figure.savefig(scratch, dpi=100, metadata={"Date": None})
