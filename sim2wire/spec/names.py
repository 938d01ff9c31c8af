"""The names that robot.toml may give, which must be plain in Python, C and a command line."""

from typing import Annotated

from pydantic import AfterValidator

ELAPSED = "dt"
"""The name of the policy's input for the seconds since the last reading."""
LONGEST_NAME = 31


def _check_name(name: str) -> str:
    if not (name.isascii() and name.isidentifier() and len(name) <= LONGEST_NAME):
        raise ValueError(
            f"a name is up to {LONGEST_NAME} ASCII letters, digits and _, and starts with no digit."
        )
    if name == ELAPSED:
        raise ValueError(f"'{ELAPSED}' is the time between readings; choose another name.")
    return name


Name = Annotated[str, AfterValidator(_check_name)]
