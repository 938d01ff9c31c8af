"""Make a robot's folder whole or not at all."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from sim2wire._util.files import check_output_path
from sim2wire.spec.errors import InputError, Sim2WireError, one_line

_PARTIAL = ".sim2wire-partial-"
"""How the name of an unfinished copy starts. Only a kill leaves one behind."""


def check_is_free(folder: Path) -> None:
    if not folder.exists():
        return
    if not folder.is_dir() or any(not x.name.startswith(_PARTIAL) for x in folder.iterdir()):
        raise InputError(f"{folder} is in use; name a new or empty folder.")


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
    """Copy it all to the folder's disk first. The renames that follow need no more space."""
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
            check_is_free(folder)  # Trying the robot out took a while.
            for made in list(Path(partial).iterdir()):
                undo.callback(_remove, made.rename(folder / made.name))
        undo.pop_all()
    for left_by_a_kill in folder.glob(f"{_PARTIAL}*"):
        _remove(left_by_a_kill)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
