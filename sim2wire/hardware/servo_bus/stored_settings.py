"""The settings that `calibrate` stores in servos: planned, backed up, and undone on failure."""

import dataclasses
import json
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from sim2wire._util.files import write_atomically
from sim2wire.hardware.servo_bus.family import ConnectedServo, ServoFamily
from sim2wire.hardware.servo_bus.joint import range_crosses_wrap, range_in_counts
from sim2wire.spec.calibration import JointCalibration
from sim2wire.spec.errors import Fault, Sim2WireError


class PlannedChange(NamedTuple):
    bus: ServoFamily
    unit: ConnectedServo
    old: dict[str, int]
    new: dict[str, int]
    """Both are by register, and have only those that change."""
    shift: int
    """What the change adds to the servo's counts."""

    @property
    def fingerprint(self) -> str:
        """The servo's, once it has been changed."""
        return _with_settings(self.unit, self.new).fingerprint

    def __str__(self) -> str:
        changes = (f"{x.replace('_', ' ')} from {self.old[x]} to {y}" for x, y in self.new.items())
        return f"{self.unit}: {', '.join(changes)}"


def plan_change(
    bus: ServoFamily, unit: ConnectedServo, mounting: JointCalibration
) -> PlannedChange:
    """It changes nothing yet."""
    wanted, shift = bus.changes_needed(unit), 0
    if unit.settings["tag"] not in bus.tags:
        wanted["tag"] = secrets.choice(bus.tags)
    sensor, zero, direction = bus.robot.joint_channels[unit.name], mounting.zero, mounting.direction
    if not bus.is_multi_turn(_with_settings(unit, wanted)) and range_crosses_wrap(
        zero, direction, sensor
    ):
        middle = sum(range_in_counts(zero, direction, sensor.range)) // 2
        for_the_wrap, shift = bus.settings_for_the_wrap(unit, middle)
        wanted |= for_the_wrap
    new = {name: value for name, value in wanted.items() if value != unit.settings[name]}
    return PlannedChange(bus, unit, {name: unit.settings[name] for name in new}, new, shift)


def _with_settings(unit: ConnectedServo, settings: dict[str, int]) -> ConnectedServo:
    return dataclasses.replace(unit, settings=unit.settings | settings)


@contextmanager
def stored(changes: Sequence[PlannedChange], backup: Path) -> Iterator[None]:
    """Write the old settings to `backup`, and store the new. If anything fails, undo both."""
    if not changes:
        yield
        return
    write_atomically(backup, _as_json(changes))
    try:
        for change in changes:
            for name, value in change.new.items():
                change.bus.store(change.unit, name, value)
        yield
    except BaseException as error:
        if faults := _undo(changes):
            raise Sim2WireError(
                f"{error} The servos' old settings could not all be put back, and are listed in "
                f"{backup}. {' '.join(map(str, faults))}".lstrip()
            ) from error
        backup.unlink()
        raise


def _undo(changes: Sequence[PlannedChange]) -> list[Fault]:
    """Restore every servo that answers, and return the faults of those that don't."""
    faults = []
    for change in changes:
        try:
            change.bus.refresh(change.unit)  # A write may have arrived although its check didn't.
            for name, value in change.old.items():
                change.bus.store(change.unit, name, value)
        except Fault as fault:
            faults.append(fault)
    return faults


def _as_json(changes: Sequence[PlannedChange]) -> bytes:
    servos = {
        change.unit.name: {
            "id": change.unit.servo.id,
            "model": change.unit.servo.model,
            "registers": {
                name: {"address": change.bus.registers[name].address, "was": was}
                for name, was in change.old.items()
            },
        }
        for change in changes
    }
    return json.dumps(servos, indent=2).encode() + b"\n"
