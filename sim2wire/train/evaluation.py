"""Play whole episodes with a controller, whether it is a torch module or a policy file."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from sim2wire.envs.task import BatchEnv, Step, Task
from sim2wire.spec.errors import TrainingError

_MOST_COPIES = 128


class Player(Protocol):
    def initial_state(self, copies: int) -> Tensor: ...

    def __call__(self, observation: Tensor, state: Tensor) -> tuple[Tensor, Tensor]: ...


class Moment(NamedTuple):
    observation: Tensor
    state: Tensor
    step: Step
    playing: Tensor
    """Which copies are still in their first episode."""


@dataclass(frozen=True)
class Evaluation:
    score: float
    """The mean return."""
    std: float
    episodes: int
    success: float | None
    """The share of episodes that succeeded, if the task defines success."""


def play(player: Player, env: BatchEnv) -> Iterator[Moment]:
    """Step until every copy has finished one episode."""
    observation, state = env.reset(), player.initial_state(env.copies)
    playing = torch.ones(env.copies, dtype=torch.bool)
    while playing.any():
        action, next_state = player(observation, state)
        step = env.step(action)
        yield Moment(observation, state, step, playing)
        observation, state = step.observation, next_state
        if observation is not step.next_observation:
            playing = playing & ~(step.terminated | step.truncated)


def score(player: Player, task: Task, episodes: int, seed: int) -> Evaluation:
    returns = torch.zeros(episodes, dtype=torch.float64)
    successes = torch.zeros(episodes, dtype=torch.bool)
    groups = zip(returns.split(_MOST_COPIES), successes.split(_MOST_COPIES), strict=True)
    for group, (totals, succeeded) in enumerate(groups):
        with closing(task.make_env(len(totals), seed + (group << 64))) as env:
            for _, _, step, playing in play(player, env):
                totals += step.reward.where(playing, 0)
                if step.success is not None:
                    torch.where(playing, step.success, succeeded, out=succeeded)
    if not returns.isfinite().all():
        raise TrainingError("The task gave a reward that is NaN or infinite; check its reward.")
    success = float(successes.double().mean()) if task.defines_success else None
    return Evaluation(float(returns.mean()), float(returns.std(correction=0)), episodes, success)
