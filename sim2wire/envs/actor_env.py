"""An environment as the actor meets it: behind the task's sensing and actuation."""

import numpy as np
from torch import Tensor

from sim2wire.envs.actuation import Actuation
from sim2wire.envs.sensing import Sensing
from sim2wire.envs.task import BatchEnv, Step
from sim2wire.spec.errors import TrainingError


class ActorEnv:
    """Observations here are features. Actions are -1 to 1, or the index of a choice."""

    def __init__(self, env: BatchEnv, sensing: Sensing, actuation: Actuation) -> None:
        self.copies = env.copies
        self.sensing = sensing
        self.actuation = actuation
        self._env = env
        self._state = sensing.initial_state(env.copies)

    def reset(self) -> Tensor:
        self._observation = self._env.reset()
        features, self._state = self._sense(
            self._observation, self.sensing.initial_state(self.copies)
        )
        return features

    def step(self, action: Tensor) -> Step:
        step = self._env.step(self.actuation.forward(action, self._observation))
        next_features, next_state = self._sense(step.next_observation, self._state)
        features = next_features
        if step.observation is not step.next_observation:  # Some copy has started afresh.
            ended = (step.terminated | step.truncated)[:, None]
            features, next_state = self._sense(step.observation, self._state * ~ended)
        self._observation, self._state = step.observation, next_state
        return step._replace(observation=features, next_observation=next_features)

    def _sense(self, observation: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        # Sensing would make it finite, and training would go on with nonsense.
        if not np.isfinite(observation.numpy()).all():
            raise TrainingError("The task gave an observation that is NaN or infinite; check it.")
        return self.sensing.forward(observation, state)
