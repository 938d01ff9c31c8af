"""Step several Gymnasium environments in this process."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sim2wire.envs.gym import spaces
from sim2wire.envs.task import Step

Env = gymnasium.Env[Any, Any]


class GymVecEnv:
    """A `VecEnv` that steps ordinary Gymnasium environments one after another."""

    def __init__(self, envs: Sequence[Env], width: int, seeds: Sequence[int]) -> None:
        self.num_envs = len(envs)
        self._envs = envs
        self._seeds: Sequence[int | None] = seeds
        self._flatten = spaces.flattener(envs[0].observation_space)
        self._width = width

    def reset(self) -> Tensor:
        rows = [
            self._flatten(env.reset(seed=seed)[0])
            for env, seed in zip(self._envs, self._seeds, strict=True)
        ]
        # Seed only the first reset. Later ones continue from each environment's generator.
        self._seeds = [None] * self.num_envs
        return torch.from_numpy(np.array(rows, np.float32))

    def step(self, action: Tensor) -> Step:
        actions = spaces.unflatten_actions(self._envs[0].action_space, action.numpy())
        reached = np.empty((self.num_envs, self._width), np.float32)
        reward = np.empty(self.num_envs, np.float32)
        terminated, truncated = np.empty(self.num_envs, bool), np.empty(self.num_envs, bool)
        ended = []
        for row, env in enumerate(self._envs):
            observed, reward[row], terminated[row], truncated[row], _ = env.step(actions[row])
            reached[row] = self._flatten(observed)
            if terminated[row] or truncated[row]:
                ended.append(row)
        observation = next_observation = torch.from_numpy(reached)
        if ended:
            restarted = reached.copy()
            for row in ended:
                restarted[row] = self._flatten(self._envs[row].reset()[0])
            observation = torch.from_numpy(restarted)
        return Step(
            observation,
            next_observation,
            torch.from_numpy(reward),
            torch.from_numpy(terminated),
            torch.from_numpy(truncated),
        )

    def render(self) -> NDArray[Any]:
        return np.asarray(self._envs[0].render())

    def close(self) -> None:
        for env in self._envs:
            env.close()
