"""How one physical robot is mounted and wired. It changes nothing in training."""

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
    """A person saw this channel go the way that the model says. It counts while both still hold."""

    moves: str
    """The way that was, such as "anticlockwise, seen from above"."""
    direction: Literal[1, -1]
    """−1 if the calibration reversed the channel at the time."""


class JointCalibration(Record):
    servo: str
    """What tells this very servo from others, and the settings that its counts depend on."""
    zero: Annotated[int, Field(ge=0, le=_MAX_ZERO_COUNT)]
    """Its count in the rest pose."""
    direction: Literal[1, -1]
    """−1 if its count falls as the joint's angle rises."""
    range: Range | None
    """The joint's travel from the rest pose, in rad. None if it turns freely."""
    confirmed: Confirmation | None = None


class SensorCorrection(Record):
    """The truth is (reading − offset) × scale. An encoder is zeroed at rest, and has no offset."""

    scale: Annotated[float, Field(ge=-1e4, le=1e4)] = 1.0
    offset: float = 0.0


class BoardCalibration(Record):
    """For the channels of one microcontroller."""

    identity: str
    sensors: dict[str, SensorCorrection] = Field(default_factory=dict)
    reversed: list[str] = Field(default_factory=list)
    """Actuators."""
    confirmed_sensors: dict[str, Confirmation] = Field(default_factory=dict)
    confirmed_actuators: dict[str, Confirmation] = Field(default_factory=dict)


class Calibration(Record):
    format: Literal[1, 2] = 2
    robot: str
    joints: dict[str, JointCalibration] = Field(default_factory=dict)
    board: BoardCalibration | None = None

    @classmethod
    def load(cls, path: Path) -> "Calibration":
        check_format(data := read_json(path), FORMAT, str(path))
        return validate(cls, data, str(path))

    def save(self, path: Path) -> None:
        """A calibration that was there is kept, as NAME.previous.json."""
        check_calibration_path(path)
        write_atomically(path, self.to_json(), keep_previous=True)

    def to_json(self) -> bytes:
        latest = self.model_copy(update={"format": FORMAT})
        return latest.model_dump_json(indent=2).encode() + b"\n"


@dataclass(frozen=True)
class CalibrationResult:
    file: Path
    joints: dict[str, dict[str, object]]
    old_settings: Path | None
    """The file that lists what was stored in the servos before, if any of that was changed."""


def check_calibration_path(path: Path) -> None:
    if path.suffix != ".json":
        raise InputError(f"Can't write a calibration called {path.name}; end its name in .json.")
    check_output_path(path)
    if path.exists():
        Calibration.load(path)  # Any other file is not ours to replace.


def identity_of(fingerprints: Mapping[str, str]) -> str:
    return hashlib.sha256(repr(sorted(fingerprints.items())).encode()).hexdigest()[:12]


def default_path(robot: str, fingerprints: Mapping[str, str]) -> Path:
    """Raises OSError if this user has no home folder."""
    name = re.sub(r"\W", "_", robot)
    return config_folder() / "calibrations" / f"{name}-{identity_of(fingerprints)}.json"


def calibration_for(robot: str, fingerprints: Mapping[str, str], path: Path | None) -> Calibration:
    """That of the very servos which are connected: from `path`, or else from the default folder."""
    named, path = path, path or default_path(robot, fingerprints)
    if not (named or path.exists()):
        simulated = any(each.startswith("mock:") for each in fingerprints.values())
        advice = (
            "give both `sim2wire mock` and this command the same --calibration FILE"
            if simulated
            else "run `sim2wire calibrate`, or name one with --calibration"
        )
        raise InputError(f"These servos of {robot} have no calibration in {path.parent}; {advice}.")
    calibration = Calibration.load(path)
    for name, fingerprint in fingerprints.items():
        if name not in calibration.joints:
            raise InputError(f"{path} has no joint {name}; run `sim2wire calibrate`.")
        if (recorded := calibration.joints[name].servo) != fingerprint:
            raise InputError(
                f"{path} belongs to another robot, or a servo was changed: {name} was "
                f"{recorded!r} and is {fingerprint!r}; run `sim2wire calibrate`."
            )
    return calibration
