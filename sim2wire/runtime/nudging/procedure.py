"""The nudges, the same for a device and for the simulations that say what to expect of it."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from sim2wire.spec.channels import Encoder
from sim2wire.spec.expectations import BINS, Nudge
from sim2wire.spec.limits import Limits
from sim2wire.spec.robot import Robot

Floats = NDArray[np.float64]

_THERE_AND_BACK = {"position": (1, 1, 1, -1, -1, -1, 0, 0), "other": (1, 1, -1, -1, 0, 0, 0, 0)}
_REST_S, _BASELINE_S, _TAKING_WEIGHT_S = 0.4, 0.08, 0.6


class Rig(Protocol):
    def settle(self) -> None:
        """Stop, and wait until the robot is still."""

    def tick(self, command: Floats | None) -> Floats:
        """Apply a command for a period, or none, and read each sensor channel in its unit."""

    def at_rest(self) -> Floats:
        """The commands that ask for no movement."""


class Answers(NamedTuple):
    rest: Floats
    noise: Floats
    """Each channel's standard deviation at rest."""
    answers: Floats


def profile(robot: Robot, name: str, nudge: Nudge) -> Floats:
    """What is added to an actuator's command at each tick."""
    actuator = robot.actuators[name]
    shape = _THERE_AND_BACK.get(actuator.kind, _THERE_AND_BACK["other"])
    return np.asarray(np.clip(np.repeat(shape, nudge.ticks) * nudge.size, *actuator.range))


def perform(robot: Robot, nudges: Mapping[str, Nudge], topples: bool, rig: Rig) -> Answers:
    """Servos that bear weight stay armed throughout. Any other robot rests between nudges."""
    channels, actuators = robot.sensor_channels, robot.actuators.values()
    low, high = np.array([each.range for each in actuators]).T
    steps = np.array(Limits.of(robot).steps_per_tick)
    stays_armed = not topples and any(each.kind == "position" for each in actuators)

    def watch(seconds: float, command: Floats | None) -> Floats:
        return np.array([rig.tick(command) for _ in range(max(round(seconds * robot.rate_hz), 2))])

    still = watch(_REST_S, None)
    is_encoder = np.array([isinstance(each, Encoder) for each in channels.values()])
    is_gyro = np.array([".gyro_" in name for name in channels])
    rest, answers = still.mean(0) * ~(is_encoder | is_gyro), []
    holding = np.clip(rig.at_rest(), low, high)
    if stays_armed:
        watch(_TAKING_WEIGHT_S, holding)
    for column, name in enumerate(robot.actuators):
        if not stays_armed and column:
            rig.settle()
            holding = np.clip(rig.at_rest(), low, high)
        before = watch(_BASELINE_S, holding if stays_armed else None).mean(0)
        command, readings = holding, []
        for added in profile(robot, name, nudges[name]):
            wanted = np.clip(holding + added * (np.arange(len(holding)) == column), low, high)
            command = np.clip(wanted, command - steps, command + steps)
            readings.append(rig.tick(command))
        binned = np.reshape(readings, (BINS, -1, len(channels))).mean(1)
        answers.append((binned - before).T)
        if name in robot.servos and robot.actuators[name].kind == "position":
            # Friction and backlash cancel between the way up and the way down.
            own, added = list(channels).index(name), profile(robot, name, nudges[name])
            middle = holding[column] + (added.max() + added.min()) / 2
            rest[own] = binned[[2, 5], own].mean() - middle
    return Answers(rest, still.std(0), np.array(answers))
