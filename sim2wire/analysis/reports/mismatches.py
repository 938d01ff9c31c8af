"""Find how a robot differs from its model, by testing which change best predicts its log."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sim2wire.analysis.log_arrays import Floats, LogArrays
from sim2wire.analysis.reports.cause import CERTAIN, Cause, sensor_cause, trailing_unchanged_ticks
from sim2wire.analysis.sysid.prediction import CandidateModel, Predictor, Trajectory, nominal_model
from sim2wire.envs.robot.task import RobotTask
from sim2wire.runtime.bringup.preflight.findings import finding
from sim2wire.runtime.bringup.preflight.mistakes import WiringMistake, candidate_mistakes
from sim2wire.spec.channels import ACCELERATION

# Only the end of the log is tested, in `_SEGMENTS` segments that are each `_SEGMENT_S` long.
_LAST_S = 6.0
_SEGMENT_S = 0.12
_SEGMENTS = 32
# A change is reported only if it divides the prediction error by at least this much.
_MIN_IMPROVEMENT = 1.15
_MIN_COMBINED_IMPROVEMENT = 1.3
_MAX_CAUSES = 4
# An encoder is stuck if it is still for this long, while the model moves it by more than
# `_STUCK_COUNTS` in an average segment.
_STUCK_S = 0.2
_STUCK_COUNTS = 10
# The delays to add to the longest one in training.
_DELAYS_S = (0.005, 0.01, 0.015, 0.02, 0.03, 0.04, 0.05, 0.065, 0.08, 0.1, 0.13)
# The factors by which motor gain and friction are taken beyond training's ranges.
_FACTORS = (1.15, 1.4, 1.8, 2.5, 3.5, 5.0, 8.0, 13.0)
# Common mistakes of scale: quadrature counting (2 and 4), degrees (57.3) and g (0.102).
_SCALES = (2.0, 4.0, 57.3, 0.5, 0.25, 0.102)
_IDENTIFY_ADVICE = "Measure this with `sim2wire identify`, and then train on the fitted model."


class _Physics(NamedTuple):
    """A delay, and factors on the model's motor gain and on its friction and damping."""

    delay_s: float
    gain: float
    friction: float


class _Scored(NamedTuple):
    physics: _Physics
    misfit: float


class _PhysicsSearch(NamedTuple):
    baseline: _Scored
    """The best physics within training's ranges."""
    singles: list[_Scored]
    """For each parameter, the best physics with only that one outside training's range."""
    combined: _Scored
    """The best physics when all three parameters are free."""


class _Hypothesis(NamedTuple):
    """A possible cause, and the model that would result if it were true."""

    kind: str
    names: tuple[str, ...]
    claim: str
    cure: str
    candidate: CandidateModel


def find_mismatches(
    log: LogArrays, task: RobotTask, extra_mistakes: Sequence[WiringMistake]
) -> Iterator[Cause]:
    """Yield the changes to the model that make it predict the end of the log much better.

    The changes that are tried are a different delay, motor gain or friction, each possible wiring
    mistake, and `extra_mistakes`. Encoders that seem to be stuck are yielded too.
    """
    robot = task.robot
    model = nominal_model(task)
    ticks = min(max(round(_SEGMENT_S * robot.rate_hz), 4), len(log) - 1)
    trajectory = Trajectory(log, robot, slice(-round(_LAST_S * robot.rate_hz), None))
    starts = trajectory.starts(ticks, _SEGMENTS, overlapping=True)
    if ticks < 3 or not len(starts) or not robot.joint_channels:
        return
    predictor = Predictor(task, trajectory, starts, ticks)
    search = _search_physics(task, model, predictor)

    # Changing all three parameters always fits best, so it must beat a single change by a margin.
    physics = [each.physics for each in search.singles]
    single_misfit = min(each.misfit for each in search.singles)
    if single_misfit > _MIN_COMBINED_IMPROVEMENT * search.combined.misfit:
        physics.append(search.combined.physics)

    # Score each hypothesis by how much better it predicts than any physics used in training.
    tried = [x for each in physics if (x := _physics_hypothesis(task, model, each))]
    tried += _wiring_hypotheses(task, _with_physics(model, search.baseline.physics), extra_mistakes)
    improvements = search.baseline.misfit / _misfits(predictor, [x.candidate for x in tried])
    causes = _best_causes(tried, improvements, float(np.ptp(trajectory.time_s)))

    # A weak motor or high friction can also keep a joint still, so use the best-fitting physics.
    best = min([*search.singles, search.combined], key=lambda each: each.misfit)
    yield from _stuck_encoders(log, task, trajectory, ticks, _with_physics(model, best.physics))
    yield from causes


def _misfits(predictor: Predictor, candidates: Sequence[CandidateModel]) -> Floats:
    """Return each candidate's RMS prediction error, as a geometric mean over the channels.

    With a geometric mean, the ratio of two misfits doesn't depend on the channels' units.
    """
    errors = np.sqrt((predictor.errors(candidates) ** 2).mean((1, 2)))
    return np.asarray(np.exp(np.log(np.hypot(errors, predictor.noise_floors)).mean(1)))


