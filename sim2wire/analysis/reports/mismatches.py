"""Change one thing in the model at a time, and see which change predicts a log best."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sim2wire.analysis.log_arrays import Floats, LogArrays
from sim2wire.analysis.reports.cause import CERTAIN, Cause, of_a_sensor, unchanged_ticks
from sim2wire.analysis.sysid.prediction import Guess, Predictor, Recording, as_modelled
from sim2wire.envs.robot.task import RobotTask
from sim2wire.runtime.bringup.preflight.findings import finding
from sim2wire.runtime.bringup.preflight.mistakes import WiringMistake, suspects
from sim2wire.spec.channels import ACCELERATION

_LAST_S, _STRETCH_S, _STRETCHES = 6.0, 0.12, 32
_WORTH_NAMING, _WORTH_COMBINING, _MOST_NAMED = 1.15, 1.3, 4
_STUCK_S, _STUCK_COUNTS = 0.2, 10
_DELAYS_S = (0.005, 0.01, 0.015, 0.02, 0.03, 0.04, 0.05, 0.065, 0.08, 0.1, 0.13)
_FACTORS = (1.15, 1.4, 1.8, 2.5, 3.5, 5.0, 8.0, 13.0)
_SCALES = (2.0, 4.0, 57.3, 0.5, 0.25, 0.102)
_IDENTIFY = "`sim2wire identify` measures it, so that you can train for it."


class _Physics(NamedTuple):
    """The last two are factors on the model's."""

    delay_s: float
    gain: float
    friction: float


class _Suspect(NamedTuple):
    kind: str
    names: tuple[str, ...]
    claim: str
    cure: str
    guess: Guess


def mismatches(
    flight: LogArrays, task: RobotTask, more: Sequence[WiringMistake]
) -> Iterator[Cause]:
    """`more` are mistakes to try, beside every one of wiring."""
    robot, model = task.robot, as_modelled(task)
    ticks = min(max(round(_STRETCH_S * robot.rate_hz), 4), len(flight) - 1)
    recording = Recording(flight, robot, slice(-round(_LAST_S * robot.rate_hz), None))
    starts = recording.starts(ticks, _STRETCHES, overlapping=True)
    if ticks < 3 or not len(starts) or not robot.joint_channels:
        return
    predictor = Predictor(task, recording, starts, ticks)

    def misfits(guesses: Sequence[Guess]) -> Floats:
        errors = np.sqrt((predictor.errors(guesses) ** 2).mean((1, 2)))
        return np.asarray(np.exp(np.log(np.hypot(errors, predictor.floors)).mean(1)))

    def best_of(options: Sequence[_Physics]) -> tuple[_Physics, float]:
        found = misfits([_guess(model, each) for each in options])
        return options[int(found.argmin())], float(found.min())

    within, beyond = _levels(task)
    usual, usual_misfit = _Physics(model.delay_s, 1, 1), np.inf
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
        alone_misfit > _WORTH_COMBINING * misfit
    )

    tried = [x for each in physics if (x := _of_physics(task, model, each))]
    tried += _of_wiring(task, _guess(model, usual), more)
    gains = usual_misfit / misfits([each.guess for each in tried])
    span_s = np.ptp(recording.time_s)
    named: dict[tuple[str, tuple[str, ...]], Cause] = {}
    for index in np.argsort(-gains):
        (kind, names, claim, cure, _), gain = tried[index], float(gains[index])
        if gain >= max(_WORTH_NAMING, gains.max() ** 0.6) and len(named) < _MOST_NAMED:
            evidence = (
                f"With that change, the error in predicting the last {span_s:.2g} s "
                f"is {gain:.1f} times smaller than with any physics met in training."
            )
            strength = min(gain, CERTAIN / 4)
            named.setdefault((kind, names), Cause(kind, names, claim, evidence, cure, strength))
    # Weak or stiff, a live joint may stand still too.
    stillest, _ = min([*singles, (together, misfit)], key=lambda each: each[1])
    yield from _stuck_encoders(flight, task, recording, ticks, _guess(model, stillest))
    yield from named.values()


