"""Setpoints during a run: where they come from, and what happens when no new value arrives."""

import math
import os
import re
import select
import stat
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from sim2wire.runtime.policy import Policy
from sim2wire.spec.errors import Fault, InputError
from sim2wire.spec.robot import Robot
from sim2wire.spec.setpoints import parse_setpoint_values

Values = Mapping[str, Any]
Source = Callable[[float], Values | None]
"""Called at each tick with the seconds since arming. Returns any new values. It must not block."""

_READ_BYTES = 65_536
_MAX_LINE_BYTES = 4096
_MAX_INVALID_PER_TICK = 8  # The rest of a tick's input is ignored after this many invalid values.


class Remote:
    """A source of setpoints that any thread may set. Pass it to `run` as `steer`."""

    def __init__(self, policy: Policy | str | Path) -> None:
        policy = policy if isinstance(policy, Policy) else Policy.load(policy)
        self._setpoints = policy.metadata.robot.setpoints
        self._new: dict[str, Any] = {}

    def set(self, /, **values: Any) -> None:
        """Set setpoints by name. If a value is invalid, this raises InputError and sets none."""
        checked = parse_setpoint_values(self._setpoints, values)
        columns = {name: self._setpoints[name].columns(name) for name in values}
        self._new.update({name: [checked[x] for x in each] for name, each in columns.items()})

    def __call__(self, seconds: float) -> Values:
        # `list` and `pop` are atomic, so the tick needs no lock.
        return {name: self._new.pop(name) for name in list(self._new)}


class SetpointLineReader:
    """Reads `NAME=VALUE` pairs from a pipe or a terminal. A line may have several.

    If a name comes more than once in a tick, its last valid value is used.
    """

    def __init__(self, robot: Robot, descriptor: int, report: Callable[[str], None]) -> None:
        if stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise InputError(
                "Standard input is a file, so --steer would read all its setpoints at once. Pipe "
                "a program's output into sim2wire instead."
            )
        self._setpoints, self._report = robot.setpoints, report
        self._watched, self._rest = [descriptor], b""

    def __call__(self, seconds: float) -> Values | None:
        if not (ready := select.select(self._watched, [], [], 0)[0]):
            return None
        if not (data := os.read(ready[0], _READ_BYTES)):
            self._watched.clear()  # An unfinished line may be half a number, and is dropped.
            return None
        whole, _, rest = (self._rest + data).rpartition(b"\n")
        # Replace an overlong line with invalid text, because a part of it might parse as a number.
        self._rest = rest if len(rest) <= _MAX_LINE_BYTES else b"..."
        if len(whole) > _MAX_LINE_BYTES:  # Too much input must not make the tick late.
            whole = whole[-_MAX_LINE_BYTES:].partition(b"\n")[2]
        text = " ".join(whole.decode(errors="replace").replace("\n", " ; ").split())
        latest, wrong = dict[str, str](), 0
        for word in reversed(re.sub(r" ?([=,]) ?", r"\1", text).replace(";", " ").split()):
            name, _, value = word.partition("=")
            if name not in latest and wrong < _MAX_INVALID_PER_TICK:
                if self._is_valid(name, value):
                    latest[name] = value
                else:
                    wrong += 1
        return latest

    @property
    def ended(self) -> bool:
        return not self._watched

    def _is_valid(self, name: str, value: str) -> bool:
        """Report an invalid value instead of raising: a typo must not stop a balancing robot."""
        try:
            parse_setpoint_values(self._setpoints, {name: value})
        except InputError as error:
            self._report(f"Ignored: {ascii(str(error))[1:-1]:.200}")
            return False
        return True


class SetpointTracker:
    """Holds the current setpoints. Without a source, the initial values apply for the whole run.

    With a source, a speed falls to 0 if no new value arrives for its `quiet_s`.
    """

    def __init__(self, robot: Robot, first: Values, source: Source | None) -> None:
        self._setpoints, self._source = robot.setpoints, source
        self._speeds = {
            column: each.quiet_s
            for name, each in robot.setpoints.items()
            for column in each.columns(name)
            if each.kind == "speed"
        }
        # A position has no default, because the robot would move to it without being asked.
        self._values = dict.fromkeys(robot.setpoint_ranges, math.nan)
        self._values |= dict.fromkeys(self._speeds, 0.0) | parse_setpoint_values(
            robot.setpoints, first
        )
        self._first_speeds = {column: self._values[column] for column in self._speeds}
        self._received_s = dict.fromkeys(self._speeds, 0.0)
        if source and not robot.setpoints:
            raise InputError(f"{robot.name} has no setpoints, so it can't be steered.")
        if not source and (name := self.missing_position()):
            axes = ",".join(
                x.rpartition(".")[2].upper() for x in robot.setpoints[name].columns(name)
            )
            raise InputError(
                f"The policy needs a value for its setpoint {name}. Give --setpoint "
                f"{name}={axes}, or --steer."
            )

    def missing_position(self) -> str | None:
        """The name of a position setpoint that has no value yet, or None."""
        unknown = (column for column, value in self._values.items() if math.isnan(value))
        return next((column.partition(".")[0] for column in unknown), None)

    @property
    def source_has_ended(self) -> bool:
        return isinstance(self._source, SetpointLineReader) and self._source.ended

    def catch_up(self) -> None:
        """Take in the positions that arrived before arming.

        Speeds may be stale, and are dropped.
        """
        self.at(0.0)
        self._values |= self._first_speeds

    def at(self, seconds: float) -> list[float]:
        """Return the value of each setpoint column, at this many seconds after arming."""
        if self._source:
            try:
                new = parse_setpoint_values(self._setpoints, self._source(seconds) or {})
            except InputError as error:
                raise Fault(
                    "setpoint", str(error), "Check the program that sends the setpoints."
                ) from error
            self._values |= new
            for column, quiet_s in self._speeds.items():
                if column in new:
                    self._received_s[column] = seconds
                elif seconds - self._received_s[column] > quiet_s:
                    self._values[column] = 0.0
        return list(self._values.values())
