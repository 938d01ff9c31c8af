"""Where logs go, and how much room they may take."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

from sim2wire.spec.errors import InputError
from sim2wire.spec.files import prepare_output

FOLDER_LIMIT_BYTES = 1024**3
_OUR_NAMES = re.compile(r"\d{8}-\d{6}-\d{6}(\.previous)?\.mcap")  # So any renaming keeps a log.


def default_folder() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(state) / "sim2wire" / "logs"


def check_new_log(path: Path) -> None:
    if path.suffix != ".mcap":
        raise InputError(f"Can't write a log called {path.name}; end its name in .mcap.")
    for taken in (path, previous_part(path)):
        if taken.exists():
            raise InputError(f"{taken} exists already; choose another name for the log.")
    prepare_output(path)


def previous_part(path: Path) -> Path:
    return path.with_suffix(".previous.mcap")


def new_default_log() -> Path:
    """Name a new log in the default folder, after deleting the oldest of those that don't fit."""
    folder = default_folder()
    folder.mkdir(parents=True, exist_ok=True)
    logs = []
    for path in folder.iterdir():
        if _OUR_NAMES.fullmatch(path.name):
            with suppress(FileNotFoundError):  # Another run may be clearing up too.
                logs.append((path.stat(), path))
    kept_bytes = 0
    for status, path in sorted(logs, key=lambda log: -log[0].st_mtime):
        kept_bytes += status.st_size
        if kept_bytes > FOLDER_LIMIT_BYTES:
            path.unlink(missing_ok=True)
    return folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{time.time_ns() // 1000 % 10**6:06}.mcap"
