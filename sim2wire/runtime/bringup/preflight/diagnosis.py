"""Which mistake, if any, best explains a robot's answers to the nudges. Pure arithmetic."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from sim2wire.runtime.bringup.preflight.likelihood import Expected, Likelihood
from sim2wire.runtime.bringup.preflight.mistakes import WiringMistake, suspects
from sim2wire.runtime.bringup.preflight.nudges import Responses
from sim2wire.spec.channels import ACCELERATION
from sim2wire.spec.policy_file.reference_responses import ReferenceResponses, is_mirror_symmetric
from sim2wire.spec.robot import Robot

# Costs are in nats. These were set on simulated robots, from seeds that the benchmark doesn't use.
CONVINCING, AS_LIKELY = 8.0, 2.0
_COST_OF_A_FREE_NUMBER = 2.0
_MOST_MISTAKES = 3
_WORST_FIT = 4.0
_LEAST_FOLLOWING, _FEEBLE = 0.3, 0.2
_LEVEL_WITHIN_M_S2 = 1.5
_UNLOADED_COUNTS = 1.5


class Diagnosis(NamedTuple):
    mistakes: list[WiringMistake]
    rivals: dict[WiringMistake, WiringMistake]
    """For some of those, another that would explain the answers about as well."""
    doubts: dict[WiringMistake, float]
    """Reversals and swaps that aren't ruled out, each with the evidence for it, in nats."""


def diagnose(
    robot: Robot,
    expectation: ReferenceResponses,
    seen: Responses,
    between_steps: Callable[[], None] = lambda: None,
) -> Diagnosis:
    """`between_steps` is called often, and may raise to end the work."""
    likelihood = Likelihood(robot, expectation, seen, between_steps)
    expected = Expected(np.array(expectation.rest), np.array(expectation.answers))
    if dead := list(_plainly_dead(robot, expected, seen)):
        return Diagnosis(dead, {}, {})
    candidates = list(suspects(robot))
    penalties = [_COST_OF_A_FREE_NUMBER * (each.kind == "scale") for each in candidates]
    mistakes, rivals = list[WiringMistake](), dict[WiringMistake, WiringMistake]()
    while True:
        evidence = (likelihood.evidence(expected, candidates) - penalties).tolist()
        gains = dict(zip(candidates, evidence, strict=True))
        best = max(gains, key=gains.__getitem__)
        if gains[best] < CONVINCING or len(mistakes) == _MOST_MISTAKES:
            break
        others = [each for each in gains if each[:3] != best[:3]]
        if others and gains[rival := max(others, key=gains.__getitem__)] > gains[best] - AS_LIKELY:
            rivals[best] = rival
        mistakes.append(best)
        expected = likelihood.changed(expected, best)

    # A weak motor, or a joint that rubs, is wired rightly, and is for `identify`.
    mistakes = [x for x in mistakes if not (x[:2] == ("scale", "motor") and _FEEBLE < x.amount < 1)]
    worst, misfit = likelihood.worst_fit(expected)
    if misfit > _WORST_FIT:
        return Diagnosis([*mistakes, WiringMistake("unexplained", "robot", (worst,))], rivals, {})
    offsets = seen.rest - expected.rest.mean(0)
    mistakes += [
        WiringMistake("offset", "sensor", (name,), float(offset))
        for name, offset in zip(robot.sensor_channels, offsets, strict=True)
        if robot.sensor_channels[name].quantity == ACCELERATION and abs(offset) > _LEVEL_WITHIN_M_S2
    ]
    if mistakes:
        return Diagnosis(mistakes, rivals, {})
    doubts = {
        each: gain
        for each, gain in gains.items()
        if each.is_of_direction_or_order and gain > -CONVINCING
    }
    doubts |= _mirror_image(robot, likelihood, expected, doubts)
    return Diagnosis([], {}, _motors_with_their_sensors(robot, expectation) | doubts)


def _motors_with_their_sensors(
    robot: Robot, expectation: ReferenceResponses
) -> dict[WiringMistake, float]:
    """A motor answers as usual if the sensors that measure it are reversed or swapped with it."""
    if is_mirror_symmetric(robot) and not expectation.reward_is_asymmetric:
        return {}  # It does its task just as well with everything reversed.
    motors = [name for name in robot.actuators if name not in robot.integrated_actuators]
    return {WiringMistake("flipped", "motor", (name,)): 0.0 for name in motors}


def _mirror_image(
    robot: Robot, likelihood: Likelihood, expected: Expected, doubts: dict[WiringMistake, float]
) -> dict[WiringMistake, float]:
    """An arm that stands straight up looks the same with all its servos reversed, but not one."""
    sags = dict(zip(robot.sensor_channels, expected.rest.mean(0), strict=True))
    unloaded = tuple(
        name
        for name in robot.integrated_actuators
        if abs(sags[name]) < _UNLOADED_COUNTS * robot.joint_channels[name].resolution
    )
    settled = tuple(x for x in unloaded if WiringMistake("flipped", "servo", (x,)) not in doubts)
    if not settled:
        return {}
    (gain,) = likelihood.evidence(expected, [WiringMistake("flipped", "servo", unloaded)])
    return {WiringMistake("flipped", "servo", settled): float(gain)} if gain > -CONVINCING else {}


def _plainly_dead(robot: Robot, expected: Expected, seen: Responses) -> Iterator[WiringMistake]:
    """A live IMU has noise, and a live servo follows its goal."""
    for column, (name, channel) in enumerate(robot.sensor_channels.items()):
        if channel.always_noisy and not np.ptp(seen.answers[:, column]) > 1e-9:
            yield WiringMistake("dead", "sensor", (name,))
        if name in robot.integrated_actuators:
            row = list(robot.actuators).index(name)
            usual, answer = expected.answers[:, row, column].mean(0), seen.answers[row, column]
            # A limp joint may be falling meanwhile, so look past any steady drift.
            terms = np.array([usual, np.ones(len(usual)), np.arange(len(usual))]).T
            if abs(np.linalg.lstsq(terms, answer, rcond=None)[0][0]) < _LEAST_FOLLOWING:
                yield WiringMistake("dead", "servo", (name,))
