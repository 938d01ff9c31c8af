"""identified.toml: what `identify` found, which takes the place of the model's own figures."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from sim2wire._util.files import read_toml
from sim2wire.spec.errors import InputError, suggest
from sim2wire.spec.robot_file import Randomise, RobotFile
from sim2wire.spec.validation import NonNegative, Positive, Record, check_format, validate

FILE = "identified.toml"
FORMAT = 1


class JointFit(Record):
    """In SI units, for the joint that an encoder reads."""

    damping: NonNegative
    friction: NonNegative
    armature: float
    """Below 0 if the model's bodies have more inertia than the real ones."""


class MotorFit(Record):
    gain: Positive
    """A factor on the model's."""


class Identified(Record):
    format: Literal[1]
    joints: dict[str, JointFit] = Field(default_factory=dict)
    actuators: dict[str, MotorFit] = Field(default_factory=dict)
    randomise: Randomise = Randomise()
    """Those that it gives take the place of robot.toml's."""


def load_identified(path: Path, robot: RobotFile) -> Identified:
    check_format(data := read_toml(path), FORMAT, str(path))
    found = validate(Identified, data, str(path))
    for key, known in (("joints", robot.joint_channels), ("actuators", robot.actuators)):
        for name in getattr(found, key).keys() - known.keys():
            raise InputError(f"{path}: {key}: robot.toml has no '{name}'; {suggest(name, known)}")
    return found
