"""The calibration file, which records how one physical robot is mounted and wired.

Only the host uses it. It has no effect on training.
"""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from sim2wire._util.files import check_output_path, read_json, write_atomically
from sim2wire._util.user_folders import config_folder
from sim2wire.spec.channels import Range
from sim2wire.spec.errors import InputError
from sim2wire.spec.validation import Record, check_format, validate

FORMAT = 2
_MAX_ZERO_COUNT = 4095


class Confirmation(Record):
    """A record that a person saw a channel move in the direction that the model gives.

    It is valid only while the model and the calibration still match both of its fields.
    """

    moves: str
    """The direction that the person saw, such as "anticlockwise, seen from above"."""
    direction: Literal[1, -1]
    """−1 if the calibration reversed the channel at the time."""


class JointCalibration(Record):
    """How one bus servo is mounted in its joint."""

    servo: str
    """The servo's fingerprint: its identity, and the settings that its counts depend on."""
    zero: Annotated[int, Field(ge=0, le=_MAX_ZERO_COUNT)]
    """The servo's count in the rest pose."""
    direction: Literal[1, -1]
    """−1 if its count falls as the joint's angle rises."""
    range: Range | None
    """The joint's travel from the rest pose, in rad. None if it turns freely."""
    confirmed: Confirmation | None = None


class SensorCorrection(Record):
    """A linear correction of one channel: true value = (reading − offset) × scale.

    An encoder has no offset, because it is zeroed at rest.
    """

    scale: Annotated[float, Field(ge=-1e4, le=1e4)] = 1.0
    offset: float = 0.0


class BoardCalibration(Record):
    """The calibration of the channels on one microcontroller."""

    identity: str
    sensors: dict[str, SensorCorrection] = Field(default_factory=dict)
    reversed: list[str] = Field(default_factory=list)
    """The actuators whose commands must be negated."""
    confirmed_sensors: dict[str, Confirmation] = Field(default_factory=dict)
    confirmed_actuators: dict[str, Confirmation] = Field(default_factory=dict)


class Calibration(Record):
    """The contents of a calibration file."""

    format: Literal[1, 2] = 2
    robot: str
    joints: dict[str, JointCalibration] = Field(default_factory=dict)
    board: BoardCalibration | None = None

    @classmethod
    def load(cls, path: Path) -> "Calibration":
        check_format(data := read_json(path), FORMAT, str(path))
        return validate(cls, data, str(path))

    def save(self, path: Path) -> None:
        """Write the file. An existing calibration is kept as NAME.previous.json."""
        check_calibration_path(path)
        write_atomically(path, self.to_json(), keep_previous=True)

    def to_json(self) -> bytes:
        latest = self.model_copy(update={"format": FORMAT})
        return latest.model_dump_json(indent=2).encode() + b"\n"


@dataclass(frozen=True)
class CalibrationResult:
    """What `calibrate` found, and where it saved it."""

    file: Path
    joints: dict[str, dict[str, object]]
    old_settings: Path | None
    """The file that lists the servos' previous settings, or None if no setting was changed."""


def check_calibration_path(path: Path) -> None:
    """Raise InputError unless a calibration can safely be written to `path`."""
    if path.suffix != ".json":
        raise InputError(
            f"Can't write a calibration called {path.name}. Give it a name that ends in .json."
        )
    check_output_path(path)
    if path.exists():
        Calibration.load(path)  # This raises for any other file, so that we never overwrite it.


def hash_fingerprints(fingerprints: Mapping[str, str]) -> str:
    """Return a short hash that identifies a set of servos."""
    return hashlib.sha256(repr(sorted(fingerprints.items())).encode()).hexdigest()[:12]


def default_path(robot: str, fingerprints: Mapping[str, str]) -> Path:
    """Return where the calibration of these servos is kept by default.

    Raises OSError if this user has no home folder.
    """
    name = re.sub(r"\W", "_", robot)
    return config_folder() / "calibrations" / f"{name}-{hash_fingerprints(fingerprints)}.json"


def calibration_for(robot: str, fingerprints: Mapping[str, str], path: Path | None) -> Calibration:
    """Load the calibration from `path`, or from the default folder if `path` is None.

    Raises InputError unless it belongs to the connected servos, which have these `fingerprints`.
    """
    is_default = path is None
    path = path or default_path(robot, fingerprints)
    if is_default and not path.exists():
        simulated = any(each.startswith("mock:") for each in fingerprints.values())
        advice = (
            "Give both `sim2wire mock` and this command the same --calibration FILE"
            if simulated
            else "Run `sim2wire calibrate`, or name a file with --calibration"
        )
        raise InputError(f"These servos of {robot} have no calibration in {path.parent}. {advice}.")
    calibration = Calibration.load(path)
    for name, fingerprint in fingerprints.items():
        if name not in calibration.joints:
            raise InputError(f"{path} has no joint {name}. Run `sim2wire calibrate`.")
        if (recorded := calibration.joints[name].servo) != fingerprint:
            raise InputError(
                f"{path} belongs to another robot, or a servo was changed: {name} was "
                f"{recorded!r} and is now {fingerprint!r}. Run `sim2wire calibrate`."
            )
    return calibration
