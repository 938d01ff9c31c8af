"""Gather transitions from an environment."""

import copy
import math
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from sim2wire.envs.task import Task, VecEnv, without_capture
from sim2wire.spec.errors import TrainingError
from sim2wire.train.capture import Call, Captured, CheckedCall, Repeated
from sim2wire.train.capture.captured import CPU
from sim2wire.train.capture.trees import leaves, mapped

WEIGHTS_BLEW_UP = "The weights blew up; lower learning_rate, or scale the reward."
_MOST_DIVERGED = 0.02
_LARGEST_WEIGHT = 1e6  # Well before an action could overflow, and reach the task as NaN.

Result = TypeVar("Result")
Explore = Callable[[Any, Tensor, Tensor], Tensor]
"""A pure function from parameters, features and a random draw to an action."""


class Rollout(NamedTuple):
    """Each field is `[steps, num_envs, ...]`, and float32 but for a discrete action."""

    features: Tensor
    action: Tensor
    reward: Tensor
    next_features: Tensor
    terminated: Tensor
    ended: Tensor
    """1 where the episode terminated or was cut short by a time limit."""


class _Steps(NamedTuple):
    """A rollout as it is written down: tensors, or numpy's views of them."""

    features: Any
    action: Any
    next_state: Any
    reward: Any
    reached: Any
    terminated: Any
    truncated: Any


