"""The nudges, the same for a device and for the simulations that say what to expect of it."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from sim2wire.spec.channels import JointChannel
from sim2wire.spec.limits import Limits
from sim2wire.spec.policy_file.reference_responses import BINS, Nudge
from sim2wire.spec.robot import Robot

Floats = NDArray[np.float64]
T = TypeVar("T")

_SHAPES = {"position": (1, 1, 1, -1, -1, -1, 0, 0), "other": (1, 1, -1, -1, 0, 0, 0, 0)}
_REST_S, _BASELINE_S, _TAKING_WEIGHT_S = 0.4, 0.08, 0.6


class Rig(Protocol):
    """A robot to nudge. Its readings have a row for each tick, and a column for each channel."""

    def settle(self) -> None:
        """Stop, and wait until the robot is still."""

    def watch(self, ticks: int) -> Floats:
        """Stop, and read."""

    def play(self, goals: Floats, bin_ticks: int | None = None) -> Floats:
        """Go toward each row of commands in turn, as fast as `max_rate` allows, and read.

        With `bin_ticks`, the readings will be averaged over that many ticks, and must be right.
        """

    def at_rest(self) -> Floats:
        """The commands that ask for no further movement."""

    def until_undisturbed(self, attempt: Callable[[bool], T]) -> T:
        """Call `attempt` until lost frames don't spoil it. Its argument is True for a repeat."""


class Responses(NamedTuple):
    rest: Floats
    noise: Floats
    """Each channel's standard deviation at rest."""
    answers: Floats


def ticks_in(seconds: float, robot: Robot) -> int:
    return max(round(seconds * robot.rate_hz), 2)


def held(command: Floats, seconds: float, robot: Robot) -> Floats:
    """The same command at each tick."""
    return np.tile(command, (ticks_in(seconds, robot), 1))


def within_range(commands: Floats, robot: Robot) -> Floats:
    low, high = np.array([each.range for each in robot.actuators.values()]).T
    return np.asarray(np.clip(commands, low, high))


def rate_limited(start: Floats, goals: Floats, limits: Limits) -> Floats:
    """The commands that `Rig.play` applies, if none is lost."""
    steps, command, commands = np.array(limits.steps_per_tick), start, []
    for goal in goals:
        command = np.clip(goal, command - steps, command + steps)
        commands.append(command)
    return np.array(commands)


def profile(robot: Robot, name: str, nudge: Nudge) -> Floats:
    """What is added to an actuator's command at each tick."""
    actuator = robot.actuators[name]
    shape = _SHAPES.get(actuator.kind, _SHAPES["other"])
    return np.asarray(np.clip(np.repeat(shape, nudge.ticks) * nudge.size, *actuator.range))


def perform(robot: Robot, nudges: Mapping[str, Nudge], topples: bool, rig: Rig) -> Responses:
    """Servos that bear weight stay armed throughout. Any other robot rests between nudges."""
    channels = robot.sensor_channels
    stays_armed = not topples and any(x.kind == "position" for x in robot.actuators.values())
    still = _unwrapped(rig.until_undisturbed(lambda _: rig.watch(ticks_in(_REST_S, robot))), robot)
    # Only a channel that is neither a position nor zeroed, such as an accelerometer, has a
    # meaningful value at rest.
    is_relative = [isinstance(x, JointChannel) or x.zeroed_at_rest for x in channels.values()]
    rest = still.mean(0) * ~np.array(is_relative)
    answers = []
    starting_pose = within_range(rig.at_rest(), robot)

    def nudge(column: int, name: str, is_repeat: bool) -> Floats:
        """Each channel's mean change in each bin."""
        if stays_armed:
            holding = starting_pose
            if is_repeat or not column:
                rig.play(held(holding, _TAKING_WEIGHT_S, robot))
            before = rig.play(held(holding, _BASELINE_S, robot))
        else:
            if is_repeat or column:
                rig.settle()
            holding = within_range(rig.at_rest(), robot)
            before = rig.watch(ticks_in(_BASELINE_S, robot))
        added = profile(robot, name, nudges[name])
        goals = np.tile(holding, (len(added), 1))
        goals[:, column] += added
        during = rig.play(within_range(goals, robot), nudges[name].ticks)
        before, during = np.split(_unwrapped(np.vstack([before, during]), robot), [len(before)])
        binned = during.reshape(BINS, -1, len(channels))
        if name in robot.integrated_actuators and robot.actuators[name].kind == "position":
            # Friction and backlash cancel between the way up and the way down. A median ignores
            # the odd damaged reading that gets past a servo's checksum.
            own = list(channels).index(name)
            middle = holding[column] + (added.max() + added.min()) / 2
            rest[own] = np.median(binned[[2, 5], :, own], axis=1).mean() - middle
        return np.asarray((binned.mean(1) - before.mean(0)).T)

    for column, name in enumerate(robot.actuators):
        answers.append(rig.until_undisturbed(partial(nudge, column, name)))
    return Responses(rest, still.std(0), np.array(answers))


def _unwrapped(readings: Floats, robot: Robot) -> Floats:
    """A run folds the angle of a joint that turns freely into one turn."""
    turns_freely = [
        isinstance(x, JointChannel) and x.continuous for x in robot.sensor_channels.values()
    ]
    return np.where(turns_freely, np.unwrap(readings, axis=0), readings)
