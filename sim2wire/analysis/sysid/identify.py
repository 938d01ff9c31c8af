"""`identify`: fit a robot's model to its logs, and write the result to identified.toml."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sim2wire._util.files import check_output_path, copy_together, write_atomically
from sim2wire.analysis.evaluate import task_for_policy
from sim2wire.analysis.log_arrays import LogArrays
from sim2wire.analysis.reports.mismatches import find_mismatches
from sim2wire.analysis.sysid.fitting import Fit, Parameter, fit, rms_errors
from sim2wire.analysis.sysid.prediction import Predictor, Trajectory, nominal_model
from sim2wire.envs.robot.task import RobotTask
from sim2wire.runtime.bringup.excitation import excite
from sim2wire.runtime.connection import Ports
from sim2wire.runtime.policy import Policy
from sim2wire.spec import identified
from sim2wire.spec.errors import InputError, Sim2WireError
from sim2wire.spec.robot import applied_input
from sim2wire.spec.robot_file import BUNDLED
from sim2wire.train.devices import torch_threads
from sim2wire.train.runs.run_folder import make_empty_folder

_log = logging.getLogger(__name__)
MAX_LOGS = 100
_SEGMENT_S = 0.3
# An unstable robot diverges from its model quickly, so its segments are shorter.
_TOPPLING_SEGMENT_S = 0.1
_MAX_SEGMENTS = 240
_MIN_SEGMENTS = 12
# One segment in this many is held out, from the end of each log.
_HELD_OUT_EVERY = 4
# Only this much of the start of each log is used.
_MAX_LOG_S = 600
_MIN_TRAVEL_COUNTS = 10
# A log is refused if a wiring mistake predicts it this many times better than training's physics.
_MISWIRED_STRENGTH = 1.5


@dataclass(frozen=True)
class IdentifyResult:
    """What `identify` fitted, and where it wrote the result."""

    folder: Path
    """The robot folder that now has identified.toml. Train on this folder to use the fit."""
    from_a_mock: bool
    """Whether any log came from a mock. If so, the fit says nothing about a real robot."""
    parameters: list[Parameter]
    held_out_error: dict[str, tuple[float, float]]
    """Each channel's RMS prediction error on held-out segments, before and after the fit."""
    seconds: float
    """The total duration of the log segments that were used."""


def identify(
    sources: Sequence[str | Path] | str | Path,
    *,
    port: Ports | None = None,
    task: str | Path | None = None,
    out: str | Path | None = None,
    **recording: Any,
) -> IdentifyResult:
    """Estimate a robot's delay, motor gains and joint parameters, and write identified.toml.

    `sources` are logs. With `port`, give one policy file instead: the robot is then moved to record
    a log, and `recording` is passed on to `excite`.

    The file goes in the robot's folder. It goes in a copy of the folder if `out` is given, if the
    robot is bundled, or if a log came from a mock and `task` is not given.
    """
    paths = [Path(x) for x in ([sources] if isinstance(sources, str | Path) else sources)]
    if not 1 <= len(paths) <= MAX_LOGS:
        raise InputError(f"Give from 1 to {MAX_LOGS} logs, not {len(paths)}.")
    if bool(port) != (paths[0].suffix == ".onnx") or (port and paths[1:]):
        raise InputError(
            "Give either one or more logs, or one policy file together with --port to record a log."
        )
    if out and Path(out).exists() and (Path(out).is_file() or any(Path(out).iterdir())):
        raise InputError(
            f"{out} is already in use. Name a new folder with --out. To update the robot in that "
            "folder, give it as --task instead."
        )
    if port:
        policy = Policy.load(paths[0])
        # Check the task first, so that the robot doesn't move for a fit that can't be made.
        loaded = task_for_policy(policy.metadata, paths[0], task)
        if isinstance(loaded, RobotTask):
            _check_identifiable(loaded)
        ran = excite(policy, port, **recording)
        if ran.fault or not ran.log:
            kept = f" Its log is {ran.log}." if ran.log else ""
            raise Sim2WireError(f"{ran.fault or ran.log_problem or 'Nothing was recorded.'}{kept}")
        paths = [ran.log]
        _log.info("The recorded log is %s.", ran.log)

    logs = [LogArrays(path) for path in paths]
    robot = logs[0].task(task).without_identified()
    fitted, held_out = _split_segments(robot, logs)
    with torch_threads():
        _check_wiring(max(logs, key=len), robot)
        found = fit(robot, fitted)
        if not any(each.pinned for each in found.parameters):
            raise InputError(
                "The logs don't determine any parameter accurately, so nothing was written. "
                "Record a log with more movement, using `sim2wire excite`."
            )
        errors = (
            rms_errors(held_out, each).tolist() for each in (nominal_model(robot), found.best)
        )
        by_channel = dict(zip(held_out[0].compared, zip(*errors, strict=True), strict=True))
    from_a_mock = any(log.is_from_mock for log in logs)
    text = _as_toml(robot, found, _lost_fraction(logs), from_a_mock)
    folder = robot.folder
    # A bundled robot is part of the installed package, so it is never changed. A mock's fit must
    # not be mistaken for the real robot's, so it goes in a user's folder only if the user named it.
    if out or folder in BUNDLED.values() or (from_a_mock and not task):
        folder = _write_to_a_copy(robot, text, Path(out) if out else None)
    else:
        check_output_path(folder / identified.FILE)
        write_atomically(folder / identified.FILE, text.encode(), keep_previous=True)
    _warn_of_new_fit(folder / identified.FILE, from_a_mock)
    seconds = sum(float((x.time_s[:, -1] - x.time_s[:, 0]).sum()) for x in (*fitted, *held_out))
    return IdentifyResult(folder, from_a_mock, found.parameters, by_channel, seconds)