class Collector:
    """Acts beside the simulation, on the CPU or where Warp is, for a learner on `device`."""

    def __init__(
        self,
        task: Task,
        num_envs: int,
        seed: int,
        *,
        discrete: bool | None = None,
        one_hot: bool = True,
        privileged: bool = False,
        device: torch.device = CPU,
        warp: torch.device | None = None,
        eager: bool = False,
        threads: int = 1,
    ) -> None:
        self.task, self.observation_pipeline, self.action_pipeline = (
            task,
            task.observation_pipeline(one_hot=one_hot),
            task.action_pipeline(discrete),
        )
        self.device, self.eager = device, eager
        self._warp, self._beside = warp, warp or CPU
        self._observation_pipeline = copy.deepcopy(self.observation_pipeline).to(self._beside)
        self._action_pipeline = copy.deepcopy(self.action_pipeline).to(self._beside)
        # Through numpy's views of the buffers, a small copy costs a fifth of what it does in torch.
        self._view: Callable[[Tensor], Any] = Tensor.detach if warp else Tensor.numpy
        self._secret_size = task.privileged_size if privileged else 0
        self.feature_size = self.observation_pipeline.feature_size + self._secret_size
        """A rollout's features are the actor's, and then any that only a critic may see."""
        self.steps = 0
        self.pause_at = math.inf
        """The steps at which the trainer next wants a turn, for a learner whose rounds are long."""
        self.finished_returns: list[float] = []
        self.acting: Captured | None = None
        self._copies, self._threads = num_envs, threads
        self._sensed = Call(self._sense, eager=eager, device=self._beside)
        self.cleanup = ExitStack()
        """What `close` closes. A learner may add to it."""
        self.cleanup.callback(self.open_env(seed).close)

    def close(self) -> None:
        self.cleanup.close()

    def open_env(self, seed: int) -> VecEnv:
        """Go on in a new environment, which the caller must close."""
        capture = without_capture if self.eager or self._warp else CheckedCall
        self._env = self.task.make_env(
            self._copies,
            seed,
            training=True,
            privileged=bool(self._secret_size),
            capture=capture,
            warp=self._warp,
        )
        self.restart()
        return self._env

    def restart(self) -> None:
        """Drop the episodes that are under way."""
        self._returns = np.zeros(self._copies)
        self._present = (
            self._env.reset(),
            self.observation_pipeline.initial_state(self._copies).to(self._beside),
        )

    @property
    def diverged(self) -> int:
        """How many copies the engine has had to reset."""
        return int(getattr(self._env, "diverged", 0))

    def features(self) -> Tensor:
        """Those that the next step will act on."""
        return self._sensed(*self._present)[0]

    def call(self, function: Callable[..., Result]) -> Call[Result]:
        """`function`, captured on the learner's device."""
        return Call(function, eager=self.eager, device=self.device, threads=self._threads)

    def repeated(self, update: Callable[..., tuple[Result, Any]]) -> Repeated[Result]:
        return Repeated(self.call(update))

    def collect(self, explore: Explore, parameters: Any, draws: Tensor) -> Rollout:
        """Take a step in each copy for each row of `draws`. The next call overwrites the result.

        `explore` and the shapes are the same at every call. `parameters` starts with the weights.
        """
        acting = self.acting or self._capture(explore, parameters, draws)
        acting.load(0, parameters)
        view = self._view
        weights, observation, state, draw, features, action, next_state = self._acting_views
        if not abs(weights).max() < _LARGEST_WEIGHT:
            raise TrainingError(WEIGHTS_BLEW_UP)
        if self._present[0] is not acting.arguments[1]:
            observation[:], state[:] = map(view, self._present)
            self._present = acting.arguments[1:3]
        rows, command = self._rows, acting.result[-1]
        for t, draw[:] in enumerate(view(draws.to(self._beside))):
            acting.run()
            step = self._env.step(command)
            rows.features[t], rows.action[t], rows.next_state[t] = features, action, next_state
            rows.reward[t], rows.terminated[t] = view(step.reward), view(step.terminated)
            rows.truncated[t] = view(step.truncated)
            observation[:] = rows.reached[t] = view(step.next_observation)
            state[:] = next_state
            if step.observation is not step.next_observation:
                observation[:] = view(step.observation)
                state[rows.terminated[t] | rows.truncated[t]] = 0
        # Sensing would make an observation finite, and training would go on with nonsense.
        for what, values in (("a reward", rows.reward), ("an observation", rows.reached)):
            if not abs(values).max() < math.inf:
                raise TrainingError(f"The task gave {what} that is NaN or infinite; check it.")
        self.steps += len(draws) * self._copies
        tallied = rows.reward, rows.terminated | rows.truncated
        self._tally(*([each.cpu().numpy() for each in tallied] if self._warp else tallied))
        if self._warp and self.diverged > max(_MOST_DIVERGED * self.steps, self._copies):
            raise TrainingError(
                "Over one step in fifty diverged or overflowed on Warp; shorten the model's "
                "timestep, raise nconmax and njmax in its <size>, or use --backend cpu."
            )
        self.assembling.run()
        rollout: Rollout = self.assembling.result
        return rollout

    def _capture(self, explore: Explore, parameters: Any, draws: Tensor) -> Captured:
        observation, start = self._present[0], (*self._present, draws[0])
        captured = partial(Captured, eager=self.eager, device=self._beside)
        self.acting = captured(partial(self._act, explore), parameters, *start)
        features, action, state, _ = self.acting.result
        reward = torch.zeros(len(observation))
        step = _Steps(features, action, state, reward, observation, reward.bool(), reward.bool())
        steps = mapped(lambda each: each.expand(len(draws), *each.shape), step)
        self.assembling = captured(self._assemble, steps)
        buffers = (
            leaves(self.acting.arguments)[0],
            *self.acting.arguments[1:],
            features,
            action,
            state,
        )
        self._acting_views = [*map(self._view, buffers)]
        self._rows = _Steps(*map(self._view, self.assembling.arguments[0]))
        return self.acting

    def _act(
        self, explore: Explore, parameters: Any, observation: Tensor, state: Tensor, draw: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        features, next_state = self._sense(observation, state)
        action = explore(parameters, features, draw)
        readings = observation[:, : len(self.task.inputs)]
        return features, action, next_state, self._action_pipeline.forward(action, readings)

    def _sense(self, observation: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        if not self._secret_size:
            return self._observation_pipeline.forward(observation, state)
        readings, secrets = observation.split([len(self.task.inputs), self._secret_size], dim=1)
        features, next_state = self._observation_pipeline.forward(readings, state)
        return torch.cat([features, secrets], dim=1), next_state

    def _assemble(self, steps: _Steps) -> Rollout:
        reached, _ = self._sense(steps.reached.flatten(0, 1), steps.next_state.flatten(0, 1))
        flags = steps.terminated.float(), (steps.terminated | steps.truncated).float()
        next_features = reached.view_as(steps.features)
        return Rollout(steps.features, steps.action, steps.reward, next_features, *flags)

    def _tally(self, reward: Any, ended: Any) -> None:
        totals = self._returns + reward.cumsum(0, dtype=np.float64)
        before = np.zeros(len(self._returns))
        for step, env in zip(*ended.nonzero(), strict=True):
            self.finished_returns.append(totals[step, env] - before[env])
            before[env] = totals[step, env]
        self._returns = totals[-1] - before
