"""Track each episode's success and mean error, over its last `hold_s` seconds."""

import numpy as np
from numpy.typing import NDArray

from sim2wire.envs.physics.mujoco_batch import Ids
from sim2wire.envs.robot.task_file import TaskFile
from sim2wire.envs.state import State
from sim2wire.spec.robot_file import RobotFile


class SuccessTracker:
    """Keeps a sliding window of the task's `success` and `error` for each environment."""

    def __init__(self, robot: RobotFile, task: TaskFile, num_envs: int) -> None:
        self._task = task
        self._needed = robot.simulation.hold_share * robot.hold_ticks - 1e-9
        self._window = np.zeros((robot.hold_ticks, 2, num_envs))
        self._sums = np.zeros((2, num_envs))
        self._ticks = np.zeros(num_envs, np.int64)
        self._row = 0
        self.held_ticks = np.zeros(num_envs, np.int64)
        """The number of consecutive ticks, up to now, for which `success` has been true."""

    def reset(self, ids: Ids) -> None:
        self._window[..., ids] = self._sums[:, ids] = self._ticks[ids] = self.held_ticks[ids] = 0

    def watch(self, state: State) -> None:
        """Add one tick to the window."""
        self._row = (self._row + 1) % len(self._window)
        row = self._window[self._row]
        self._sums -= row
        row[0] = self._task.success(state).numpy() if self._task.defines("success") else 0
        row[1] = self._task.error(state).numpy() if self._task.defines("error") else 0
        self._sums += row
        self._ticks += 1
        self.held_ticks = (self.held_ticks + 1) * row[0].astype(bool)

    def success(self) -> NDArray[np.bool_] | None:
        """Return which episodes would succeed if they ended now, or None if that isn't defined."""
        return self._sums[0] >= self._needed if self._task.defines("success") else None

    def error(self) -> NDArray[np.float64] | None:
        """Return the mean error over the window, or None if the task defines no error."""
        ticks = np.clip(self._ticks, 1, len(self._window))
        return self._sums[1] / ticks if self._task.defines("error") else None
