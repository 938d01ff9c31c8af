"""The likely causes of a run's failure, in order, each with its evidence."""

from collections.abc import Iterator

import numpy as np

from sim2wire.analysis.log_arrays import LogArrays
from sim2wire.analysis.reports.cause import CERTAIN, Cause, of_a_sensor, unchanged_ticks
from sim2wire.analysis.reports.mismatches import mismatches
from sim2wire.envs.robot.task import RobotTask
from sim2wire.runtime.bringup.preflight.findings import finding
from sim2wire.runtime.bringup.preflight.mistakes import WiringMistake
from sim2wire.runtime.bringup.preflight.rest_pose import REST_POSE_WITHIN_RAD
from sim2wire.spec.channels import JointChannel
from sim2wire.spec.limits import MISSED_WINDOW_TICKS, Limits
from sim2wire.spec.robot import change_input

# The guard's words that are a cause in themselves. Its others are what a cause led to.
_PLAIN = {
    **dict.fromkeys(("link", "missed", "watchdog", "stale", "clock"), "link"),
    **{word: word for word in ("reset", "emergency-stop", "heat", "voltage", "servo", "device")},
    **{word: word for word in ("setpoint", "not-still", "command", "slew")},
}
_HINTED, _BY_THE_GUARD = 1.12, 1.1
_STUCK_TICKS = 8
_OUTSIDE_SHARE, _MISSED_SHARE, _CHATTER_TIMES = 0.02, 0.05, 3.0


def likely_causes(flight: LogArrays, task: RobotTask | None) -> list[Cause]:
    causes = list(_from_the_guard(flight))
    if len(flight) > 1:
        causes += [*_from_the_readings(flight), *_from_the_ranges(flight)]
        # A preflight that has named a mistake has made a better comparison with the model.
        is_diagnosed = (flight.ending or {}).get("stopped_by") == "preflight"
        if task and not (flight.header.get("dry_run") or is_diagnosed):
            causes += mismatches(flight, task, _astray(flight))
    return sorted(causes, key=lambda cause: -cause.strength)


def _from_the_guard(flight: LogArrays) -> Iterator[Cause]:
    ending = flight.ending or {}
    if fault := ending.get("fault"):
        word = str(ending.get("stopped_by"))
        # A version 1 log has only the whole message.
        claim, cure = str(ending.get("problem") or fault), str(ending.get("cure") or "")
        evidence = f"The run stopped on `{word}`, after {len(flight):,} ticks."
        strength = CERTAIN if word in _PLAIN else _BY_THE_GUARD
        yield Cause(_PLAIN.get(word, word), (), claim, evidence, cure, strength)


def _from_the_readings(flight: LogArrays) -> Iterator[Cause]:
    robot, ticks = flight.robot, flight.ticks
    missed = 1 - len(flight) / (ticks[-1] - ticks[0] + 1)
    limits = flight.tolerances.limits if flight.tolerances else {}
    allowed, limited_by = Limits.of(robot).missed_ticks / MISSED_WINDOW_TICKS, "the guard allows"
    if "missed" in limits:
        allowed, limited_by = limits["missed"][1], "in simulation the policy tolerates"
    if missed > _MISSED_SHARE:
        evidence = f"{missed:.0%} were, and {limited_by} {allowed:.0%}."
        strength = CERTAIN / 2 if missed > allowed else 1 + missed / max(allowed, 1e-3) / 2
        cure = "`sim2wire doctor` measures the link and this computer."
        yield Cause("link", (), "Ticks were missed.", evidence, cure, strength)
    if len(astray := _astray(flight)) == 1:  # Several are more likely to have been lying so.
        found, evidence = finding(robot, astray[0]), "It alone began far from the rest pose."
        yield Cause("offset", found.names, found.problem, evidence, found.cure, _HINTED)
    for name, channel in robot.sensor_channels.items():
        values = flight[name]
        if not np.isfinite(values[-1]):
            yield of_a_sensor("dead", name, "gave no number", f"It ends in {values[-1]}.")
        elif isinstance(channel, JointChannel):
            steps, most = np.abs(flight[change_input(name)]), channel.max_speed * robot.period_s
            if steps[-1] > most and steps[-1] > 3 * steps[-4:-1].max():
                moved = f"Its last two ticks moved it by {steps[-2]:.2g} and {steps[-1]:.2g}."
                yield of_a_sensor("jump", name, "jumped", moved)
        elif channel.always_noisy and (still := unchanged_ticks(values)) >= _STUCK_TICKS:
            evidence = f"Its last {still:,} readings are the same, and a working one has noise."
            yield of_a_sensor("dead", name, "is stuck", evidence)


def _astray(flight: LogArrays) -> list[WiringMistake]:
    """Servos that began far from the rest pose, as they would seem to with a wrong zero."""
    robot = flight.robot
    began = {
        x: float(flight[x][0])
        for x in robot.integrated_actuators
        if robot.actuators[x].kind == "position"
    }
    far = {name: angle for name, angle in began.items() if abs(angle) > REST_POSE_WITHIN_RAD}
    return [WiringMistake("offset", "servo", (name,), angle) for name, angle in far.items()]


def _from_the_ranges(flight: LogArrays) -> Iterator[Cause]:
    """These are more often what a failure looks like than why it came, so they come last."""
    if not (known := flight.tolerances):
        return
    outside = {}
    for name, (low, high) in known.inputs.items():
        if name in flight.robot.sensor_channels:
            margin = (high - low) / 10
            outside[name] = float(
                ((flight[name] < low - margin) | (flight[name] > high + margin)).mean()
            )
    if strays := {name: share for name, share in outside.items() if share > _OUTSIDE_SHARE}:
        evidence = ", ".join(f"{name} for {share:.0%} of the run" for name, share in strays.items())
        cure = "Start more training episodes there, with `scatter` in task.py."
        yield Cause(
            "untrained",
            (*strays,),
            "It went where training never did.",
            f"{evidence}.",
            cure,
            1.05,
        )
    for name, usual in known.chatter.items():
        steps = np.nan_to_num(np.diff(flight[f"action {name}"]))
        chatter = float(np.sqrt((steps**2).mean()) / np.ptp(flight.robot.actuators[name].range))
        if chatter > max(_CHATTER_TIMES * usual, 0.02):
            evidence = f"It moves {chatter:.0%} of its range a tick, and {usual:.1%} in simulation."
            cure = "Look for delay or noise, or train with `smoothing_s`."
            yield Cause(
                "chatter", (name,), f"The command for {name} chatters.", evidence, cure, 1.02
            )
