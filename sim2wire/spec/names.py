"""The rules for names in robot.toml, which must be valid in Python, in C and on a command line."""

from typing import Annotated

from pydantic import AfterValidator

ELAPSED = "dt"
"""The name of the policy's input for the seconds since the last reading."""
MAX_NAME_LENGTH = 31


def _check_name(name: str) -> str:
    if not (name.isascii() and name.isidentifier() and len(name) <= MAX_NAME_LENGTH):
        raise ValueError(
            f"this name is not allowed. Use up to {MAX_NAME_LENGTH} ASCII letters, digits and "
            "underscores, and don't start with a digit."
        )
    if name == ELAPSED:
        raise ValueError(
            f"the name '{ELAPSED}' is reserved for the time between readings. Choose another name."
        )
    return name


Name = Annotated[str, AfterValidator(_check_name)]
