"""The nudges. The same code runs on a device, and on the simulations that give the reference.

A nudge moves one actuator a little way in each direction. Its time is divided into `BINS` equal
bins. The response is each sensor channel's mean in each bin, minus its mean just before the nudge.
"""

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

# The command in each bin, in multiples of the nudge's size.
_SHAPES = {"position": (1, 1, 1, -1, -1, -1, 0, 0), "other": (1, 1, -1, -1, 0, 0, 0, 0)}
_REST_S = 0.4  # How long the values at rest and the noise are measured for.
_BASELINE_S = 0.08  # How long the readings just before each nudge are averaged for.
_TAKING_WEIGHT_S = 0.6  # How long servos get to take the robot's weight, after arming.


class Rig(Protocol):
    """A real or simulated robot to nudge. The readings that it returns are `[tick, channel]`."""

    def settle(self) -> None:
        """Disarm, and wait until the robot is still."""

    def watch(self, ticks: int) -> Floats:
        """Disarm, and return the readings of this many ticks."""

    def play(self, goals: Floats, bin_ticks: int | None = None) -> Floats:
        """Move toward each row of `goals` in turn, within `max_rate`, and return the readings.

        With `bin_ticks`, the caller will average the readings in bins of that many ticks. The
        attempt is then abandoned if lost frames would distort those.
        """

    def at_rest(self) -> Floats:
        """Return the commands that cause no further movement."""

    def until_undisturbed(self, attempt: Callable[[bool], T]) -> T:
        """Call `attempt` until lost frames don't spoil it. Its argument is True for a repeat."""


class Responses(NamedTuple):
    """What the nudges measured on one robot."""

    rest: Floats
    """Each channel's value at rest. For a servo it is the sag from its goal.

    It is 0 for other joints, and for channels that are zeroed at rest.
    """
    noise: Floats
    """Each channel's standard deviation at rest."""
    answers: Floats
    """The responses, as `[actuator, sensor channel, bin]`."""


def ticks_in(seconds: float, robot: Robot) -> int:
    return max(round(seconds * robot.rate_hz), 2)


def held(command: Floats, seconds: float, robot: Robot) -> Floats:
    """Return `command` repeated for this many seconds, with a row for each tick."""
    return np.tile(command, (ticks_in(seconds, robot), 1))


def within_range(commands: Floats, robot: Robot) -> Floats:
    low, high = np.array([each.range for each in robot.actuators.values()]).T
    return np.asarray(np.clip(commands, low, high))


def rate_limited(start: Floats, goals: Floats, limits: Limits) -> Floats:
    """Return the commands that `Rig.play` applies if no frame is lost."""
    steps, command, commands = np.array(limits.steps_per_tick), start, []
    for goal in goals:
        command = np.clip(goal, command - steps, command + steps)
        commands.append(command)
    return np.array(commands)


def profile(robot: Robot, name: str, nudge: Nudge) -> Floats:
    """Return the amount that a nudge adds to its actuator's command at each tick."""
    actuator = robot.actuators[name]
    shape = _SHAPES.get(actuator.kind, _SHAPES["other"])
    return np.asarray(np.clip(np.repeat(shape, nudge.ticks) * nudge.size, *actuator.range))


def perform_nudges(robot: Robot, nudges: Mapping[str, Nudge], topples: bool, rig: Rig) -> Responses:
    """Nudge each actuator in turn, and return the responses.

    A robot that stands on position actuators stays armed throughout, so that it doesn't collapse.
    Any other robot is disarmed and left to settle between nudges.
    """
    channels = robot.sensor_channels
    stays_armed = not topples and any(x.kind == "position" for x in robot.actuators.values())
    still = _unwrapped(rig.until_undisturbed(lambda _: rig.watch(ticks_in(_REST_S, robot))), robot)
    # Only a channel that is neither a position nor zeroed, such as an accelerometer, has a
    # meaningful value at rest.
    is_relative = [isinstance(x, JointChannel) or x.zeroed_at_rest for x in channels.values()]
    rest = still.mean(0) * ~np.array(is_relative)
    responses = []
    starting_pose = within_range(rig.at_rest(), robot)

    def nudge(column: int, name: str, is_repeat: bool) -> Floats:
        """Nudge one actuator, and return each channel's mean change in each bin."""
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
            # Measure the servo's sag in bins 2 and 5, the ends of the moves up and down, so that
            # friction and backlash cancel. The median ignores a rare damaged reading that passes
            # the checksum.
            own = list(channels).index(name)
            middle = holding[column] + (added.max() + added.min()) / 2
            rest[own] = np.median(binned[[2, 5], :, own], axis=1).mean() - middle
        return np.asarray((binned.mean(1) - before.mean(0)).T)

    for column, name in enumerate(robot.actuators):
        responses.append(rig.until_undisturbed(partial(nudge, column, name)))
    return Responses(rest, still.std(0), np.array(responses))


def _unwrapped(readings: Floats, robot: Robot) -> Floats:
    """Undo the wrapping at one turn, for the joints that turn freely."""
    turns_freely = [
        isinstance(x, JointChannel) and x.continuous for x in robot.sensor_channels.values()
    ]
    return np.where(turns_freely, np.unwrap(readings, axis=0), readings)
