"""Record that a robot passed its preflight. A pass is for one model, device and calibration."""

import hashlib
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Literal

from sim2wire._util.files import read_json, write_atomically
from sim2wire._util.user_folders import state_folder
from sim2wire.runtime.connection import Connection
from sim2wire.spec.errors import InputError
from sim2wire.spec.policy_file.metadata import Metadata
from sim2wire.spec.validation import Record, validate

FORMAT = 2
"""Passes of format 1 are ignored, because they don't record the model or what was unchecked."""


class _Pass(Record):
    format: Literal[2] = 2
    robot: str
    device: str
    time: datetime


def _path(metadata: Metadata, connection: Connection) -> Path:
    assert metadata.preflight
    parts = [
        metadata.robot.fingerprint,
        metadata.preflight.model_dump_json(exclude_defaults=True),  # This identifies the model.
        connection.device.describe().identity,
        connection.calibration.model_dump_json(exclude={"format"}, exclude_defaults=True),
    ]
    digest = hashlib.sha256("\n".join(parts).encode()).hexdigest()[:32]
    return state_folder() / "preflights" / f"{FORMAT}-{digest}.json"


def time_of_pass(metadata: Metadata, connection: Connection) -> datetime | None:
    """When this robot passed its preflight, or None if it has no valid pass."""
    with suppress(OSError, InputError):
        path = _path(metadata, connection)
        return validate(_Pass, read_json(path), str(path)).time
    return None


def remember_pass(metadata: Metadata, connection: Connection) -> None:
    """Record a pass. If it can't be written, the next run just repeats the preflight."""
    identity, now = connection.device.describe().identity, datetime.now().astimezone()
    passed = _Pass(robot=metadata.robot.name, device=identity, time=now)
    with suppress(OSError):
        path = _path(metadata, connection)
        write_atomically(path, passed.model_dump_json().encode(), shared=True)


def revoke_pass(metadata: Metadata, connection: Connection) -> bool:
    """Delete the robot's pass, and return whether it had one."""
    with suppress(OSError):
        _path(metadata, connection).unlink()
        return True
    return False
