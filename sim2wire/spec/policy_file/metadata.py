"""The metadata of a policy file, and the tolerance for comparing two controllers."""

import math
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, ValidationInfo, field_validator, model_validator

from sim2wire.spec.policy_file.plugins import Plugin
from sim2wire.spec.policy_file.reference_responses import BINS, ReferenceResponses
from sim2wire.spec.policy_file.tolerances import Tolerances
from sim2wire.spec.robot import Robot
from sim2wire.spec.sensor import gravity_columns
from sim2wire.spec.validation import Positive, Record

METADATA_KEY = "sim2wire"
FORMAT = 2
"""A file of format 2 or later ends in a checksum."""
TOLERANCE = 1e-5
"""Two controllers match if no action or state differs by more than this fraction of its range."""


def disagreement(actual: ArrayLike, expected: ArrayLike, spans: ArrayLike) -> float:
    """Return the largest difference, as a fraction of its column's range. NaN gives infinity."""
    gap = np.abs(np.asarray(actual, np.float64) - np.asarray(expected, np.float64))
    worst = float(np.max(gap / np.maximum(spans, np.finfo(np.float32).tiny), initial=0.0))
    return math.inf if math.isnan(worst) else worst


def check_column_names(robot: Robot, inputs: list[str], outputs: list[str]) -> None:
    """Raise ValueError unless a policy with these inputs and outputs can run on `robot`."""
    if unknown := set(inputs) - robot.offered_inputs().keys():
        raise ValueError(f"the robot has no input '{min(unknown)}'.")
    if sorted(outputs) != sorted(robot.actuators):
        raise ValueError("the outputs are not the robot's actuators.")


def format_1_state_names(robot: Robot, width: int) -> list[str]:
    """Name the state's columns for a format 1 file, which stores no names.

    Only the gravity columns are known. The others are named by their index.
    """
    gravity = [column for sensor in robot.gravity_sensors for column in gravity_columns(sensor)]
    return [*gravity, *map(str, range(len(gravity), width))]


class Provenance(Record):
    """How a policy was trained."""

    task: str
    algorithm: str
    seed: int | None
    steps: int | None
    """This and `seed` may be unknown for a policy that was imported from another library."""
    score: float | None
    versions: dict[str, str]


class SelfTest(Record):
    """Inputs and outputs of the trained controller, one row per step.

    The host replays them, to check that the graph gives the same results on its own CPU.
    """

    observation: Annotated[list[list[float]], Field(min_length=1)]
    state: list[list[float]]
    action: list[list[float]]
    next_state: list[list[float]]


class Metadata(Record):
    """Everything that a policy file stores beside its graph."""

    format: Literal[1, 2] = 2
    robot: Robot
    inputs: list[str]
    """The name of each column of `observation`."""
    outputs: list[str]
    """The actuator for each column of `action`."""
    state_spans: list[Positive]
    """The width of the range of each column of `state`."""
    state_names: list[str] = Field(default_factory=list, validate_default=True)
    """The name of each column of `state`."""
    plugins: list[Plugin] = Field(default_factory=list)
    """The sensor kinds and drivers from other packages that must be installed to run it."""
    provenance: Provenance
    self_test: SelfTest
    preflight: ReferenceResponses | None = None
    tolerances: Tolerances | None = None
    """This and `preflight` are None for a Gymnasium task."""

    @field_validator("state_names")
    @classmethod
    def _name_a_format_1_state(cls, names: list[str], info: ValidationInfo) -> list[str]:
        if names or not info.data.keys() >= {"robot", "state_spans"}:
            return names
        return format_1_state_names(info.data["robot"], len(info.data["state_spans"]))

    @model_validator(mode="after")
    def _check_against_robot(self) -> "Metadata":
        check_column_names(self.robot, self.inputs, self.outputs)
        if not len(self.state_spans) == len(self.state_names) == len(set(self.state_names)):
            raise ValueError("state_names must give each column of the state a name of its own.")
        for sensor in self.robot.gravity_sensors:
            if not set(gravity_columns(sensor)) <= set(self.state_names):
                raise ValueError(f"the state has no estimate of gravity from the sensor {sensor}.")
        if expected := self.preflight:
            members, channels = len(expected.rest), len(self.robot.sensor_channels)
            shapes = (members, channels), (members, len(self.outputs), channels, BINS)
            if shapes != (np.shape(expected.rest), np.shape(expected.answers)) or (
                expected.nudges.keys() != self.robot.actuators.keys()
            ):
                raise ValueError("the preflight's channels are not the robot's.")
        return self

    def summary(self) -> dict[str, Any]:
        """Return the metadata as JSON data, without the long lists of numbers."""
        bulk = {"self_test": True, "preflight": {"rest", "answers", "second_pose"}}
        return self.model_dump(mode="json", exclude=bulk)  # type: ignore[arg-type]

    @property
    def action_spans(self) -> list[float]:
        ranges = [self.robot.actuators[name].range for name in self.outputs]
        return [high - low for low, high in ranges]
