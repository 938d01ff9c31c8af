"""A robot as a Gymnasium environment, for other libraries to train on."""

from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray

from sim2wire.envs.loading import load_task
from sim2wire.envs.task import VecEnv

Observation = NDArray[np.float32]


class RobotEnv(gymnasium.Env[Observation, Any]):
    """A robot behind Gymnasium's interface.

    An observation is the actor's features. An action is from -1 to 1 for each actuator or, with
    `discrete`, the index of a combination of levels. Episodes start at rest. With `scatter`, they
    start as they do in training.
    """

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(
        self,
        robot: str,
        discrete: bool = False,
        scatter: bool = False,
        render_mode: str | None = None,
    ) -> None:
        self._task = load_task(robot)
        self._scatter = scatter
        self._observation_pipeline = self._task.observation_pipeline()
        self._action_pipeline = self._task.action_pipeline(discrete)
        self._env: VecEnv | None = None
        self.robot = self._task.robot
        self.render_mode = render_mode
        self.feature_names = [each.name for each in self._observation_pipeline.features]
        self.metadata = {**self.metadata, "render_fps": round(self._task.robot.rate_hz)}
        limits = np.abs(
            np.array([each.range for each in self._observation_pipeline.features], np.float32)
        ).max(1)
        self.observation_space = spaces.Box(-limits, limits)
        size = self._action_pipeline.size
        self.action_space = spaces.Discrete(size) if discrete else spaces.Box(-1, 1, (size,))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        if self._env is None or seed is not None:
            self.close()
            env_seed = int(self.np_random.integers(2**32))
            self._env = self._task.make_env(1, env_seed, training=self._scatter)
        self._state = self._observation_pipeline.initial_state(1)
        return self._features(self._env.reset()), {}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        dtype = torch.int64 if self._action_pipeline.discrete else torch.float32
        command = self._action_pipeline(
            torch.tensor(np.asarray(action)[None], dtype=dtype), self._readings
        )
        assert self._env, "Call reset before step."
        step = self._env.step(command)
        info = {} if step.success is None else {"is_success": bool(step.success)}
        observation = self._features(step.next_observation)
        return observation, float(step.reward), bool(step.terminated), bool(step.truncated), info

    def _features(self, readings: torch.Tensor) -> Observation:
        self._readings = readings
        features, self._state = self._observation_pipeline.forward(readings, self._state)
        return features[0].numpy()

    def render(self) -> Any:
        return self._env.render() if self._env and self.render_mode else None

    def close(self) -> None:
        if self._env:
            self._env.close()
            self._env = None
