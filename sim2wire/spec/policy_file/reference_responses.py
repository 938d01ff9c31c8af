"""What a policy file expects of a robot: how it answers a nudge."""

from typing import Annotated

from pydantic import Field, model_validator

from sim2wire.spec.robot import Robot
from sim2wire.spec.validation import Positive, Record

BINS = 8
"""A nudge, and the answer to it, is this many spans of time."""


class Nudge(Record):
    size: Positive
    """In the actuator's unit, each way."""
    ticks: Annotated[int, Field(ge=1, le=10_000)]
    """In each bin."""
    direction: str = ""
    """Which way its joint first moves, for an onlooker."""


class SecondPose(Record):
    """The loads that gravity puts on an arm's servos. Each list has a member for each actuator."""

    rest_goals: list[float]
    goals: list[float]
    """In rad."""
    rest_loads: list[float]
    loads: list[float]
    """As shares of each servo's torque limit."""
    slopes: list[list[float]]
    """How each load changes with each joint's angle, per rad."""

    @model_validator(mode="after")
    def _check_sizes(self) -> "SecondPose":
        lists = [self.rest_goals, self.goals, self.rest_loads, self.loads, *self.slopes]
        if any(len(each) != len(self.slopes) for each in lists):
            raise ValueError("its lists are not all of one length.")
        return self


class ReferenceResponses(Record):
    """Each list has a member for each of many simulated robots, whose physics differ widely."""

    topples: bool
    """It can't stand by itself, so a hand held it lightly."""
    nudges: dict[str, Nudge]
    rest: Annotated[list[list[float]], Field(min_length=1)]
    """By sensor channel: an accelerometer's reading, or how far a servo sags from its goal."""
    answers: list[list[list[list[float]]]]
    """By actuator, sensor channel and bin: the mean change from before the nudge."""
    sensor_directions: dict[str, str] = Field(default_factory=dict)
    """The movement that makes each sensor channel rise, for an onlooker."""
    returns_to_rest: list[str] = Field(default_factory=list)
    """The encoders whose joints go back to the rest pose by themselves, as a pendulum does."""
    second_pose: SecondPose | None = None
    reward_is_asymmetric: bool = False
    """Opposite commands earn different rewards. It is measured only if `is_mirror_symmetric`."""

    @model_validator(mode="after")
    def _check_second_pose(self) -> "ReferenceResponses":
        if self.second_pose and len(self.second_pose.goals) != len(self.nudges):
            raise ValueError("the second pose is not of these actuators.")
        return self


def is_mirror_symmetric(robot: Robot) -> bool:
    """Whether it would keep the same limits with its only motor and all its encoders reversed."""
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
