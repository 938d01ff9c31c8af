"""Detect a reversed or swapped servo from the load that gravity puts on it, in two poses.

A servo follows its goal however it is mounted, so its position shows nothing. But the load that it
reports shows which way gravity pulls its joint, and how hard. Loads are fractions of the servo's
torque limit. Costs and evidence are in nats, as in likelihood.py.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from sim2wire.runtime.bringup.preflight.device_rig import DeviceRig, Playback
from sim2wire.runtime.bringup.preflight.diagnosis import DECISIVE_NATS, TIE_NATS, Diagnosis
from sim2wire.runtime.bringup.preflight.likelihood import Rewiring, negative_log_likelihood
from sim2wire.runtime.bringup.preflight.mistakes import WiringMistake
from sim2wire.runtime.bringup.preflight.nudges import Floats, held, ticks_in, within_range
from sim2wire.spec.limits import Limits
from sim2wire.spec.policy_file.reference_responses import SecondPose
from sim2wire.spec.robot import Robot

SWING_RAD = 0.08
"""Each pose is approached from this far on each side, so that friction cancels."""
_RAMP_RAD_S = 0.4  # The speed of the move between poses.
_SETTLING_S = 0.3  # The wait after each move.
_AVERAGED_S = 0.16  # The time over which a load is then measured.
_CLEAR_LAG_RAD = 0.02  # A servo that is this far from its goal must be pushing toward it.

_NOISE = 0.012  # The standard deviation of a measured load.
_MODEL_ERROR = 0.2  # The model's standard error, as a fraction of the load.
_UNLOADED = 0.04  # A servo with a smaller load than this carries no weight.
_CLEAR_PUSH = 0.03  # A lagging servo's load must change by this much for its sign to be trusted.
# The factors that are tried on all loads together, to allow for a weaker supply or heavier parts.
_SCALES = np.geomspace(0.6, 3, 9)
_TIMES_MEASURED = 2  # Each load is the mean of two measurements, so its cost counts twice.
_MAX_MISFIT = 4.0  # In standard deviations. If any load fits worse, the loads are not used.
# To count on ruling a mistake out, the model must predict this many times the evidence that is
# needed.
_EVIDENCE_MARGIN = 1.5


def resolve_doubts(
    robot: Robot, poses: SecondPose, rig: DeviceRig, doubts: dict[WiringMistake, float]
) -> Diagnosis:
    """Test the doubts against the loads in the rest pose and, if needed, in the second pose."""
    model = LoadModel.of(robot, poses)
    rest, second = model.goals

    def measure(pose: Floats) -> Floats | None:
        return rig.until_undisturbed(partial(_measure_loads, pose, robot, rig))

    at_rest = measure(rest)
    if at_rest is None or not (
        found := _diagnose(model.at_rest(), np.array([at_rest] * 2), doubts)
    ):
        return Diagnosis([], {}, doubts)
    # The second pose was checked for safety only with the mistakes that the rest pose can't reveal.
    # If any other mistake is still possible, don't move there.
    left = [each for each in found.doubts if _is_single_servo_mistake(each)]
    safe_with = model.at_rest().undecided(left)
    if not left or len(safe_with) < len(left) or np.array_equal(rest, second):
        return found
    bent = measure(second)
    rig.until_undisturbed(lambda _: rig.play(_ramp(rig.at_rest(), rest, robot)))
    if bent is None:
        return found
    return _diagnose(model, np.array([at_rest, bent]), doubts) or found


def _measure_loads(pose: Floats, robot: Robot, rig: DeviceRig, is_repeat: bool) -> Floats | None:
    """Measure each servo's load in a pose, approached from above and from below.

    Return None if the sign of the loads can't be determined.
    """
    low, high = within_range(pose - SWING_RAD, robot), within_range(pose + SWING_RAD, robot)
    rig.play(np.vstack([_ramp(rig.at_rest(), low, robot), held(low, _SETTLING_S, robot)]))
    swing_s = 2 * SWING_RAD / min(Limits.of(robot).steps_per_tick) * robot.period_s
    moves = [
        rig.play_and_record(held(goal, swing_s + _SETTLING_S + _AVERAGED_S, robot))
        for goal in (high, pose, low, pose)
    ]
    settled = [np.median(x.loads[-ticks_in(_AVERAGED_S, robot) :], axis=0) for x in moves[1::2]]
    sign = _sign_of_loads(robot, Playback(*map(np.vstack, zip(*moves, strict=True))))
    return None if sign is None else np.asarray(sign * np.mean(settled, axis=0))


def _sign_of_loads(robot: Robot, playback: Playback) -> float | None:
    """Return 1 or -1 to make a push in the positive direction positive, or None if unclear.

    Manufacturers differ on the sign of a load. But a servo that lags always pushes toward its goal.
    """
    own_channels = [list(robot.sensor_channels).index(name) for name in robot.actuators]
    lags = playback.applied - playback.readings[:, own_channels]
    lags -= np.median(lags, axis=0)
    pushes = playback.loads - np.median(playback.loads, axis=0)
    is_lagging = np.abs(lags) > _CLEAR_LAG_RAD
    toward_goal = (pushes * np.sign(lags) * is_lagging).sum(0) / np.maximum(is_lagging.sum(0), 1)
    for sign in (1.0, -1.0):
        if (sign * toward_goal > _CLEAR_PUSH).all():
            return sign
    return None


def _ramp(start: Floats, end: Floats, robot: Robot) -> Floats:
    """Return goals that move slowly in a straight line from `start` to `end`, one for each tick."""
    step = min(_RAMP_RAD_S * robot.period_s, *Limits.of(robot).steps_per_tick)
    ticks = max(int(np.ceil(np.abs(end - start).max() / step)), 1)
    return np.linspace(start, end, ticks + 1)[1:]


class LoadModel(NamedTuple):
    """The loads that gravity puts on each servo near two poses."""

    names: list[str]
    goals: Floats
    loads: Floats
    """`goals` and `loads` are both `[pose, servo]`."""
    slopes: Floats
    """How each load changes with each joint's angle, per rad."""

    @classmethod
    def of(cls, robot: Robot, poses: SecondPose) -> "LoadModel":
        goals, loads = [poses.rest_goals, poses.goals], [poses.rest_loads, poses.loads]
        return cls(list(robot.actuators), np.array(goals), np.array(loads), np.array(poses.slopes))

    def at_rest(self) -> "LoadModel":
        """Return the model for measuring in the rest pose alone: both of its poses are that one."""
        return self._replace(goals=self.goals[[0, 0]], loads=self.loads[[0, 0]])

    def undecided(self, mistakes: Sequence[WiringMistake]) -> dict[WiringMistake, float]:
        """Return the mistakes that a correct arm's loads might not rule out.

        Each maps to how many nats of evidence are missing.
        """
        shortfalls = self.evidence(self.loads, mistakes) + _EVIDENCE_MARGIN * DECISIVE_NATS
        return {x: y for x, y in zip(mistakes, shortfalls.tolist(), strict=True) if y > 0}

    def with_mistakes(self, mistakes: Sequence[WiringMistake]) -> Floats:
        """Predict the loads with each mistake, as `[mistake, pose, servo]`.

        A miswired arm takes a different pose from the commanded one, which changes its loads too.
        """
        predictions = []
        for mistake in mistakes:
            rewiring = Rewiring.of([mistake], self.names)
            moved = rewiring.apply(self.goals)[:, 0] - self.goals
            predictions.append(rewiring.apply(self.loads + moved @ self.slopes.T)[:, 0])
        return np.reshape(predictions, (len(mistakes), *self.loads.shape))

    def changed(self, mistake: WiringMistake) -> "LoadModel":
        """Return the model with one more mistake applied."""
        rewiring = Rewiring.of([mistake], self.names)
        slopes = rewiring.apply(rewiring.apply(self.slopes)[:, 0].T)[:, 0].T
        return self._replace(loads=self.with_mistakes([mistake])[0], slopes=slopes)

    def evidence(self, measured: Floats, mistakes: Sequence[WiringMistake]) -> Floats:
        """Return how many nats each mistake lowers the cost of the measured loads by."""
        costs = _costs(measured, np.concatenate([[self.loads], self.with_mistakes(mistakes)]))
        return np.asarray(costs[0] - costs[1:])


