"""Read files with clear errors, and write them so that a crash never leaves a partial file."""

import filecmp
import itertools
import json
import logging
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import tomli

from sim2wire.spec.errors import InputError, one_line

_log = logging.getLogger(__name__)


def read_bytes(path: Path, limit_bytes: int) -> bytes:
    """Return a file's contents. Raise InputError if it is unreadable or over `limit_bytes`."""
    try:
        with path.open("rb") as file:
            content = file.read(min(os.fstat(file.fileno()).st_size, limit_bytes) + 1)
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror or one_line(error)}.") from error
    if len(content) > limit_bytes:
        raise InputError(
            f"{path} is over the limit of {limit_bytes:,} bytes for this kind of file."
        )
    return content


def read_json(path: Path, limit_bytes: int = 1024**2) -> object:
    try:
        return json.loads(read_bytes(path, limit_bytes))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {one_line(error)}.") from error


def read_toml(path: Path, limit_bytes: int = 256 * 1024) -> object:
    try:
        return tomli.loads(read_bytes(path, limit_bytes).decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (tomli.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {one_line(error)}.") from error


@contextmanager
def atomic_replacement(
    path: Path, *, keep_previous: bool = False, shared: bool = False
) -> Iterator[Path]:
    """Yield a scratch path to write to, which replaces `path` once it is complete and on disk.

    Pass `keep_previous` for any file that a user named or may have edited. The old contents are
    then kept by `keep_previous_version`, and a symbolic link has its target replaced.

    Pass `shared` for one of sim2wire's own files that two processes may write at once.
    """
    if keep_previous and path.is_symlink():
        path = Path(os.path.realpath(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    # Two processes may write a user's file or a shared file at once, so each needs its own scratch
    # name. Other files have one writer, and a fixed name reuses any file left by a killed process.
    writer = f"-{os.getpid()}" if keep_previous or shared else ""
    scratch = path.with_name(f".{path.stem}.partial{writer}{path.suffix}")
    try:
        scratch.touch()
        mode = scratch.stat().st_mode
        yield scratch
        scratch.chmod(mode)  # Some libraries write files that only their owner can read.
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        if keep_previous and path.is_file() and not filecmp.cmp(path, scratch, shallow=False):
            keep_previous_version(path)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_atomically(
    path: Path, content: bytes, *, keep_previous: bool = False, shared: bool = False
) -> None:
    """Write `content` to `path` through `atomic_replacement`, which explains the options."""
    with atomic_replacement(path, keep_previous=keep_previous, shared=shared) as scratch:
        scratch.write_bytes(content)


def keep_previous_version(path: Path) -> Path:
    """Copy NAME.EXT to NAME.previous.EXT, log a warning that says so, and return the copy's path.

    No version is ever lost: an earlier NAME.previous.EXT becomes NAME.previous-1.EXT, or -2 if that
    is taken, and so on.
    """
    previous = path.with_name(f"{path.stem}.previous{path.suffix}")
    with atomic_replacement(previous) as scratch:
        shutil.copyfile(path, scratch)
        if previous.exists():
            numbered = (previous.with_stem(f"{previous.stem}-{n}") for n in itertools.count(1))
            previous.rename(next(each for each in numbered if not each.exists()))
    _log.warning("The earlier %s is kept as %s.", path.name, previous)
    return previous


def check_output_path(path: Path) -> None:
    """Raise InputError if a file can't be written at `path`.

    Call this before long work, so that the user finds out early. It creates no file or folder.
    """
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the path of a file to write.")
    check_home_is_expanded(path)
    existing = next(each for each in path.absolute().parents if os.path.lexists(each))
    if not existing.is_dir():
        raise InputError(f"Can't make the folder {path.parent}: {existing} is not a folder.")
    if not os.access(existing, os.W_OK):
        raise InputError(f"You have no permission to write in {existing}. Choose another folder.")


def check_home_is_expanded(path: Path) -> None:
    """Raise InputError if `path` starts with a literal `~`.

    Python would create a folder called ~, and a careless `rm -r ~` then deletes the home folder.
    """
    if path.parts[:1] == ("~",):
        raise InputError(
            f"{path} would make a folder called ~. For the home folder, write its path in full, "
            "or pass Path(...).expanduser() in Python."
        )


def copy_together(files: Sequence[Path], destination: Path) -> Path:
    """Copy files into `destination`, keeping their positions relative to each other.

    Return the folder that has the copy of the first file.
    """
    # Meshes may be outside a robot's folder, so start from the common parent of all the files.
    files = [Path(os.path.abspath(file)) for file in files]  # noqa: PTH100
    root = os.path.commonpath([file.parent for file in files])
    for file in files:
        copy = destination / file.relative_to(root)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    return destination / files[0].parent.relative_to(root)
