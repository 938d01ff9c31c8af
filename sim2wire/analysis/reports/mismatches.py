"""Change one thing in the model at a time, and see which change predicts a log best."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sim2wire.analysis.log_arrays import Floats, LogArrays
from sim2wire.analysis.reports.cause import CERTAIN, Cause, sensor_cause, trailing_unchanged_ticks
from sim2wire.analysis.sysid.prediction import CandidateModel, Predictor, Trajectory, nominal_model
from sim2wire.envs.robot.task import RobotTask
from sim2wire.runtime.bringup.preflight.findings import finding
from sim2wire.runtime.bringup.preflight.mistakes import WiringMistake, suspects
from sim2wire.spec.channels import ACCELERATION

_LAST_S = 6.0
_SEGMENT_S = 0.12
_SEGMENTS = 32
_MIN_IMPROVEMENT = 1.15
_MIN_COMBINED_IMPROVEMENT = 1.3
_MAX_CAUSES = 4
_STUCK_S = 0.2
_STUCK_COUNTS = 10
_DELAYS_S = (0.005, 0.01, 0.015, 0.02, 0.03, 0.04, 0.05, 0.065, 0.08, 0.1, 0.13)
_FACTORS = (1.15, 1.4, 1.8, 2.5, 3.5, 5.0, 8.0, 13.0)
_SCALES = (2.0, 4.0, 57.3, 0.5, 0.25, 0.102)
_IDENTIFY_ADVICE = "`sim2wire identify` measures it, so that you can train for it."


class _Physics(NamedTuple):
    """The last two are factors on the model's."""

    delay_s: float
    gain: float
    friction: float


class _Hypothesis(NamedTuple):
    kind: str
    names: tuple[str, ...]
    claim: str
    cure: str
    candidate: CandidateModel


def find_mismatches(
    log: LogArrays, task: RobotTask, extra_mistakes: Sequence[WiringMistake]
) -> Iterator[Cause]:
    """`extra_mistakes` are mistakes to try, beside every one of wiring."""
    robot = task.robot
    model = nominal_model(task)
    ticks = min(max(round(_SEGMENT_S * robot.rate_hz), 4), len(log) - 1)
    trajectory = Trajectory(log, robot, slice(-round(_LAST_S * robot.rate_hz), None))
    starts = trajectory.starts(ticks, _SEGMENTS, overlapping=True)
    if ticks < 3 or not len(starts) or not robot.joint_channels:
        return
    predictor = Predictor(task, trajectory, starts, ticks)

    def misfits(candidates: Sequence[CandidateModel]) -> Floats:
        errors = np.sqrt((predictor.errors(candidates) ** 2).mean((1, 2)))
        return np.asarray(np.exp(np.log(np.hypot(errors, predictor.noise_floors)).mean(1)))

    def best_of(options: Sequence[_Physics]) -> tuple[_Physics, float]:
        found = misfits([_with_physics(model, each) for each in options])
        return options[int(found.argmin())], float(found.min())

    within, beyond = _levels(task)
    usual = _Physics(model.delay_s, 1, 1)
    usual_misfit = np.inf
    for key, levels in within.items():
        usual, usual_misfit = best_of([usual._replace(**{key: x}) for x in levels])
    singles = [best_of([usual._replace(**{key: x}) for x in y]) for key, y in beyond.items()]
    alone_misfit = min(misfit for _, misfit in singles)
    # One can stand in for another, so a search by one at a time must start from a grid.
    coarse = (within[key][1:2] + beyond[key][1:6:2] for key in beyond)
    together, misfit = best_of([_Physics(*each) for each in itertools.product(*coarse)])
    for key in beyond:
        together, misfit = best_of(
            [together._replace(**{key: x}) for x in within[key] + beyond[key]]
        )
    physics = [each for each, _ in singles] + [together] * (
        alone_misfit > _MIN_COMBINED_IMPROVEMENT * misfit
    )

    tried = [x for each in physics if (x := _physics_hypothesis(task, model, each))]
    tried += _wiring_hypotheses(task, _with_physics(model, usual), extra_mistakes)
    gains = usual_misfit / misfits([each.candidate for each in tried])
    span_s = np.ptp(trajectory.time_s)
    named: dict[tuple[str, tuple[str, ...]], Cause] = {}
    for index in np.argsort(-gains):
        kind, names, claim, cure, _ = tried[index]
        gain = float(gains[index])
        if gain >= max(_MIN_IMPROVEMENT, gains.max() ** 0.6) and len(named) < _MAX_CAUSES:
            evidence = (
                f"With that change, the error in predicting the last {span_s:.2g} s "
                f"is {gain:.1f} times smaller than with any physics met in training."
            )
            strength = min(gain, CERTAIN / 4)
            named.setdefault((kind, names), Cause(kind, names, claim, evidence, cure, strength))
    # Weak or stiff, a live joint may stand still too.
    stillest, _ = min([*singles, (together, misfit)], key=lambda each: each[1])
    yield from _stuck_encoders(log, task, trajectory, ticks, _with_physics(model, stillest))
    yield from named.values()