def _check_identifiable(task: RobotTask) -> None:
    """Refuse a robot whose sensors don't give the state from which a segment must start."""
    advice = "Measure its parameters by hand, and put them in its model."
    if not task.robot.joint_channels:
        raise InputError(
            f"{task.name} can't be identified, because it has no sensor of a joint's position, "
            f"such as an encoder. {advice}"
        )
    if task.model.base and not task.robot.gravity_sensors:
        raise InputError(
            f"{task.name} can't be identified, because it has a floating base but no sensor of its "
            f"orientation, such as an IMU. {advice}"
        )


def _split_segments(
    task: RobotTask, logs: list[LogArrays]
) -> tuple[list[Predictor], list[Predictor]]:
    """Cut the logs into segments. Return predictors for those to fit, and for those held out."""
    robot = task.robot
    _check_identifiable(task)
    ticks = max(
        round((_TOPPLING_SEGMENT_S if task.model.topples else _SEGMENT_S) * robot.rate_hz), 4
    )
    fitted = list[Predictor]()
    held_out = list[Predictor]()
    count = 0
    moved = False
    for log in logs:
        log.check_matches(task)
        if log.header.get("dry_run"):
            raise InputError(
                f"{log.path} is the log of a dry run, in which no motor was driven. Record a log "
                "with `sim2wire excite`."
            )
        if len(log) <= ticks:
            continue
        trajectory = Trajectory(log, robot, slice(round(_MAX_LOG_S * robot.rate_hz)))
        starts = trajectory.starts(ticks, max(_MAX_SEGMENTS // len(logs), _HELD_OUT_EVERY))
        count += len(starts)
        for column, encoder in enumerate(robot.joint_channels.values()):
            travel = trajectory.readings[:, column].max() - trajectory.readings[:, column].min()
            moved |= travel > _MIN_TRAVEL_COUNTS * encoder.resolution
        split = len(starts) - max(len(starts) // _HELD_OUT_EVERY, 1)
        for chosen, predictors in ((starts[:split], fitted), (starts[split:], held_out)):
            if len(chosen):
                predictors.append(Predictor(task, trajectory, chosen, ticks))
    if count < _MIN_SEGMENTS or not fitted:
        needed_s = _MIN_SEGMENTS * ticks * robot.period_s
        raise InputError(
            f"The logs are too short to fit. Record more than {needed_s:.2g} s, using "
            "`sim2wire excite`."
        )
    if not moved:
        raise InputError(
            "The robot hardly moves in these logs, so there is nothing to fit. Record a log with "
            "`sim2wire excite`."
        )
    return fitted, held_out


def _check_wiring(log: LogArrays, task: RobotTask) -> None:
    """Refuse a log that shows reversed or swapped channels, which would distort the fit."""
    worst = max(find_mismatches(log, task, []), key=lambda each: each.strength, default=None)
    if worst and worst.kind in ("flipped", "swapped") and worst.strength > _MISWIRED_STRENGTH:
        raise InputError(
            f"{log.path} seems to come from a miswired robot. {worst.claim} {worst.cure}"
        )


def _lost_fraction(logs: list[LogArrays]) -> float:
    """Return the fraction of ticks that were missed, or whose command was not applied."""
    lost = ticks = 0
    for log in (each for each in logs if len(each)):
        echoed = [
            name for name in log.robot.actuators if name not in log.robot.integrated_actuators
        ]
        sent = log.table([f"action {name}" for name in echoed])[:-1]
        applied = log.table([*map(applied_input, echoed)])[1:]
        span = int(log.ticks[-1] - log.ticks[0]) + 1
        lost += span - len(log) + int((sent != applied).any(1).sum())
        ticks += span
    return lost / ticks


def _write_to_a_copy(task: RobotTask, text: str, out: Path | None) -> Path:
    """Copy the robot's files, add `text` as identified.toml, and return the new robot folder."""
    existed = bool(out and out.exists())
    root = make_empty_folder(out, f"{task.robot.name}-identified")
    try:
        folder = copy_together(task.files(), root)
        write_atomically(folder / identified.FILE, text.encode())
    except BaseException:
        # A partial copy would make the next attempt fail.
        shutil.rmtree(root, ignore_errors=True)
        if existed:
            root.mkdir(exist_ok=True)
        raise
    return folder


def _warn_of_new_fit(file: Path, from_a_mock: bool) -> None:
    _log.warning(
        "Wrote %s. From now on `train`, `eval` and `mock` use its values for the robot in that "
        "folder. To go back to the model's own values, delete that file.",
        file,
    )
    if from_a_mock:
        _log.warning("The fit was made from a mock's log, so it says nothing about a real robot.")


def _as_toml(task: RobotTask, found: Fit, lost_fraction: float, from_a_mock: bool) -> str:
    """Return the text of identified.toml: the fitted values, and ranges to randomise over."""
    candidate = found.best
    by_name = {each.name: each for each in found.parameters}

    def line(key: str, value: float, parameter: str) -> str:
        remark = "" if by_name[parameter].pinned else "  # not pinned down"
        return f"{key} = {value:.4g}{remark}"

    def spread(kind: str, least: float, most: float) -> float:
        own = [each for each in found.parameters if each.name.endswith(kind)]
        return min(max(least, *(x.margin / max(x.value, 1e-12) for x in own)), most)

    lines = ["# Written by `sim2wire identify`. These values replace the model's own."]
    if from_a_mock:
        lines.append("# They were fitted to a mock's log, and not to a real robot.")
    lines.append(f"format = {identified.FORMAT}")
    for column, name in enumerate(task.robot.joint_channels):
        lines += [
            f"\n[joints.{name}]",
            line("damping", candidate.damping[column], f"{name}.damping"),
            line("friction", candidate.friction[column], f"{name}.friction"),
            line("armature", candidate.armature[column], f"{name}.inertia"),
        ]
    for name, gain in zip(task.robot.actuators, candidate.gain, strict=True):
        lines += [f"\n[actuators.{name}]", line("gain", gain, f"{name}.gain")]
    delay_s = min(max(by_name["delay_s"].margin, 0.004), 0.02)
    gain = spread(".gain", 0.1, 0.4)
    friction = 1 + spread(".damping", 0.25, 1)
    lines += [
        "\n[randomise]  # The less certain a value is, the wider its range.",
        f"delay_s = [{max(candidate.delay_s - delay_s, 0):.4f}, {candidate.delay_s + delay_s:.4f}]",
        f"motor_gain = [{1 - gain:.2f}, {1 + gain:.2f}]",
        f"friction = [{1 / friction:.2f}, {friction:.2f}]",
        f"lost_commands = {min(max(lost_fraction, 0.01), 0.5):.2g}",
    ]
    return "\n".join(lines) + "\n"
