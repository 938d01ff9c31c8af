"""Expand `~` in a command's arguments. A shell doesn't do so in `--out=~/x` or inside quotes."""

import os
import re

from sim2wire.spec.errors import InputError

# The path may be preceded by `--option=` or `-o`, and then by a device's `NAME=`.
_HOME_PATH = re.compile(r"((?:--[\w-]+=|-[a-z])?(?:\w+=)?)(~.*)", re.DOTALL)


def expand_home(word: str) -> str:
    """Return a command-line word with the `~` at the start of its path, if any, expanded."""
    if not (match := _HOME_PATH.fullmatch(word)):
        return word
    # The word may not be a path at all, so don't let Path normalise it.
    path = os.path.expanduser(match[2])  # noqa: PTH111
    if path.partition("/")[0] == "~":
        raise InputError(f"Can't expand {path}: this user has no home folder. Give the full path.")
    return match[1] + path