def _levels(task: RobotTask) -> tuple[dict[str, list[float]], dict[str, list[float]]]:
    """Within training's ranges, and beyond them."""
    trained = task.file.simulation.randomise
    delays_s = trained.delay_s
    gains = trained.motor_gain
    frictions = trained.friction
    within = dict(zip(_Physics._fields, (delays_s, gains, frictions), strict=True))
    return {key: [low, (low + high) / 2, high] for key, (low, high) in within.items()}, {
        "delay_s": [delays_s[1] + extra_s for extra_s in _DELAYS_S],
        "gain": [gains[0] / x for x in _FACTORS] + [gains[1] * x for x in _FACTORS[:4]],
        "friction": [frictions[1] * x for x in _FACTORS],
    }


def _with_physics(model: CandidateModel, physics: _Physics) -> CandidateModel:
    delay_s, gain, friction_factor = physics
    losses = {
        "damping": model.damping * friction_factor,
        "friction": model.friction * friction_factor,
    }
    return model._replace(delay_s=delay_s, gain=model.gain * gain, **losses)  # type: ignore[arg-type]


def _physics_hypothesis(
    task: RobotTask, model: CandidateModel, physics: _Physics
) -> _Hypothesis | None:
    trained = task.file.simulation.randomise
    delay_s, gain, friction_factor = physics
    claims = {}
    if delay_s > (max_s := trained.delay_s[1]):
        claims["delay"] = (
            f"Commands take about {delay_s * 1000:.0f} ms to act, and up to {max_s * 1000:.0f} ms "
            "in training."
        )
    if not trained.motor_gain[0] <= gain <= trained.motor_gain[1]:
        strength = f"The motors are about {gain:.1f} times as strong as the model's."
        claims["weak" if gain < 1 else "strong"] = strength
    if friction_factor > trained.friction[1]:
        claims["friction"] = (
            f"The joints have about {friction_factor:.2g} times the model's friction."
        )
    kind = "+".join(claims)
    claim = " ".join(claims.values())
    return (
        _Hypothesis(kind, (), claim, _IDENTIFY_ADVICE, _with_physics(model, physics))
        if claims
        else None
    )


def _wiring_hypotheses(
    task: RobotTask, usual: CandidateModel, extra_mistakes: Sequence[WiringMistake]
) -> Iterator[_Hypothesis]:
    for mistake in (*suspects(task.robot, _SCALES), *extra_mistakes):
        # A run doesn't start with a wrong sense of up.
        channels = filter(None, map(task.robot.sensor_channels.get, mistake.names))
        affects_vertical = any((each.quantity, each.axis) == (ACCELERATION, 2) for each in channels)
        if mistake.kind != "dead" and mistake[:2] != ("scale", "motor") and not affects_vertical:
            found = finding(task.robot, mistake)
            candidate = usual._replace(mistake=mistake)
            cure = f"{found.cure} `sim2wire preflight` tests it."
            yield _Hypothesis(mistake.kind, mistake.names, found.problem, cure, candidate)
    for column, name in enumerate(task.robot.actuators):
        unpowered = usual._replace(gain=usual.gain * (np.arange(len(usual.gain)) != column))
        claim = f"The actuator {name} does nothing."
        yield _Hypothesis("dead", (name,), claim, "Check its power and its leads.", unpowered)


def _stuck_encoders(
    log: LogArrays, task: RobotTask, trajectory: Trajectory, ticks: int, physics: CandidateModel
) -> Iterator[Cause]:
    """One that stopped dead, or never moved while others did, where the model has it moving."""
    robot = task.robot
    count = len(trajectory.time_s)
    still = {name: trailing_unchanged_ticks(log[name]) for name in robot.joint_channels}
    others_move = min(still.values()) < ticks or bool(robot.gravity_sensors)
    for column, (name, encoder) in enumerate(robot.joint_channels.items()):
        if still[name] < max(_STUCK_S * robot.rate_hz, ticks + 1) or not others_move:
            continue
        starts = np.arange(max(count - still[name], count - 8 * ticks, 0), count - ticks)
        predicted = Predictor(task, trajectory, starts, ticks).predict([physics])[0]
        moves = float(np.ptp(predicted[..., column], axis=1).mean())
        if moves > _STUCK_COUNTS * encoder.resolution:
            evidence = (
                f"It kept one count for the last {still[name] * robot.period_s:.2g} s, where the "
                f"model moves it by {moves:.2g} {encoder.unit} in every {ticks} ticks."
            )
            yield sensor_cause("dead", name, "is stuck, or its joint is", evidence, CERTAIN / 3)