def _levels(task: RobotTask) -> tuple[dict[str, list[float]], dict[str, list[float]]]:
    """Within training's ranges, and beyond them."""
    trained = task.file.simulation.randomise
    delays_s, gains, frictions = trained.delay_s, trained.motor_gain, trained.friction
    within = dict(zip(_Physics._fields, (delays_s, gains, frictions), strict=True))
    return {key: [low, (low + high) / 2, high] for key, (low, high) in within.items()}, {
        "delay_s": [delays_s[1] + extra_s for extra_s in _DELAYS_S],
        "gain": [gains[0] / x for x in _FACTORS] + [gains[1] * x for x in _FACTORS[:4]],
        "friction": [frictions[1] * x for x in _FACTORS],
    }


def _guess(model: Guess, physics: _Physics) -> Guess:
    delay_s, gain, times = physics
    rubbing = {"damping": model.damping * times, "friction": model.friction * times}
    return model._replace(delay_s=delay_s, gain=model.gain * gain, **rubbing)  # type: ignore[arg-type]


def _of_physics(task: RobotTask, model: Guess, physics: _Physics) -> _Suspect | None:
    trained, (delay_s, gain, times), claims = task.file.simulation.randomise, physics, {}
    if delay_s > (most_s := trained.delay_s[1]):
        claims["delay"] = (
            f"Commands take about {delay_s * 1000:.0f} ms to act, and up to {most_s * 1000:.0f} ms "
            "in training."
        )
    if not trained.motor_gain[0] <= gain <= trained.motor_gain[1]:
        strength = f"The motors are about {gain:.1f} times as strong as the model's."
        claims["weak" if gain < 1 else "strong"] = strength
    if times > trained.friction[1]:
        claims["friction"] = f"The joints have about {times:.2g} times the model's friction."
    kind, claim = "+".join(claims), " ".join(claims.values())
    return _Suspect(kind, (), claim, _IDENTIFY, _guess(model, physics)) if claims else None


def _of_wiring(task: RobotTask, usual: Guess, more: Sequence[WiringMistake]) -> Iterator[_Suspect]:
    for mistake in (*suspects(task.robot, _SCALES), *more):
        # A run doesn't start with a wrong sense of up.
        channels = filter(None, map(task.robot.sensor_channels.get, mistake.names))
        upended = any((each.quantity, each.axis) == (ACCELERATION, 2) for each in channels)
        if mistake.kind != "dead" and mistake[:2] != ("scale", "motor") and not upended:
            found, guess = finding(task.robot, mistake), usual._replace(mistake=mistake)
            cure = f"{found.cure} `sim2wire preflight` tests it."
            yield _Suspect(mistake.kind, mistake.names, found.problem, cure, guess)
    for column, name in enumerate(task.robot.actuators):
        limp = usual._replace(gain=usual.gain * (np.arange(len(usual.gain)) != column))
        claim = f"The actuator {name} does nothing."
        yield _Suspect("dead", (name,), claim, "Check its power and its leads.", limp)


def _stuck_encoders(
    flight: LogArrays, task: RobotTask, recording: Recording, ticks: int, physics: Guess
) -> Iterator[Cause]:
    """One that stopped dead, or never moved while others did, where the model has it moving."""
    robot, count = task.robot, len(recording.time_s)
    still = {name: unchanged_ticks(flight[name]) for name in robot.joint_channels}
    others_move = min(still.values()) < ticks or bool(robot.gravity_sensors)
    for column, (name, encoder) in enumerate(robot.joint_channels.items()):
        if still[name] < max(_STUCK_S * robot.rate_hz, ticks + 1) or not others_move:
            continue
        starts = np.arange(max(count - still[name], count - 8 * ticks, 0), count - ticks)
        predicted = Predictor(task, recording, starts, ticks).predict([physics])[0]
        moves = float(np.ptp(predicted[..., column], axis=1).mean())
        if moves > _STUCK_COUNTS * encoder.resolution:
            evidence = (
                f"It kept one count for the last {still[name] * robot.period_s:.2g} s, where the "
                f"model moves it by {moves:.2g} {encoder.unit} in every {ticks} ticks."
            )
            yield of_a_sensor("dead", name, "is stuck, or its joint is", evidence, CERTAIN / 3)
