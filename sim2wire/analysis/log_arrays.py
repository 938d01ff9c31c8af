"""Read a robot run's log into arrays, with a row for each tick."""

import math
from array import array
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim2wire.envs.loading import load_stored_task, load_task
from sim2wire.envs.robot.task import RobotTask
from sim2wire.runtime.log.reader import Log
from sim2wire.spec.differences import describe_differences
from sim2wire.spec.errors import InputError
from sim2wire.spec.names import ELAPSED
from sim2wire.spec.policy_file.metadata import format_1_state_names
from sim2wire.spec.policy_file.tolerances import Tolerances
from sim2wire.spec.robot import Robot
from sim2wire.spec.robot_file import robot_folder
from sim2wire.spec.sensor import gravity_columns
from sim2wire.spec.validation import validate

Floats = NDArray[np.floating[Any]]
_TIMING = ("late_us", "latency_us")


class LogArrays:
    """One log file in memory. `log[name]` gives one column, with a value for each logged tick.

    The columns are the policy's inputs, `action NAME` for each actuator, the estimated direction of
    gravity, `late_us` and `latency_us`.
    """

    def __init__(self, path: str | Path) -> None:
        log = Log(path)
        self.path = log.path
        self.header = log.header
        try:
            if (policy := log.header["policy"]) is None:
                raise InputError(
                    f"{path} is the log of a conformance check, in which no policy drove the "
                    "robot. Give a log from `sim2wire run` or `sim2wire excite`."
                )
            self.robot = validate(Robot, policy["robot"], str(path))
            self.provenance: dict[str, Any] = policy["provenance"]
            self.tolerances = None
            if known := policy.get("tolerances"):
                self.tolerances = validate(Tolerances, known, str(path)).narrowed_to_runtime_limits(
                    self.robot
                )
            state_names = policy.get("state_names") or format_1_state_names(self.robot, 0)
            gravity = [x for name in self.robot.gravity_sensors for x in gravity_columns(name)]
            # In a log, each value of the policy's state has its index as its key.
            gravity_keys = [str(state_names.index(name)) for name in gravity]
            actions = [f"action {name}" for name in policy["outputs"]]
            names = [*policy["inputs"], *actions, *gravity, *_TIMING]
            numbers = array("f")
            tick_numbers = array("q")  # float32 can't count past 2**24.
            for tick in log:
                tick_numbers.append(tick["tick"])
                row = [*tick["observation"].values(), *tick["action"].values()]
                row += [tick["state"][key] for key in gravity_keys]
                row += [tick[name] for name in _TIMING]
                numbers.extend([math.nan if x is None else x for x in row] if None in row else row)
            self._rows = np.frombuffer(numbers, np.float32).reshape(-1, len(names))
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
            raise InputError(
                f"{path} is damaged, or not a log that `sim2wire run` wrote."
            ) from error
        self.ticks = np.array(tick_numbers, np.int64)
        """The tick number of each row. A missed tick has no row."""
        self._columns = {name: column for column, name in enumerate(names)}
        self.ending = log.ending
        self.cut_short = log.cut_short
        self.inputs: list[str] = policy["inputs"]
        elapsed_s = np.diff(self.ticks, prepend=0) * self.robot.period_s
        if ELAPSED in self.inputs:
            elapsed_s = np.nan_to_num(self[ELAPSED])
        self.time_s: Floats = np.cumsum(elapsed_s, dtype=np.float64) - elapsed_s[:1]

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, name: str) -> Floats:
        return self._rows[:, self._columns[name]]

    @property
    def is_from_mock(self) -> bool:
        """Whether any device in the logged run was simulated."""
        return "mock:" in str(self.header.get("device", {}).get("identity"))

    def table(self, names: list[str], rows: slice = slice(None)) -> Floats:
        """Return the named columns as a `[tick, column]` array."""
        return self._rows[rows, [self._columns[name] for name in names]].astype(np.float64)

    def task(self, named: str | Path | None) -> RobotTask:
        """Load the `named` robot or, by default, the one that the log's policy was trained on."""
        name = str(named or self.provenance.get("task"))
        if not robot_folder(name):
            origin = "" if named else f", on which the policy of {self.path} was trained,"
            raise InputError(
                f"{name}{origin} is not a robot folder on this computer. Name the robot's folder "
                "with --task."
            )
        task = load_task(name) if named else load_stored_task(name, self.path)
        assert isinstance(task, RobotTask)
        self.check_matches(task)
        return task

    def check_matches(self, task: RobotTask) -> None:
        """Raise InputError if the logged robot's interface differs from the task's."""
        if found := self.robot.diff(task.robot, "interface"):
            differences = describe_differences(found, "in the log", "in the task")
            raise InputError(
                f"{self.path} was recorded on a different robot from {task.name} ({differences})."
            )
