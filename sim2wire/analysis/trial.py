"""Run a policy file once against a new mock, over a real serial port."""

import itertools
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sim2wire.envs import MockDevice
from sim2wire.envs.robot.command_sampler import sample_setpoints
from sim2wire.runtime import Policy, RunResult, run
from sim2wire.runtime.setpoints import SetpointTracker, Source, Values
from sim2wire.spec.errors import InputError
from sim2wire.spec.robot import Robot
from sim2wire.spec.robot_file import load_robot_file, robot_folder


@dataclass(frozen=True)
class Trial:
    """The outcome of one trial. `run` is the host's result, and the rest comes from the mock."""

    run: RunResult
    score: float | None
    success: bool | None
    """Whether the task's `success` held for `hold_s` with no fault. None if it can't be judged."""
    error: float | None
    """The mean of the task's `error` over the last `hold_s`."""
    device_status: str
    """How the device stopped: `stopped` (by the host), `watchdog` or `emergency-stop`. It is
    `booted` if the device hasn't been armed since it started.
    """
    trace_file: Path

    @property
    def trace(self) -> list[dict[str, Any]]:
        """The mock's record of each period, read from `trace_file`."""
        return [json.loads(line) for line in self.trace_file.read_text().splitlines()]


def trial(
    policy: str | Path,
    task: str | Path,
    stem: Path,
    *,
    seconds: float = 10,
    setpoints: Values | Source | None = None,
    faults: Mapping[str, Any] | None = None,
    seed: int = 0,
    real_time: bool = False,
    preflight: bool = False,
) -> Trial:
    """Start a mock of `task`, run `policy` on it for `seconds`, and return the outcome.

    `setpoints` is either fixed values or a function of the seconds since arming. By default, they
    are drawn as in training. The log, the trace and any calibration are written to `stem`, each
    with its own suffix.
    """
    loaded = Policy.load(policy)
    robot = loaded.metadata.robot
    trace = stem.with_suffix(".jsonl")
    ticks = _setpoints_per_tick(
        robot, task, setpoints, max(round(seconds * robot.rate_hz), 1), seed
    )
    calibration = stem.with_suffix(".json") if robot.integrated_actuators else None
    with MockDevice(
        task,
        lockstep=not real_time,
        calibration=calibration,
        faults=dict(faults or {}),
        setpoints=ticks,
        seed=seed,
        trace=trace,
    ) as device:
        result = run(
            loaded,
            device.port,
            calibration=calibration,
            seconds=seconds,
            steer=ticks is not None
            and (lambda t: ticks[min(round(t * robot.rate_hz), len(ticks) - 1)]),
            yes=True,
            preflight=preflight,
            log=stem.with_suffix(".mcap"),
        )
        report = device.finish()
    episodes = report.episodes[-1:] if loaded.metadata.preflight else report.episodes
    verdicts = [each.success for each in episodes if each.success is not None]
    success = all(verdicts) and not result.fault if verdicts else None
    error = report.episodes[-1].error if report.episodes else None
    return Trial(result, report.score, success, error, report.status, trace)


def _setpoints_per_tick(
    robot: Robot, task: str | Path, setpoints: Values | Source | None, count: int, seed: int
) -> list[Values] | None:
    """Return the setpoints for each tick, or None if the robot has none.

    They are computed in advance so that the mock judges success by the values that the policy gets.
    """
    if setpoints is None:
        if not (robot.setpoints and (folder := robot_folder(str(task)))):
            return None
        return list(
            itertools.islice(sample_setpoints(load_robot_file(folder / "robot.toml"), seed), count)
        )
    first, source = ({}, setpoints) if callable(setpoints) else (setpoints, None)
    setpoint_tracker = SetpointTracker(robot, first, source)
    ticks = list[Values]()
    for tick in range(count):
        values = iter(setpoint_tracker.at(tick * robot.period_s))
        if name := setpoint_tracker.missing_position():
            raise InputError(f"The setpoint {name} must be given from the start.")
        sizes = {name: len(each.columns(name)) for name, each in robot.setpoints.items()}
        ticks.append({name: list(itertools.islice(values, size)) for name, size in sizes.items()})
    return ticks if robot.setpoints else None
