"""A task's observation and action pipelines, as training runs them."""

import copy

import torch
from torch import Tensor

from sim2wire.envs.task import Task


class TrainingPipelines:
    """Turns observations into features, and actions into commands, on the simulation's device.

    In training, an observation is the robot's readings followed by the task's privileged values.
    The privileged values bypass the observation pipeline and follow the actor's features, where
    only a critic reads them.
    """

    def __init__(
        self,
        task: Task,
        device: torch.device,
        *,
        discrete: bool | None,
        one_hot: bool,
        privileged: bool,
    ) -> None:
        # These two stay on the CPU, where evaluations use them.
        self.observation = task.observation_pipeline(one_hot=one_hot)
        self.action = task.action_pipeline(discrete)
        self.privileged_size = task.privileged_size if privileged else 0
        self._device = device
        self._observation_on_device = copy.deepcopy(self.observation).to(device)
        self._action_on_device = copy.deepcopy(self.action).to(device)
        self._reading_count = len(task.inputs)

    @property
    def actor_feature_size(self) -> int:
        return self.observation.feature_size

    @property
    def critic_feature_size(self) -> int:
        """The width of a rollout's features: the actor's features and the privileged values."""
        return self.actor_feature_size + self.privileged_size

    def initial_state(self, num_envs: int) -> Tensor:
        return self.observation.initial_state(num_envs).to(self._device)

    def features(self, observation: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Return the features, privileged values included, and the pipeline's next state."""
        if not self.privileged_size:
            return self._observation_on_device.forward(observation, state)
        readings, privileged = observation.split([self._reading_count, self.privileged_size], dim=1)
        features, next_state = self._observation_on_device.forward(readings, state)
        return torch.cat([features, privileged], dim=1), next_state

    def commands(self, action: Tensor, observation: Tensor) -> Tensor:
        return self._action_on_device.forward(action, observation[:, : self._reading_count])
