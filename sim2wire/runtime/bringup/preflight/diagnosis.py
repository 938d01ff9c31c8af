"""Which mistake, if any, best explains a robot's answers to the nudges. Pure arithmetic."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from sim2wire.runtime.bringup.preflight.likelihood import Likelihood, Prediction
from sim2wire.runtime.bringup.preflight.mistakes import WiringMistake, suspects
from sim2wire.runtime.bringup.preflight.nudges import Responses
from sim2wire.spec.channels import ACCELERATION
from sim2wire.spec.policy_file.reference_responses import ReferenceResponses, is_mirror_symmetric
from sim2wire.spec.robot import Robot

# Costs are in nats. These were set on simulated robots, from seeds that the benchmark doesn't use.
CONVINCING, TIE_NATS = 8.0, 2.0
_SCALE_PENALTY_NATS = 2.0
_MAX_MISTAKES = 3
_MAX_MISFIT = 4.0
_MIN_SERVO_GAIN, _MIN_MOTOR_STRENGTH = 0.3, 0.2
_MAX_ACCELERATION_OFFSET = 1.5
_UNLOADED_COUNTS = 1.5


class Diagnosis(NamedTuple):
    mistakes: list[WiringMistake]
    alternatives: dict[WiringMistake, WiringMistake]
    """For some of those, another that would explain the answers about as well."""
    doubts: dict[WiringMistake, float]
    """Reversals and swaps that aren't ruled out, each with the evidence for it, in nats."""


def diagnose(
    robot: Robot,
    reference: ReferenceResponses,
    measured: Responses,
    between_steps: Callable[[], None] = lambda: None,
) -> Diagnosis:
    """`between_steps` is called often, and may raise to end the work."""
    likelihood = Likelihood(robot, reference, measured, between_steps)
    predicted = Prediction(np.array(reference.rest), np.array(reference.answers))
    if dead := list(_find_dead_channels(robot, predicted, measured)):
        return Diagnosis(dead, {}, {})
    candidates = list(suspects(robot))
    penalties = [_SCALE_PENALTY_NATS * (each.kind == "scale") for each in candidates]
    mistakes, alternatives = list[WiringMistake](), dict[WiringMistake, WiringMistake]()
    while True:
        evidence = (likelihood.evidence(predicted, candidates) - penalties).tolist()
        scores = dict(zip(candidates, evidence, strict=True))
        best = max(scores, key=scores.__getitem__)
        if scores[best] < CONVINCING or len(mistakes) == _MAX_MISTAKES:
            break
        others = [each for each in scores if each[:3] != best[:3]]
        if (
            others
            and scores[alternative := max(others, key=scores.__getitem__)] > scores[best] - TIE_NATS
        ):
            alternatives[best] = alternative
        mistakes.append(best)
        predicted = likelihood.changed(predicted, best)

    # A weak motor, or a joint that rubs, is wired rightly, and is for `identify`.
    mistakes = [
        x
        for x in mistakes
        if not (x[:2] == ("scale", "motor") and _MIN_MOTOR_STRENGTH < x.amount < 1)
    ]
    worst, misfit = likelihood.worst_fit(predicted)
    if misfit > _MAX_MISFIT:
        return Diagnosis(
            [*mistakes, WiringMistake("unexplained", "robot", (worst,))], alternatives, {}
        )
    offsets = measured.rest - predicted.rest.mean(0)
    mistakes += [
        WiringMistake("offset", "sensor", (name,), float(offset))
        for name, offset in zip(robot.sensor_channels, offsets, strict=True)
        if robot.sensor_channels[name].quantity == ACCELERATION
        and abs(offset) > _MAX_ACCELERATION_OFFSET
    ]
    if mistakes:
        return Diagnosis(mistakes, alternatives, {})
    doubts = {
        each: score
        for each, score in scores.items()
        if each.is_of_direction_or_order and score > -CONVINCING
    }
    doubts |= _mirror_image_doubts(robot, likelihood, predicted, doubts)
    return Diagnosis([], {}, _motor_direction_doubts(robot, reference) | doubts)


def _motor_direction_doubts(
    robot: Robot, reference: ReferenceResponses
) -> dict[WiringMistake, float]:
    """A motor answers as usual if the sensors that measure it are reversed or swapped with it."""
    if is_mirror_symmetric(robot) and not reference.reward_is_asymmetric:
        return {}  # It does its task just as well with everything reversed.
    motors = [name for name in robot.actuators if name not in robot.integrated_actuators]
    return {WiringMistake("flipped", "motor", (name,)): 0.0 for name in motors}


def _mirror_image_doubts(
    robot: Robot, likelihood: Likelihood, predicted: Prediction, doubts: dict[WiringMistake, float]
) -> dict[WiringMistake, float]:
    """An arm that stands straight up looks the same with all its servos reversed, but not one."""
    sags = dict(zip(robot.sensor_channels, predicted.rest.mean(0), strict=True))
    unloaded = tuple(
        name
        for name in robot.integrated_actuators
        if abs(sags[name]) < _UNLOADED_COUNTS * robot.joint_channels[name].resolution
    )
    settled = tuple(x for x in unloaded if WiringMistake("flipped", "servo", (x,)) not in doubts)
    if not settled:
        return {}
    (score,) = likelihood.evidence(predicted, [WiringMistake("flipped", "servo", unloaded)])
    return {WiringMistake("flipped", "servo", settled): float(score)} if score > -CONVINCING else {}


def _find_dead_channels(
    robot: Robot, predicted: Prediction, measured: Responses
) -> Iterator[WiringMistake]:
    """A live IMU has noise, and a live servo follows its goal."""
    for column, (name, channel) in enumerate(robot.sensor_channels.items()):
        if channel.always_noisy and not np.ptp(measured.answers[:, column]) > 1e-9:
            yield WiringMistake("dead", "sensor", (name,))
        if name in robot.integrated_actuators:
            row = list(robot.actuators).index(name)
            usual, response = (
                predicted.responses[:, row, column].mean(0),
                measured.answers[row, column],
            )
            # A limp joint may be falling meanwhile, so look past any steady drift.
            terms = np.array([usual, np.ones(len(usual)), np.arange(len(usual))]).T
            if abs(np.linalg.lstsq(terms, response, rcond=None)[0][0]) < _MIN_SERVO_GAIN:
                yield WiringMistake("dead", "servo", (name,))
