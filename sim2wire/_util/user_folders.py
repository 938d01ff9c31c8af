"""The folders in which sim2wire keeps a user's files from one command to the next."""

import errno
import os
from pathlib import Path


def config_folder() -> Path:
    """Return the folder for a user's own settings, such as calibrations.

    Raise OSError if the user has no home folder and XDG_CONFIG_HOME is not set.
    """
    return _folder("XDG_CONFIG_HOME", ".config")


def state_folder() -> Path:
    """Return the folder for files that runs produce, such as logs.

    Raise OSError if the user has no home folder and XDG_STATE_HOME is not set.
    """
    return _folder("XDG_STATE_HOME", ".local/state")


def _folder(variable: str, under_home: str) -> Path:
    if base := os.environ.get(variable):
        return Path(base) / "sim2wire"
    try:
        return Path.home() / under_home / "sim2wire"
    except RuntimeError:
        reason = f"this user has no home folder, and {variable} is not set"
        raise OSError(errno.ENOENT, reason, f"~/{under_home}/sim2wire") from None
