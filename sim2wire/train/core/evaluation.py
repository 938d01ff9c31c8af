"""Play whole episodes with a controller, whether it is a torch module or a policy file."""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from sim2wire.envs.task import Step, Task, VecEnv
from sim2wire.spec.errors import TrainingError

_MAX_ENVS = 128


class Player(Protocol):
    def initial_state(self, num_envs: int) -> Tensor: ...

    def __call__(self, observation: Tensor, state: Tensor) -> tuple[Tensor, Tensor]: ...


class PlayedStep(NamedTuple):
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
    error: float | None
    """The mean of the task's `error` over the end of each episode, if it defines one."""
    terms: dict[str, float]
    """What each named term of the reward adds to the score."""


def play(player: Player, env: VecEnv) -> Iterator[PlayedStep]:
    """Step until every copy has finished one episode."""
    observation, state = env.reset(), player.initial_state(env.num_envs)
    playing = torch.ones(env.num_envs, dtype=torch.bool)
    while playing.any():
        action, next_state = player(observation, state)
        step = env.step(action)
        yield PlayedStep(observation, state, step, playing)
        observation, state = step.observation, next_state
        if observation is not step.next_observation:
            playing = playing & ~(step.terminated | step.truncated)


def score(player: Player, task: Task, episodes: int, seed: int) -> Evaluation:
    starts = enumerate(range(0, episodes, _MAX_ENVS))
    groups = [
        _play_episodes(player, task, min(episodes - start, _MAX_ENVS), seed + (group << 64))
        for group, start in starts
    ]
    returns, successes, errors, terms = map(torch.cat, zip(*groups, strict=True))
    if not returns.isfinite().all():
        raise TrainingError("The task gave a reward that is NaN or infinite; check its reward.")
    success, error = (None if x.isnan().any() else float(x.mean()) for x in (successes, errors))
    totals = dict(zip(task.reward_terms, terms.mean(0).tolist(), strict=True))
    spread = float(returns.std(correction=0))
    return Evaluation(float(returns.mean()), spread, episodes, success, error, totals)


def _play_episodes(player: Player, task: Task, num_envs: int, seed: int) -> tuple[Tensor, ...]:
    """Each episode's return, success, error and terms, with NaN for what the task doesn't say."""
    returns = torch.zeros(num_envs, dtype=torch.float64)
    success, error = returns + math.nan, returns + math.nan
    terms = returns.new_zeros(num_envs, len(task.reward_terms))
    with closing(task.make_env(num_envs, seed)) as env:
        for _, _, step, playing in play(player, env):
            returns += step.reward.where(playing, 0)
            if step.success is not None:
                success = torch.where(playing, step.success, success)
            if step.error is not None:
                error = torch.where(playing, step.error, error)
            if step.terms is not None:
                terms += step.terms.where(playing[:, None], 0)
    return returns, success, error, terms