def _errors(measured: Floats, predicted: Floats) -> tuple[Floats, Floats]:
    """Return the errors and their variances, as `[scale, prediction, pose, servo]`.

    The second pose is compared by its change from the first, because an error in a mass affects
    both poses alike.
    """
    seen, expected = (np.diff(each, axis=-2, prepend=0) for each in (measured, predicted))
    scaled = _SCALES[:, None, None, None] * expected
    return seen - scaled, _NOISE**2 + _MODEL_ERROR**2 * (scaled**2 + seen**2) / 2


def _costs(measured: Floats, predicted: Floats) -> Floats:
    """Return the cost of each prediction, at the scale that fits it best."""
    return np.asarray(
        _TIMES_MEASURED * negative_log_likelihood(*_errors(measured, predicted)).sum((2, 3)).min(0)
    )


def _is_single_servo_mistake(doubt: WiringMistake) -> bool:
    return doubt.part == "servo" and (doubt.kind == "swapped" or len(doubt.names) == 1)


def _diagnose(
    model: LoadModel, measured: Floats, doubts: dict[WiringMistake, float]
) -> Diagnosis | None:
    """Add the evidence from the loads to that from the nudges. None if the loads fit no model."""
    single = list(filter(_is_single_servo_mistake, doubts))
    mistakes: list[WiringMistake] = []
    alternatives: dict[WiringMistake, WiringMistake] = {}
    scores: dict[WiringMistake, float] = {}
    while single:
        evidence = model.evidence(measured, single) + [doubts[each] for each in single]
        scores = dict(zip(single, evidence.tolist(), strict=True))
        best, *others = sorted(single, key=lambda each: -scores[each])
        if scores[best] < DECISIVE_NATS:
            break
        if others and scores[others[0]] > scores[best] - TIE_NATS:
            alternatives[best] = others[0]
        mistakes.append(best)
        model, single = model.changed(best), others

    errors, variances = _errors(measured, model.loads[None])
    if (np.abs(errors) / np.sqrt(variances)).max((1, 2, 3)).min() > _MAX_MISFIT:
        return None
    if mistakes:
        return Diagnosis(mistakes, alternatives, {})
    left = {each: score for each, score in (doubts | scores).items() if score > -DECISIVE_NATS}
    return Diagnosis(
        [], {}, left | _mirror_image_doubts(model, measured, doubts.keys() - left.keys())
    )


def _mirror_image_doubts(
    model: LoadModel, measured: Floats, ruled_out: set[WiringMistake]
) -> dict[WiringMistake, float]:
    """Check whether the servos that carry no weight at rest could all be reversed together."""
    at_rest = dict(zip(model.names, model.loads[0], strict=True))
    unloaded = tuple(name for name, load in at_rest.items() if abs(load) < _UNLOADED)
    settled = tuple(x for x in unloaded if WiringMistake("flipped", "servo", (x,)) in ruled_out)
    if not settled:
        return {}
    (score,) = model.evidence(measured, [WiringMistake("flipped", "servo", unloaded)])
    return (
        {WiringMistake("flipped", "servo", settled): float(score)} if score > -DECISIVE_NATS else {}
    )
