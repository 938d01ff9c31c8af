"""The errors that sim2wire expects. Each message gives the cause and, if possible, the fix."""

import difflib
import importlib.util
from collections.abc import Iterable
from typing import Literal


class Sim2WireError(Exception):
    """The base class of expected errors. A command prints the message without a traceback."""

    exit_status = 1


class InputError(Sim2WireError):
    """The user's input is wrong: a name, a setting, a file, a port or a combination of them."""

    exit_status = 2


class TrainingError(Sim2WireError):
    """Training or simulation could not continue."""


class ExportError(Sim2WireError):
    """The exported graph doesn't compute the same results as the trained controller."""


FaultCause = Literal[
    "clock",
    "command",
    "device",
    "displaced",
    "emergency-stop",
    "fallen",
    "frozen",
    "heat",
    "jump",
    "link",
    "missed",
    "not-checked",
    "not-still",
    "preflight",
    "reset",
    "sensor",
    "servo",
    "setpoint",
    "slew",
    "slow-link",
    "stale",
    "stall",
    "voltage",
    "watchdog",
]
"""What `run` reports as `stopped_by` after a fault. docs/reference/stop-causes.md explains each."""

LINK_ADVICE = "Run `sim2wire doctor` to measure the link and this computer."


class Fault(Sim2WireError):
    """A problem that stops a robot, or prevents it from being armed.

    `problem` says what went wrong, and `cure` says what to do. Both are whole sentences. `channel`
    is the sensor at fault, if there is one.
    """

    def __init__(
        self, cause: FaultCause, problem: str, cure: str, *, channel: str | None = None
    ) -> None:
        super().__init__(f"{problem} {cure}")
        self.cause = cause
        self.problem = problem
        self.cure = cure
        self.channel = channel


def suggest(wrong: str, choices: Iterable[str]) -> str:
    """Return the end of a message about a wrong name: the closest choice, or all the choices."""
    names = sorted(choices)
    if nearest := difflib.get_close_matches(wrong, names, n=1):
        return f"did you mean '{nearest[0]}'?"
    return f"choose from {', '.join(names)}." if names else "there are none."


def one_line(error: BaseException) -> str:
    """Return another library's error as one line with no full stop, to quote in a message."""
    return " ".join(str(error).split()).rstrip(".") or type(error).__name__


def require_extra(extra: str, *modules: str) -> None:
    """Raise InputError, with the command that installs `extra`, if any of `modules` is missing."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise InputError(
                f"This needs {module}, which is not installed. On Python 3.11 or later, add it "
                f'with: pip install "sim2wire[{extra}]"'
            )
