"""Store the steps of one rollout, and assemble them for a learner."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor

from sim2wire.spec.errors import TrainingError
from sim2wire.train.capture import Capturer
from sim2wire.train.capture.trees import mapped
from sim2wire.train.core.pipelines import TrainingPipelines

View = Callable[[Tensor], Any]
"""Returns a tensor or a numpy array that shares a tensor's memory."""


class Rollout(NamedTuple):
    """Transitions as `[steps, num_envs, ...]`. All fields are float32, except a discrete action."""

    features: Tensor
    action: Tensor
    reward: Tensor
    next_features: Tensor
    """The features that the step led to, before any reset."""
    terminated: Tensor
    ended: Tensor
    """1 where the episode terminated or was truncated by a time limit."""


class RawSteps(NamedTuple):
    """Steps as the collector writes them. The fields are tensors, or numpy views of them."""

    features: Any
    action: Any
    next_state: Any
    """The observation pipeline's state after it computed `features`."""
    reward: Any
    next_observation: Any
    terminated: Any
    truncated: Any


class RolloutBuffer:
    """Memory for one rollout, which is reused. Write each step into `rows`, then `assemble`."""

    def __init__(
        self,
        example: RawSteps,
        length: int,
        pipelines: TrainingPipelines,
        capturer: Capturer,
        view: View,
    ) -> None:
        """`example` is one step, which gives the shapes and types. `length` is in steps."""
        self._pipelines = pipelines
        steps = mapped(lambda each: each.expand(length, *each.shape), example)
        self.assembling = capturer.capture(self._assemble, steps)
        self.rows = RawSteps(*map(view, self.assembling.arguments[0]))

    def check_finite(self) -> None:
        """Stop on a NaN from the task, which the observation pipeline would silently replace."""
        checked = {"a reward": self.rows.reward, "an observation": self.rows.next_observation}
        for what, values in checked.items():
            if not abs(values).max() < math.inf:
                raise TrainingError(
                    f"The task gave {what} that is NaN or infinite. Check the task's code."
                )

    def assemble(self) -> Rollout:
        """Return the stored steps as a rollout. The next call overwrites it."""
        self.assembling.run()
        rollout: Rollout = self.assembling.result
        return rollout

    def _assemble(self, steps: RawSteps) -> Rollout:
        next_features, _ = self._pipelines.features(
            steps.next_observation.flatten(0, 1), steps.next_state.flatten(0, 1)
        )
        terminated = steps.terminated.float()
        ended = (steps.terminated | steps.truncated).float()
        next_features = next_features.view_as(steps.features)
        return Rollout(steps.features, steps.action, steps.reward, next_features, terminated, ended)