def _search_physics(task: RobotTask, model: CandidateModel, predictor: Predictor) -> _PhysicsSearch:
    """Search for the delay, motor gain and friction that best predict the log."""

    def best_of(options: Sequence[_Physics]) -> _Scored:
        misfits = _misfits(predictor, [_with_physics(model, each) for each in options])
        return _Scored(options[int(misfits.argmin())], float(misfits.min()))

    def vary(start: _Scored, key: str, levels: list[float]) -> _Scored:
        return best_of([start.physics._replace(**{key: x}) for x in levels])

    within, beyond = _levels(task)
    baseline = _Scored(_Physics(model.delay_s, 1, 1), np.inf)
    for key, levels in within.items():
        baseline = vary(baseline, key, levels)
    singles = [vary(baseline, key, levels) for key, levels in beyond.items()]

    # One parameter can imitate another, so refining one at a time must start from a coarse grid.
    coarse = (within[key][1:2] + beyond[key][1:6:2] for key in beyond)
    combined = best_of([_Physics(*each) for each in itertools.product(*coarse)])
    for key in beyond:
        combined = vary(combined, key, within[key] + beyond[key])
    return _PhysicsSearch(baseline, singles, combined)


def _best_causes(tried: list[_Hypothesis], improvements: Floats, span_s: float) -> list[Cause]:
    """Return a cause for each hypothesis whose improvement is large, and near the largest."""
    threshold = max(_MIN_IMPROVEMENT, improvements.max() ** 0.6)
    causes: dict[tuple[str, tuple[str, ...]], Cause] = {}
    for index in np.argsort(-improvements):
        kind, names, claim, cure, _ = tried[index]
        improvement = float(improvements[index])
        if improvement >= threshold and len(causes) < _MAX_CAUSES:
            evidence = (
                "Adding this difference to the simulation makes it predict the last "
                f"{span_s:.2g} s of the log {improvement:.1f} times more accurately."
            )
            strength = min(improvement, CERTAIN / 4)
            causes.setdefault((kind, names), Cause(kind, names, claim, evidence, cure, strength))
    return list(causes.values())


def _levels(task: RobotTask) -> tuple[dict[str, list[float]], dict[str, list[float]]]:
    """Return the values to try for each parameter: those within training's range, and beyond it."""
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
    """Describe how `physics` lies outside training's ranges. Return None if it doesn't."""
    trained = task.file.simulation.randomise
    delay_s, gain, friction_factor = physics
    claims = {}
    if delay_s > (max_s := trained.delay_s[1]):
        claims["delay"] = (
            f"Commands take about {delay_s * 1000:.0f} ms to act, but training covered only up to "
            f"{max_s * 1000:.0f} ms."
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
    """Yield a hypothesis for each wiring mistake, and for each actuator having no effect."""
    for mistake in (*candidate_mistakes(task.robot, _SCALES), *extra_mistakes):
        # A mistake in the vertical acceleration is ruled out, since the run would not have started.
        channels = filter(None, map(task.robot.sensor_channels.get, mistake.names))
        affects_vertical = any((each.quantity, each.axis) == (ACCELERATION, 2) for each in channels)
        if mistake.kind != "dead" and mistake[:2] != ("scale", "motor") and not affects_vertical:
            found = finding(task.robot, mistake)
            candidate = usual._replace(mistake=mistake)
            cure = f"{found.cure} Run `sim2wire preflight` to test this."
            yield _Hypothesis(mistake.kind, mistake.names, found.problem, cure, candidate)
    for column, name in enumerate(task.robot.actuators):
        unpowered = usual._replace(gain=usual.gain * (np.arange(len(usual.gain)) != column))
        claim = f"The actuator {name} has no effect."
        yield _Hypothesis(
            "dead", (name,), claim, "Check its power supply and its wiring.", unpowered
        )


def _stuck_encoders(
    log: LogArrays, task: RobotTask, trajectory: Trajectory, ticks: int, physics: CandidateModel
) -> Iterator[Cause]:
    """Yield each encoder whose reading has stopped changing, although the model has it moving."""
    robot = task.robot
    count = len(trajectory.time_s)
    still = {name: trailing_unchanged_ticks(log[name]) for name in robot.joint_channels}
    # If nothing else can be seen to move, the whole robot may simply be at rest.
    others_move = min(still.values()) < ticks or bool(robot.gravity_sensors)
    for column, (name, encoder) in enumerate(robot.joint_channels.items()):
        if still[name] < max(_STUCK_S * robot.rate_hz, ticks + 1) or not others_move:
            continue
        starts = np.arange(max(count - still[name], count - 8 * ticks, 0), count - ticks)
        predicted = Predictor(task, trajectory, starts, ticks).predict([physics])[0]
        moves = float(np.ptp(predicted[..., column], axis=1).mean())
        if moves > _STUCK_COUNTS * encoder.resolution:
            evidence = (
                f"Its reading didn't change in the last {still[name] * robot.period_s:.2g} s, but "
                f"the model predicts a movement of {moves:.2g} {encoder.unit} every {ticks} ticks."
            )
            yield sensor_cause(
                "dead", name, "is stuck, or its joint is jammed", evidence, CERTAIN / 3
            )
