"""identified.toml: what `identify` measured. It overrides the model, and ranges in robot.toml."""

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
    """The measured parameters of the joint that one encoder reads, in SI units."""

    damping: NonNegative
    friction: NonNegative
    armature: float
    """It is negative if the model's bodies have more inertia than the real ones."""


class MotorFit(Record):
    """The measured parameters of one actuator."""

    gain: Positive
    """A multiplier on the actuator's gain in the model."""


class Identified(Record):
    """The contents of identified.toml."""

    format: Literal[1]
    joints: dict[str, JointFit] = Field(default_factory=dict)
    actuators: dict[str, MotorFit] = Field(default_factory=dict)
    randomise: Randomise = Randomise()
    """Each range that is given here overrides the same range in robot.toml."""


def load_identified(path: Path, robot: RobotFile) -> Identified:
    """Read identified.toml, and check that `robot` has every joint and actuator that it names."""
    check_format(data := read_toml(path), FORMAT, str(path))
    found = validate(Identified, data, str(path))
    for key, known in (("joints", robot.joint_channels), ("actuators", robot.actuators)):
        for name in getattr(found, key).keys() - known.keys():
            raise InputError(f"{path}: {key}: robot.toml has no '{name}'; {suggest(name, known)}")
    return found
