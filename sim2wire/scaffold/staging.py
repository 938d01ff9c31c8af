"""Create a robot's folder either completely or not at all."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from sim2wire._util.files import check_output_path
from sim2wire.spec.errors import InputError, Sim2WireError, one_line

_PARTIAL = ".sim2wire-partial-"
"""The prefix of an unfinished copy's name. One is left behind only if the process is killed."""


def check_is_free(folder: Path) -> None:
    """Raise InputError unless `folder` is new or empty. Unfinished copies don't count."""
    if not folder.exists():
        return
    if not folder.is_dir() or any(not x.name.startswith(_PARTIAL) for x in folder.iterdir()):
        raise InputError(f"{folder} is already in use. Name a new or empty folder.")


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder, whose contents go into `folder` if the block succeeds."""
    try:
        with tempfile.TemporaryDirectory() as scratch:
            yield Path(scratch)
            _move_into_place(Path(scratch), folder)
    except OSError as error:
        raise Sim2WireError(f"Can't make {folder}: {one_line(error)}.") from error


def _move_into_place(stage: Path, folder: Path) -> None:
    """Move the contents of `stage` into `folder`, and undo everything if that fails.

    The files are first copied to the folder's disk, and then renamed. Renaming needs no more space,
    so a full disk can't leave half of the files in place.
    """
    with ExitStack() as undo:
        for each in reversed([folder, *folder.parents]):
            if not each.exists():
                undo.callback(_remove_if_empty, each)
        check_output_path(folder / "robot.toml")
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=_PARTIAL, dir=folder) as partial:
            for source in sorted(stage.rglob("*")):
                copy = partial / source.relative_to(stage)
                if source.is_dir():
                    copy.mkdir()
                else:
                    shutil.copyfile(source, copy)
            check_is_free(folder)  # Check again, because checking the robot took a while.
            for made in list(Path(partial).iterdir()):
                undo.callback(_remove, made.rename(folder / made.name))
        undo.pop_all()
    for leftover in folder.glob(f"{_PARTIAL}*"):
        _remove(leftover)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
