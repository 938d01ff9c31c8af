"""The record of trusted tasks: those that this user has named on a command line or in code.

A policy, a log or a training run may load a task's code only if the task is trusted. A task is
identified by the location of its code, so a folder or module with the same name elsewhere is not
trusted. Each task has its own file in the user's state folder, so that processes need no lock.
"""

import hashlib
import importlib.util
import os
import sys
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path

from sim2wire._util.user_folders import state_folder

_trusted_in_this_process: set[str] = set()


def trust(location: str) -> None:
    """Record that the code at `location` is trusted.

    If the state folder can't be written, the trust lasts only as long as this process.
    """
    _trusted_in_this_process.add(location)
    with suppress(OSError):
        if not (record := _record_of(location)).is_file():
            record.parent.mkdir(parents=True, exist_ok=True)
            record.write_bytes(os.fsencode(location) + b"\n")


def is_trusted(location: str) -> bool:
    with suppress(OSError):
        if _record_of(location).is_file():
            return True
    return location in _trusted_in_this_process


def folder_location(folder: Path) -> str:
    return str(folder.resolve())


def module_location(module: str) -> str | None:
    """Return where `module` would be imported from, or None, without importing it."""
    package = module.partition(".")[0]
    if not package.isidentifier():
        return None
    searched = [*sys.path, str(Path.cwd())]  # The same path that `make_gym_env` searches.
    if loaded := sys.modules.get(package):
        places = getattr(loaded, "__path__", None) or [getattr(loaded, "__file__", None)]
    elif spec := PathFinder.find_spec(package, searched) or importlib.util.find_spec(package):
        places = spec.submodule_search_locations or [spec.origin]
    else:
        return None
    paths = sorted({os.path.realpath(place) for place in places if place})
    return f"{module} in {os.pathsep.join(paths) or 'no file'}"


def _record_of(location: str) -> Path:
    return state_folder() / "tasks" / hashlib.sha256(os.fsencode(location)).hexdigest()[:32]
