"""Find and rank the likely causes of a robot run's failure."""

from collections.abc import Iterator

import numpy as np

from sim2wire.analysis.log_arrays import LogArrays
from sim2wire.analysis.reports.cause import CERTAIN, Cause, sensor_cause, trailing_unchanged_ticks
from sim2wire.analysis.reports.mismatches import find_mismatches
from sim2wire.envs.robot.task import RobotTask
from sim2wire.runtime.bringup.preflight.findings import finding
from sim2wire.runtime.bringup.preflight.mistakes import WiringMistake
from sim2wire.runtime.bringup.preflight.rest_pose import REST_POSE_WITHIN_RAD
from sim2wire.spec.channels import JointChannel
from sim2wire.spec.limits import MISSED_WINDOW_TICKS, Limits
from sim2wire.spec.robot import change_input

# The reasons for a stop that are causes in themselves. Any other, such as a fall, is a symptom.
_KIND_BY_STOP_REASON = {
    **dict.fromkeys(("link", "missed", "watchdog", "stale", "clock"), "link"),
    **{
        reason: reason
        for reason in ("reset", "emergency-stop", "heat", "voltage", "servo", "device")
    },
    **{reason: reason for reason in ("setpoint", "not-still", "command", "slew")},
}
# A cause that is tested on the model is listed only if its strength is at least 1.15. These two are
# lower, so they rank after every such cause.
_OFFSET_STRENGTH = 1.12
_SYMPTOM_STRENGTH = 1.1
# A noisy sensor counts as stuck after this many identical readings.
_STUCK_TICKS = 8
# These are the fractions of ticks above which readings outside training's range, and missed ticks,
# are reported.
_OUTSIDE_FRACTION = 0.02
_MISSED_FRACTION = 0.05
# A command chatters if it changes this many times as much as in simulation.
_CHATTER_FACTOR = 3.0


def likely_causes(log: LogArrays, task: RobotTask | None) -> list[Cause]:
    """Return the causes that the log supports, most likely first.

    Without a `task` there is no model, so wiring mistakes and wrong physics are not tested.
    """
    causes = list(_from_the_guard(log))
    if len(log) > 1:
        causes += [*_from_the_readings(log), *_from_the_ranges(log)]
        # If a preflight stopped the run, it has already compared the robot with the model, and more
        # reliably than a log can.
        is_diagnosed = (log.ending or {}).get("stopped_by") == "preflight"
        if task and not (log.header.get("dry_run") or is_diagnosed):
            causes += find_mismatches(log, task, _far_from_rest(log))
    return sorted(causes, key=lambda cause: -cause.strength)


def _from_the_guard(log: LogArrays) -> Iterator[Cause]:
    """Yield the fault that stopped the run, if there was one."""
    ending = log.ending or {}
    if fault := ending.get("fault"):
        reason = str(ending.get("stopped_by"))
        # A version 1 log has only the whole message.
        claim = str(ending.get("problem") or fault)
        cure = str(ending.get("cure") or "")
        evidence = f"The run stopped on `{reason}`, after {len(log):,} ticks."
        strength = CERTAIN if reason in _KIND_BY_STOP_REASON else _SYMPTOM_STRENGTH
        yield Cause(_KIND_BY_STOP_REASON.get(reason, reason), (), claim, evidence, cure, strength)


