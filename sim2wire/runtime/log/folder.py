"""Where logs are stored, and how much space they may take."""

import glob
import logging
import re
import time
from contextlib import suppress
from pathlib import Path

from sim2wire._util.files import check_output_path
from sim2wire._util.user_folders import state_folder
from sim2wire.spec.errors import InputError

_log = logging.getLogger(__name__)
FOLDER_LIMIT_BYTES = 1024**3
# Only logs with names like this are ever deleted, so renaming a log keeps it.
_DEFAULT_NAME = re.compile(r"\d{8}-\d{6}-\d{6}(\.previous|\.part\d+)?\.mcap")


def default_folder() -> Path:
    return state_folder() / "logs"


def check_new_log(path: Path) -> None:
    """Raise InputError unless a new log can be written to `path`."""
    if path.suffix != ".mcap":
        raise InputError(f"Can't write a log called {path.name}. Its name must end in .mcap.")
    for taken in (path, *earlier_parts(path)):
        if taken.exists():
            raise InputError(f"{taken} exists already. Choose another name for the log.")
    check_output_path(path)


def earlier_parts(path: Path) -> list[Path]:
    """The earlier files of a long run's log, in order. `path` itself holds the last part."""
    numbered = path.parent.glob(f"{glob.escape(path.stem)}.part[0-9]*.mcap")
    from_version_1 = path.parent.glob(f"{glob.escape(path.stem)}.previous.mcap")
    return [*sorted(numbered), *from_version_1]


def new_default_log() -> Path:
    """Return a path for a new log in the default folder. Deletes old logs if the folder is full."""
    folder = default_folder()
    folder.mkdir(parents=True, exist_ok=True)
    logs = []
    for path in folder.iterdir():
        if _DEFAULT_NAME.fullmatch(path.name):
            with suppress(FileNotFoundError):  # Another run may be clearing up too.
                logs.append((path.stat(), path))
    kept_bytes, deleted = 0, []
    for status, path in sorted(logs, key=lambda log: -log[0].st_mtime):
        kept_bytes += status.st_size
        if kept_bytes > FOLDER_LIMIT_BYTES:
            path.unlink(missing_ok=True)
            deleted.append(path.name)
    if deleted:
        _log.warning(
            "Deleted the oldest logs (%d of them) to keep %s under %.3g GiB. The newest deleted "
            "log was %s. To keep a log, rename it or move it.",
            len(deleted),
            folder,
            FOLDER_LIMIT_BYTES / 1024**3,
            deleted[0],
        )
    return folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{time.time_ns() // 1000 % 10**6:06}.mcap"
