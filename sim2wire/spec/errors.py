"""Expected errors. Each message is a sentence with the cause and, where there is one, the cure."""

import difflib
import importlib.util
from collections.abc import Iterable
from typing import Literal


class Sim2WireError(Exception):
    """The work failed."""

    exit_status = 1


class InputError(Sim2WireError):
    """What was asked for is wrong: a name, a setting, a file, a port or a pairing of them."""

    exit_status = 2


class TrainingError(Sim2WireError):
    """Training or simulation could not go on."""


class ExportError(Sim2WireError):
    """The exported graph is not the trained controller."""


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

CHECK_THE_LINK = "`sim2wire doctor` measures the link and this computer."


class Fault(Sim2WireError):
    """Something that stops a robot, or keeps it from being armed.

    `problem` and `cure` are whole sentences. `channel` is the sensor at fault, if there is one.
    """

    def __init__(
        self, cause: FaultCause, problem: str, cure: str, *, channel: str | None = None
    ) -> None:
        super().__init__(f"{problem} {cure}")
        self.cause, self.problem, self.cure, self.channel = cause, problem, cure, channel


def suggest(wrong: str, choices: Iterable[str]) -> str:
    """End a sentence about a wrong name with the nearest choice, or else with all of them."""
    names = sorted(choices)
    if nearest := difflib.get_close_matches(wrong, names, n=1):
        return f"did you mean '{nearest[0]}'?"
    return f"choose from {', '.join(names)}." if names else "there are none."


def one_line(error: BaseException) -> str:
    """Another library's error, fit to stand inside one of our sentences."""
    return " ".join(str(error).split()).rstrip(".") or type(error).__name__


def require_extra(extra: str, *modules: str) -> None:
    """Say how to install an optional part if one of its `modules` is missing."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise InputError(
                f"This needs {module}, which this install leaves out; "
                f'on Python 3.11 or later, add it with: pip install "sim2wire[{extra}]"'
            )