def _from_the_readings(log: LogArrays) -> Iterator[Cause]:
    """Yield the causes that show without a model: missed ticks, a wrong zero or a failed sensor."""
    robot = log.robot
    ticks = log.ticks
    missed = 1 - len(log) / (ticks[-1] - ticks[0] + 1)
    limits = log.tolerances.limits if log.tolerances else {}
    allowed = Limits.of(robot).missed_ticks / MISSED_WINDOW_TICKS
    limited_by = "the guard allows"
    if "missed" in limits:
        allowed = limits["missed"][1]
        limited_by = "in simulation the policy tolerates"
    if missed > _MISSED_FRACTION:
        evidence = f"The run missed {missed:.0%} of its ticks, and {limited_by} {allowed:.0%}."
        strength = CERTAIN / 2 if missed > allowed else 1 + missed / max(allowed, 1e-3) / 2
        cure = "Run `sim2wire doctor` to measure the link and the host."
        yield Cause("link", (), "Ticks were missed.", evidence, cure, strength)
    # If several servos are off, the robot was probably just not in its rest pose.
    if len(offsets := _far_from_rest(log)) == 1:
        found = finding(robot, offsets[0])
        evidence = "It is the only servo that started far from the rest pose."
        yield Cause("offset", found.names, found.problem, evidence, found.cure, _OFFSET_STRENGTH)
    for name, channel in robot.sensor_channels.items():
        values = log[name]
        if not np.isfinite(values[-1]):
            yield sensor_cause(
                "dead", name, "gave an invalid reading", f"Its last reading is {values[-1]}."
            )
        elif isinstance(channel, JointChannel):
            steps = np.abs(log[change_input(name)])
            max_step = channel.max_speed * robot.period_s
            if steps[-1] > max_step and steps[-1] > 3 * steps[-4:-1].max():
                moved = (
                    f"In the last two ticks, its reading changed by {steps[-2]:.2g} and "
                    f"{steps[-1]:.2g}."
                )
                yield sensor_cause("jump", name, "jumped", moved)
        elif channel.always_noisy and (still := trailing_unchanged_ticks(values)) >= _STUCK_TICKS:
            evidence = (
                f"Its last {still:,} readings are identical, but a working sensor always has some "
                "noise."
            )
            yield sensor_cause("dead", name, "is stuck", evidence)


def _far_from_rest(log: LogArrays) -> list[WiringMistake]:
    """Return an offset mistake for each servo that started far from the rest pose.

    A servo with a wrong zero would seem to start there.
    """
    robot = log.robot
    began = {
        x: float(log[x][0])
        for x in robot.integrated_actuators
        if robot.actuators[x].kind == "position"
    }
    far = {name: angle for name, angle in began.items() if abs(angle) > REST_POSE_WITHIN_RAD}
    return [WiringMistake("offset", "servo", (name,), angle) for name, angle in far.items()]


def _from_the_ranges(log: LogArrays) -> Iterator[Cause]:
    """Yield the ways in which readings and commands differ from those in simulation.

    These are more often symptoms than causes, so they have the lowest strengths.
    """
    if not (known := log.tolerances):
        return
    outside = {}
    for name, (low, high) in known.inputs.items():
        if name in log.robot.sensor_channels:
            margin = (high - low) / 10
            outside[name] = float(((log[name] < low - margin) | (log[name] > high + margin)).mean())
    if out_of_range := {
        name: fraction for name, fraction in outside.items() if fraction > _OUTSIDE_FRACTION
    }:
        evidence = ", ".join(
            f"{name} for {fraction:.0%} of the run" for name, fraction in out_of_range.items()
        )
        cure = "Use `scatter` in task.py to start more training episodes in those states."
        yield Cause(
            "untrained",
            (*out_of_range,),
            "The robot reached states that training never covered.",
            f"These readings were outside their range in training: {evidence}.",
            cure,
            1.05,
        )
    for name, usual in known.chatter.items():
        steps = np.nan_to_num(np.diff(log[f"action {name}"]))
        chatter = float(np.sqrt((steps**2).mean()) / np.ptp(log.robot.actuators[name].range))
        if chatter > max(_CHATTER_FACTOR * usual, 0.02):
            evidence = (
                f"It changes by {chatter:.0%} of its range per tick, compared with {usual:.1%} in "
                "simulation."
            )
            cure = (
                "Look for delay or sensor noise, or set the actuator's `smoothing_s` and train "
                "again."
            )
            yield Cause(
                "chatter", (name,), f"The command for {name} chatters.", evidence, cure, 1.02
            )
