"""Step the training environments with an exploring policy, and return rollouts."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from sim2wire.envs.task import Task, VecEnv, without_capture
from sim2wire.spec.errors import TrainingError
from sim2wire.train.capture import Captured, Capturer, CheckedCall
from sim2wire.train.capture.captured import CPU
from sim2wire.train.capture.trees import leaves
from sim2wire.train.core.monitor import EpisodeMonitor
from sim2wire.train.core.pipelines import TrainingPipelines
from sim2wire.train.core.rollout_buffer import RawSteps, Rollout, RolloutBuffer, View

WEIGHTS_BLEW_UP = (
    "The network's weights blew up. To fix that, lower learning_rate or scale the reward down."
)
_MAX_DIVERGED_FRACTION = 0.02
_MAX_WEIGHT = 1e6  # Far below the size at which an action overflows and reaches the task as NaN.

Explore = Callable[[Any, Tensor, Tensor], Tensor]
"""An exploring policy: a pure function from (parameters, features, random draw) to an action."""


class Collector:
    """Steps a batch of environments, on the device that runs the physics.

    That device is `warp`, or else the CPU. The learner may compute on a different one.
    """

    def __init__(
        self,
        task: Task,
        num_envs: int,
        seed: int,
        *,
        discrete: bool | None = None,
        one_hot: bool = True,
        privileged: bool = False,
        warp: torch.device | None = None,
        eager: bool = False,
    ) -> None:
        self.task = task
        self.pipelines = TrainingPipelines(
            task, warp or CPU, discrete=discrete, one_hot=one_hot, privileged=privileged
        )
        self.monitor = EpisodeMonitor(num_envs)
        self.acting: Captured | None = None
        """The captured step from an observation to commands. The first `collect` makes it."""
        self._num_envs = num_envs
        self._warp = warp
        self._capturer = Capturer(warp or CPU, eager)
        # Copying a small array through a numpy view is five times faster than it is in torch.
        self._view: View = Tensor.detach if warp else Tensor.numpy
        self._compute_features = self._capturer.call(self.pipelines.features)
        self.open_env(seed)

    def open_env(self, seed: int) -> VecEnv:
        """Switch to new environments. The previous ones are left open, and `close` closes these."""
        self._env = self.task.make_env(
            self._num_envs,
            seed,
            training=True,
            privileged=bool(self.pipelines.privileged_size),
            capture=without_capture if self._capturer.eager or self._warp else CheckedCall,
            warp=self._warp,
        )
        self.restart()
        return self._env

    def close(self) -> None:
        self._env.close()

    def restart(self) -> None:
        """Reset every environment, and drop the episodes that are in progress."""
        self.monitor.drop_unfinished_episodes()
        self._observation_and_state = (
            self._env.reset(),
            self.pipelines.initial_state(self._num_envs),
        )

    @property
    def diverged(self) -> int:
        """How many times Warp has reset an environment because its physics diverged."""
        return int(getattr(self._env, "diverged", 0))

    def features(self) -> Tensor:
        """Return the features that the next step will act on."""
        return self._compute_features(*self._observation_and_state)[0]

    def collect(self, explore: Explore, parameters: Any, draws: Tensor) -> Rollout:
        """Step every environment once for each row of `draws`. The next call overwrites the result.

        The first call captures `explore`, so later calls must pass the same function and the same
        shapes. The first tensor in `parameters` must be the policy's weights.
        """
        acting = self.acting or self._capture(explore, parameters, draws)
        acting.load(0, parameters)
        view = self._view
        weights, observation, state, draw, features, action, next_state = self._acting_views
        if not abs(weights).max() < _MAX_WEIGHT:
            raise TrainingError(WEIGHTS_BLEW_UP)
        if self._observation_and_state[0] is not acting.arguments[1]:  # There has been a restart.
            observation[:], state[:] = map(view, self._observation_and_state)
            self._observation_and_state = acting.arguments[1:3]
        rows = self.buffer.rows
        command = acting.result[-1]
        for t, next_draw in enumerate(view(draws.to(self._capturer.device))):
            draw[:] = next_draw
            acting.run()
            step = self._env.step(command)
            rows.features[t] = features
            rows.action[t] = action
            rows.next_state[t] = next_state
            rows.reward[t] = view(step.reward)
            rows.terminated[t] = view(step.terminated)
            rows.truncated[t] = view(step.truncated)
            observation[:] = rows.next_observation[t] = view(step.next_observation)
            state[:] = next_state
            if step.observation is not step.next_observation:  # Some environments were reset.
                observation[:] = view(step.observation)
                state[rows.terminated[t] | rows.truncated[t]] = 0
        self.buffer.check_finite()
        self._record_in_monitor(rows)
        self._check_divergence()
        return self.buffer.assemble()

    def _capture(self, explore: Explore, parameters: Any, draws: Tensor) -> Captured:
        """Capture the acting step, and allocate the buffer. Both need the first call's shapes."""
        observation, state = self._observation_and_state
        self.acting = self._capturer.capture(
            partial(self._act, explore), parameters, observation, state, draws[0]
        )
        features, action, next_state, _ = self.acting.result
        weights = leaves(self.acting.arguments)[0]
        buffers = weights, *self.acting.arguments[1:], features, action, next_state
        self._acting_views = [*map(self._view, buffers)]

        reward = torch.zeros(self._num_envs)
        flags = reward.bool()
        example = RawSteps(features, action, next_state, reward, observation, flags, flags)
        self.buffer = RolloutBuffer(example, len(draws), self.pipelines, self._capturer, self._view)
        return self.acting

    def _act(
        self, explore: Explore, parameters: Any, observation: Tensor, state: Tensor, draw: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        features, next_state = self.pipelines.features(observation, state)
        action = explore(parameters, features, draw)
        return features, action, next_state, self.pipelines.commands(action, observation)

    def _record_in_monitor(self, rows: RawSteps) -> None:
        ended = rows.terminated | rows.truncated
        if self._warp:
            self.monitor.record(rows.reward.cpu().numpy(), ended.cpu().numpy())
        else:
            self.monitor.record(rows.reward, ended)

    def _check_divergence(self) -> None:
        allowed = max(_MAX_DIVERGED_FRACTION * self.monitor.steps, self._num_envs)
        if self._warp and self.diverged > allowed:
            raise TrainingError(
                f"More than {_MAX_DIVERGED_FRACTION:.0%} of the steps diverged or overflowed on "
                "Warp. Shorten the model's timestep, raise nconmax and njmax in its <size>, or use "
                "--backend cpu."
            )
