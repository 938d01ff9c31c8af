"""Gathering transitions, and keeping them for replay."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from sim2wire.envs.actor_env import ActorEnv
from sim2wire.spec.errors import TrainingError


class Transitions(NamedTuple):
    """Float32 but for a discrete action. The two flags are 0 or 1."""

    features: Tensor
    action: Tensor
    reward: Tensor
    next_features: Tensor
    terminated: Tensor
    ended: Tensor
    """Terminated or cut short by a time limit."""

    def flatten(self) -> "Transitions":
        """Merge the axes of time and copies."""
        return Transitions(*(field.flatten(0, 1) for field in self))


class Collector:
    """Steps the environment on the CPU, and hands over what happened on the learner's device."""

    def __init__(self, env: ActorEnv, device: torch.device) -> None:
        self.env, self.device = env, device
        self.steps = self._steps_before = 0
        self.just_started = torch.ones(env.copies, dtype=torch.bool)
        """Which copies are at the first step of an episode."""
        self.finished_returns: list[float] = []
        self._returns = torch.zeros(env.copies, dtype=torch.float64).numpy()
        self._features = env.reset()

    def collect(self, act: Callable[[Tensor], Tensor], length: int) -> Transitions:
        """Take `length` steps in each copy. Each field is `[length, copies, ...]`."""
        rows = []
        for _ in range(length):
            features = self._features
            action = act(features.to(self.device)).cpu()
            step = self.env.step(action)
            self._features, ended = step.observation, step.terminated | step.truncated
            self.just_started = ended
            rows.append(
                (features, action, step.reward, step.next_observation, step.terminated, ended)
            )
        self._steps_before, self.steps = self.steps, self.steps + length * self.env.copies
        features, action, reward, reached, terminated, ended = map(
            torch.stack, zip(*rows, strict=True)
        )
        if not reward.isfinite().all():
            raise TrainingError("The task gave a reward that is NaN or infinite; check its reward.")
        for rewards, ends in zip(reward.numpy(), ended.numpy(), strict=True):
            self._returns += rewards
            self.finished_returns += self._returns[ends].tolist()
            self._returns[ends] = 0
        fields = features, action, reward, reached, terminated.float(), ended.float()
        return Transitions(*(field.to(self.device) for field in fields))

    def updates_due(self, updates_per_step: float) -> int:
        """How many updates the last rollout has earned. Fractions carry over to the next."""
        return int(self.steps * updates_per_step) - int(self._steps_before * updates_per_step)


class Replay:
    """The latest `capacity` transitions."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._storage: Transitions | None = None
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, self._capacity)

    def add(self, rows: Transitions) -> None:
        count = min(len(rows.reward), self._capacity)
        needed = min(self._added + count, self._capacity)
        if self._storage is None or len(self._storage.reward) < needed:
            size = min(2 * needed, self._capacity)
            grown = Transitions(*(field.new_empty(size, *field.shape[1:]) for field in rows))
            for new, old in zip(grown, self._storage or (), strict=False):
                new[: len(old)] = old
            self._storage = grown
        places = (self._added + torch.arange(count, device=rows.reward.device)) % self._capacity
        for stored, new in zip(self._storage, rows, strict=True):
            stored[places] = new[-count:]
        self._added += count

    def sample(self, count: int, generator: torch.Generator) -> Transitions:
        return self._take(torch.randint(len(self), (count,), generator=generator))

    def contents(self) -> Transitions | None:
        """All that is held, oldest first."""
        order = torch.arange(self._added - len(self), self._added) % self._capacity
        return self._take(order) if self._added else None

    def _take(self, places: Tensor) -> Transitions:
        assert self._storage
        places = places.to(self._storage.reward.device)
        return Transitions(*(field.index_select(0, places) for field in self._storage))
