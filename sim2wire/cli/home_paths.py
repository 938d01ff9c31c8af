"""`~` in a command's arguments. A shell leaves it alone in `--out=~/x`, and inside quotes."""

import os
import re
from typing import Any

from typer.core import TyperGroup

from sim2wire.cli.output import reporting
from sim2wire.spec.errors import InputError

# A path may follow `--option=` or `-o`, and a device's `NAME=` may stand before it.
_HOME_PATH = re.compile(r"((?:--[\w-]+=|-[a-z])?(?:\w+=)?)(~.*)", re.DOTALL)


class HomeExpandingGroup(TyperGroup):
    """It works on the words as typed, so that every command has it, and `./~` stays a folder."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with reporting("--json" in args):
            args = [_expand_home(word) for word in args]
        return super().parse_args(ctx, args)


def _expand_home(word: str) -> str:
    if not (match := _HOME_PATH.fullmatch(word)):
        return word
    path = os.path.expanduser(match[2])  # noqa: PTH111  # Path would tidy what may be no path.
    if path.partition("/")[0] == "~":
        raise InputError(f"This user has no home folder, so write out the path {path} in full.")
    return match[1] + path
