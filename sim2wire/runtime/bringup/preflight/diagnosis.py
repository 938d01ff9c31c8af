"""Decide which mistakes, if any, best explain a robot's responses to the nudges. It does no I/O.

Each candidate mistake gets a score: the log of how much likelier the responses are with it than
without it, in nats (see likelihood.py). The search is greedy. It accepts the best candidate if that
is convincing, applies it to the prediction, and scores all the candidates again.

The thresholds were tuned on simulated robots, with seeds that the benchmark doesn't use.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from sim2wire.runtime.bringup.preflight.likelihood import Likelihood, Prediction
from sim2wire.runtime.bringup.preflight.mistakes import WiringMistake, candidate_mistakes
from sim2wire.runtime.bringup.preflight.nudges import Responses
from sim2wire.spec.channels import ACCELERATION
from sim2wire.spec.policy_file.reference_responses import ReferenceResponses, is_mirror_symmetric
from sim2wire.spec.robot import Robot

# In nats: odds of about 3000 to 1. A score above +8 proves a mistake, and one below -8 rules it
# out. Between the two, a reversal or a swap remains a doubt.
DECISIVE_NATS = 8.0
TIE_NATS = 2.0  # Two mistakes whose scores are this close are reported as equally likely.
# A wrong scale is tried with many factors, so one of them may fit by chance. This is subtracted
# from its score.
_SCALE_PENALTY_NATS = 2.0
_MAX_MISTAKES = 3
# In standard deviations. A sensor that fits worse than this, even with the mistakes applied, is
# reported as unexplained.
_MAX_MISFIT = 4.0
_MIN_SERVO_GAIN = 0.3  # A servo that moves less than this fraction of the reference is dead.
_MIN_MOTOR_STRENGTH = 0.2  # A weak motor is reported only below this fraction of the model's.
_MAX_ACCELERATION_OFFSET = 1.5  # In m/s², at rest. It allows a tilt of about 9 degrees.
_UNLOADED_COUNTS = 1.5  # A servo that sags by fewer counts than this carries no weight.


class Diagnosis(NamedTuple):
    """The mistakes that were found or, if there are none, the doubts that remain."""

    mistakes: list[WiringMistake]
    alternatives: dict[WiringMistake, WiringMistake]
    """For some of the mistakes, another that explains the responses about as well."""
    doubts: dict[WiringMistake, float]
    """The reversals and swaps that aren't ruled out, each with its score in nats."""


def diagnose(
    robot: Robot,
    reference: ReferenceResponses,
    measured: Responses,
    between_steps: Callable[[], None] = lambda: None,
) -> Diagnosis:
    """Compare the measured responses with the reference, and return the likeliest mistakes.

    `between_steps` is called often, and may raise to cancel the work.
    """
    likelihood = Likelihood(robot, reference, measured, between_steps)
    predicted = Prediction(np.array(reference.rest), np.array(reference.answers))
    if dead := list(_find_dead_channels(robot, predicted, measured)):
        return Diagnosis(dead, {}, {})
    candidates = list(candidate_mistakes(robot))
    penalties = [_SCALE_PENALTY_NATS * (each.kind == "scale") for each in candidates]
    mistakes: list[WiringMistake] = []
    alternatives: dict[WiringMistake, WiringMistake] = {}
    while True:
        evidence = (likelihood.evidence(predicted, candidates) - penalties).tolist()
        scores = dict(zip(candidates, evidence, strict=True))
        best = max(scores, key=scores.__getitem__)
        if scores[best] < DECISIVE_NATS or len(mistakes) == _MAX_MISTAKES:
            break
        # The same mistake with another factor is not an alternative.
        others = [each for each in scores if each[:3] != best[:3]]
        if (
            others
            and scores[alternative := max(others, key=scores.__getitem__)] > scores[best] - TIE_NATS
        ):
            alternatives[best] = alternative
        mistakes.append(best)
        predicted = likelihood.changed(predicted, best)

    # A somewhat weak motor or a stiff joint is not a wiring mistake. `identify` measures those.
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
        if each.is_of_direction_or_order and score > -DECISIVE_NATS
    }
    doubts |= _mirror_image_doubts(robot, likelihood, predicted, doubts)
    return Diagnosis([], {}, _motor_direction_doubts(robot, reference) | doubts)


def _motor_direction_doubts(
    robot: Robot, reference: ReferenceResponses
) -> dict[WiringMistake, float]:
    """Doubt the direction of every plain motor, because the nudges can't prove it.

    If a motor and the sensors that measure it are all reversed, the responses look normal.
    """
    if is_mirror_symmetric(robot) and not reference.reward_is_asymmetric:
        return {}  # This robot does its task just as well with everything reversed.
    motors = [name for name in robot.actuators if name not in robot.integrated_actuators]
    return {WiringMistake("flipped", "motor", (name,)): 0.0 for name in motors}


def _mirror_image_doubts(
    robot: Robot, likelihood: Likelihood, predicted: Prediction, doubts: dict[WiringMistake, float]
) -> dict[WiringMistake, float]:
    """Check whether the servos that carry no weight could all be reversed together.

    An arm that stands straight up looks wrong with one servo reversed, but the same with all of
    them reversed. The search tries one mistake at a time, so it would miss that.
    """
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
    return (
        {WiringMistake("flipped", "servo", settled): float(score)} if score > -DECISIVE_NATS else {}
    )


def _find_dead_channels(
    robot: Robot, predicted: Prediction, measured: Responses
) -> Iterator[WiringMistake]:
    """Yield each noisy sensor that is constant, and each servo that doesn't follow its goal."""
    for column, (name, channel) in enumerate(robot.sensor_channels.items()):
        if channel.always_noisy and not np.ptp(measured.answers[:, column]) > 1e-9:
            yield WiringMistake("dead", "sensor", (name,))
        if name in robot.integrated_actuators:
            row = list(robot.actuators).index(name)
            usual, response = (
                predicted.responses[:, row, column].mean(0),
                measured.answers[row, column],
            )
            # A joint with no torque may be falling, so fit an offset and a steady drift as well as
            # the gain on the reference response.
            terms = np.array([usual, np.ones(len(usual)), np.arange(len(usual))]).T
            if abs(np.linalg.lstsq(terms, response, rcond=None)[0][0]) < _MIN_SERVO_GAIN:
                yield WiringMistake("dead", "servo", (name,))
