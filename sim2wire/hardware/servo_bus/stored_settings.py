"""The settings that `calibrate` stores in servos. They are backed up, and restored on failure."""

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
    """The settings that are to be changed in one servo."""

    bus: ServoFamily
    unit: ConnectedServo
    old: dict[str, int]
    new: dict[str, int]
    """`old` and `new` are values by register name. They have only the registers that change."""
    shift: int
    """How many counts the change adds to the servo's position reading."""

    @property
    def fingerprint(self) -> str:
        """The fingerprint that the servo will have after the change."""
        return _with_settings(self.unit, self.new).fingerprint

    def __str__(self) -> str:
        changes = (f"{x.replace('_', ' ')} from {self.old[x]} to {y}" for x, y in self.new.items())
        return f"{self.unit}: {', '.join(changes)}"


def plan_change(
    bus: ServoFamily, unit: ConnectedServo, mounting: JointCalibration
) -> PlannedChange:
    """Work out which settings a servo needs, without changing anything in it."""
    wanted = bus.changes_needed(unit)
    shift = 0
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
    """Back the old settings up in the file `backup`, and store the new ones in the servos.

    If that or the body of the `with` fails, the old settings are restored and the backup is
    deleted. If a servo can't be restored, the backup is kept, and the error names it.
    """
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
                f"{error} Some servos may still have the new settings, because their old settings "
                f"could not be restored. The old settings are listed in {backup}. "
                f"{' '.join(map(str, faults))}".lstrip()
            ) from error
        backup.unlink()
        raise


def _undo(changes: Sequence[PlannedChange]) -> list[Fault]:
    """Restore every servo that responds, and return a Fault for each one that doesn't."""
    faults = []
    for change in changes:
        try:
            # Read the settings again, since a write may have arrived although reading it back
            # failed.
            change.bus.refresh(change.unit)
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
