"""The simulated responses to nudges, which a preflight compares with those of the real robot."""

from typing import Annotated

from pydantic import Field, model_validator

from sim2wire.spec.robot import Robot
from sim2wire.spec.validation import Positive, Record

BINS = 8
"""The number of equal time bins into which a nudge and its response are divided."""


class Nudge(Record):
    """The small, brief movement with which a preflight tests one actuator."""

    size: Positive
    """The amplitude in each direction, in the actuator's unit."""
    ticks: Annotated[int, Field(ge=1, le=10_000)]
    """The number of ticks in each bin."""
    direction: str = ""
    """The direction in which the joint moves first, in words for the operator."""


class SecondPose(Record):
    """The loads that gravity puts on an arm's servos, at rest and in a second pose.

    Each list has one item for each actuator.
    """

    rest_goals: list[float]
    goals: list[float]
    """The goals of the second pose, in rad."""
    rest_loads: list[float]
    loads: list[float]
    """The loads in the second pose, as fractions of each servo's torque limit."""
    slopes: list[list[float]]
    """How each load changes with each joint's angle, per rad."""

    @model_validator(mode="after")
    def _check_sizes(self) -> "SecondPose":
        lists = [self.rest_goals, self.goals, self.rest_loads, self.loads, *self.slopes]
        if any(len(each) != len(self.slopes) for each in lists):
            raise ValueError("its lists must all have the same length.")
        return self


class ReferenceResponses(Record):
    """The responses to the nudges of many simulated robots, whose physics differ widely.

    The first index of `rest` and `answers` is the simulated robot.
    """

    topples: bool
    """The robot can't stand by itself, so it was lightly supported during the nudges."""
    nudges: dict[str, Nudge]
    rest: Annotated[list[list[float]], Field(min_length=1)]
    """For each sensor channel: an accelerometer's reading, or how far a servo sags from its goal.
    """
    answers: list[list[list[list[float]]]]
    """For each actuator, sensor channel and bin: the mean change since before the nudge."""
    sensor_directions: dict[str, str] = Field(default_factory=dict)
    """The movement that increases each sensor channel's reading, in words for the operator."""
    returns_to_rest: list[str] = Field(default_factory=list)
    """The encoders whose joints go back to the rest pose by themselves, as a pendulum does."""
    second_pose: SecondPose | None = None
    reward_is_asymmetric: bool = False
    """Opposite commands earn different rewards. It is measured only if `is_mirror_symmetric`."""

    @model_validator(mode="after")
    def _check_second_pose(self) -> "ReferenceResponses":
        if self.second_pose and len(self.second_pose.goals) != len(self.nudges):
            raise ValueError("the second pose must have one goal for each actuator.")
        return self


def is_mirror_symmetric(robot: Robot) -> bool:
    """Return whether reversing the only motor and all the encoders leaves the limits unchanged."""
    has_other_sensors = len(robot.sensor_channels) > len(robot.joint_channels)
    if (
        len(robot.actuators) > 1
        or robot.setpoints
        or has_other_sensors
        or robot.integrated_actuators
    ):
        return False
    ranges = [each.range for each in robot.actuators.values()]
    ranges += [each.range for each in robot.joint_channels.values()]
    return all(low == -high for low, high in ranges)
