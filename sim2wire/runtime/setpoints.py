"""Setpoints through a run: where they come from, and what they do when nothing comes."""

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
from sim2wire.spec.setpoints import checked_values

Values = Mapping[str, Any]
Source = Callable[[float], Values | None]
"""Asked at each tick, with the seconds since arming, for whatever is new. It must not wait."""

_READ_BYTES = 65_536
_MAX_LINE_BYTES = 4096
_MAX_INVALID_PER_TICK = 8  # In a tick.


class Remote:
    """A source that any thread may set."""

    def __init__(self, policy: Policy | str | Path) -> None:
        policy = policy if isinstance(policy, Policy) else Policy.load(policy)
        self._setpoints = policy.metadata.robot.setpoints
        self._new: dict[str, Any] = {}

    def set(self, /, **values: Any) -> None:
        """Raises InputError, and changes nothing, if a value is wrong."""
        checked = checked_values(self._setpoints, values)
        columns = {name: self._setpoints[name].columns(name) for name in values}
        self._new.update({name: [checked[x] for x in each] for name, each in columns.items()})

    def __call__(self, seconds: float) -> Values:
        # Each of these is one step for the interpreter, so the tick takes no lock.
        return {name: self._new.pop(name) for name in list(self._new)}


class SetpointLineReader:
    """A source of `NAME=VALUE` on a pipe or a terminal, any number to a line. The latest counts."""

    def __init__(self, robot: Robot, descriptor: int, report: Callable[[str], None]) -> None:
        if stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise InputError("--steer would read that whole file at once; pipe a program into it.")
        self._setpoints, self._report = robot.setpoints, report
        self._watched, self._rest = [descriptor], b""

    def __call__(self, seconds: float) -> Values | None:
        if not (ready := select.select(self._watched, [], [], 0)[0]):
            return None
        if not (data := os.read(ready[0], _READ_BYTES)):
            self._watched.clear()  # An unfinished line may be half a number, and is dropped.
            return None
        whole, _, rest = (self._rest + data).rpartition(b"\n")
        # Cut short, an endless line might read as a number.
        self._rest = rest if len(rest) <= _MAX_LINE_BYTES else b"..."
        if len(whole) > _MAX_LINE_BYTES:  # A flood must not make the tick late.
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
        """A slip of the hand must not drop a robot that is balancing."""
        try:
            checked_values(self._setpoints, {name: value})
        except InputError as error:
            self._report(f"Ignored: {ascii(str(error))[1:-1]:.200}")
            return False
        return True


class SetpointTracker:
    """The values that the policy is given. With no source, those given first last for good."""

    def __init__(self, robot: Robot, first: Values, source: Source | None) -> None:
        self._setpoints, self._source = robot.setpoints, source
        self._speeds = {
            column: each.quiet_s
            for name, each in robot.setpoints.items()
            for column in each.columns(name)
            if each.kind == "speed"
        }
        # A position has no default, since the robot would set off for it unasked.
        self._values = dict.fromkeys(robot.setpoint_ranges, math.nan)
        self._values |= dict.fromkeys(self._speeds, 0.0) | checked_values(robot.setpoints, first)
        self._first_speeds = {column: self._values[column] for column in self._speeds}
        self._received_s = dict.fromkeys(self._speeds, 0.0)
        if source and not robot.setpoints:
            raise InputError(f"{robot.name} has no setpoints to steer by.")
        if not source and (name := self.lacking()):
            axes = ",".join(
                x.rpartition(".")[2].upper() for x in robot.setpoints[name].columns(name)
            )
            raise InputError(
                f"The policy must be told its {name}; give --setpoint {name}={axes}, or --steer."
            )

    def lacking(self) -> str | None:
        """A position that nobody has given yet."""
        unknown = (column for column, value in self._values.items() if math.isnan(value))
        return next((column.partition(".")[0] for column in unknown), None)

    @property
    def source_has_ended(self) -> bool:
        return isinstance(self._source, SetpointLineReader) and self._source.ended

    def catch_up(self) -> None:
        """Before arming. A speed that came meanwhile may be stale by then, and is dropped."""
        self.at(0.0)
        self._values |= self._first_speeds

    def at(self, seconds: float) -> list[float]:
        if self._source:
            try:
                new = checked_values(self._setpoints, self._source(seconds) or {})
            except InputError as error:
                raise Fault("setpoint", str(error), "Check what steers it.") from error
            self._values |= new
            for column, quiet_s in self._speeds.items():
                if column in new:
                    self._received_s[column] = seconds
                elif seconds - self._received_s[column] > quiet_s:
                    self._values[column] = 0.0
        return list(self._values.values())
