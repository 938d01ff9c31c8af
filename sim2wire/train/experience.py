"""Gather transitions from an environment."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from sim2wire.envs.actuation import Actuation
from sim2wire.envs.sensing import Sensing
from sim2wire.envs.task import BatchEnv
from sim2wire.spec.errors import TrainingError
from sim2wire.train.capture import Captured
from sim2wire.train.capture.trees import mapped

Explore = Callable[[Any, Tensor, Tensor], Tensor]
"""A pure function from parameters, features and a random draw to an action."""


class Rollout(NamedTuple):
    """Each field is `[steps, copies, ...]`, and float32 but for a discrete action."""

    features: Tensor
    action: Tensor
    reward: Tensor
    next_features: Tensor
    terminated: Tensor
    ended: Tensor
    """1 where the episode terminated or was cut short by a time limit."""


class Collector:
    """Acts on the CPU, beside the simulation, and hands whole rollouts to the learner's device."""

    def __init__(
        self,
        env: BatchEnv,
        sensing: Sensing,
        actuation: Actuation,
        device: torch.device,
        *,
        eager: bool = False,
    ) -> None:
        self.sensing, self.actuation, self.device, self.eager = sensing, actuation, device, eager
        self.steps = 0
        self.finished_returns: list[float] = []
        self.acting: Captured | None = None
        self._env = env
        self._returns = np.zeros(env.copies)
        self._first_observation = env.reset()

    def collect(self, explore: Explore, parameters: Any, draws: Tensor) -> Rollout:
        """Take a step in each copy for each row of `draws`. `explore` is the same at every call."""
        parameters = mapped(Tensor.cpu, parameters)
        if self.acting is None:
            start = self._first_observation, self.sensing.initial_state(self._env.copies)
            act = partial(self._act, explore)
            self.acting = Captured(act, parameters, *start, draws[0], eager=self.eager)
        self.acting.load(0, parameters)
        # Through numpy's views of the buffers, a small copy costs a fifth of what it does in torch.
        observation, state, draw = (each.numpy() for each in self.acting.arguments[1:])
        features, action, command, next_state = (each.numpy() for each in self.acting.result)
        rows = []
        for draw[:] in draws.numpy():
            self.acting.run()
            step = self._env.step(torch.from_numpy(command.copy()))
            terminated, reached = step.terminated.numpy(), step.next_observation.numpy()
            ended = terminated | step.truncated.numpy()
            sensed = features.copy(), action.copy(), next_state.copy()
            rows.append((*sensed, step.reward.numpy(), reached, terminated, ended))
            observation[:], state[:] = reached, next_state
            if step.observation is not step.next_observation:
                observation[:], state[ended] = step.observation.numpy(), 0
        self.steps += len(rows) * self._env.copies
        return self._assemble(*map(np.array, zip(*rows, strict=True)))

    def _act(
        self, explore: Explore, parameters: Any, observation: Tensor, state: Tensor, draw: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        features, next_state = self.sensing.forward(observation, state)
        action = explore(parameters, features, draw)
        return features, action, self.actuation.forward(action, observation), next_state

    def _assemble(self, *columns: Any) -> Rollout:
        features, action, state, reward, reached, terminated, ended = columns
        # Sensing would make an observation finite, and training would go on with nonsense.
        for what, values in (("a reward", reward), ("an observation", reached)):
            if not np.isfinite(values).all():
                raise TrainingError(f"The task gave {what} that is NaN or infinite; check it.")
        self._tally(reward, ended)
        next_features, _ = self.sensing.forward(
            *(torch.from_numpy(each).flatten(0, 1) for each in (reached, state))
        )
        flags = terminated.astype(np.float32), ended.astype(np.float32)
        fields = features, action, reward, next_features.numpy().reshape(features.shape), *flags
        return Rollout(*(torch.from_numpy(field).to(self.device) for field in fields))

    def _tally(self, reward: Any, ended: Any) -> None:
        totals = self._returns + reward.cumsum(0, dtype=np.float64)
        before = np.zeros_like(self._returns)
        for step, copy in zip(*ended.nonzero(), strict=True):
            self.finished_returns.append(totals[step, copy] - before[copy])
            before[copy] = totals[step, copy]
        self._returns = totals[-1] - before
