"""Count the steps that training has taken, and the returns of its episodes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class EpisodeMonitor:
    """Adds up the rewards of each environment's episode, across rollouts."""

    def __init__(self, num_envs: int) -> None:
        self.steps = 0
        """The steps taken so far, summed over the environments."""
        self.finished_returns: list[float] = []
        """The return of each episode that has ended since the list was last cleared."""
        self._partial_returns = np.zeros(num_envs)

    def record(self, reward: NDArray[Any], ended: NDArray[Any]) -> None:
        """Count one rollout. Both arrays are `[steps, num_envs]`."""
        self.steps += reward.size
        totals = self._partial_returns + reward.cumsum(0, dtype=np.float64)
        at_last_end = np.zeros(len(self._partial_returns))
        for step, env in zip(*ended.nonzero(), strict=True):
            self.finished_returns.append(totals[step, env] - at_last_end[env])
            at_last_end[env] = totals[step, env]
        self._partial_returns = totals[-1] - at_last_end

    def drop_unfinished_episodes(self) -> None:
        self._partial_returns = np.zeros(len(self._partial_returns))
