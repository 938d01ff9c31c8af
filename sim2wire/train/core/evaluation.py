"""Play and score whole episodes with a controller, which may be a torch module or a policy file."""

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
"""The most episodes that are played at the same time."""


class Player(Protocol):
    """Anything that maps an observation and a state to commands and the next state."""

    def initial_state(self, num_envs: int) -> Tensor: ...

    def __call__(self, observation: Tensor, state: Tensor) -> tuple[Tensor, Tensor]: ...


class PlayedStep(NamedTuple):
    """One step of `play`: what the player was given, and what the environments returned."""

    observation: Tensor
    state: Tensor
    step: Step
    playing: Tensor
    """Which environments are still in their first episode."""


@dataclass(frozen=True)
class Evaluation:
    """The results of playing some episodes."""

    score: float
    """The mean return."""
    std: float
    """The standard deviation of the returns."""
    episodes: int
    success: float | None
    """The fraction of episodes that succeeded. None if the task doesn't define success."""
    error: float | None
    """The mean of the task's `error` over the end of each episode. None if it has none."""
    terms: dict[str, float]
    """How much each named reward term contributes to the score."""


def play(player: Player, env: VecEnv) -> Iterator[PlayedStep]:
    """Yield each step until every environment has finished one episode."""
    observation = env.reset()
    state = player.initial_state(env.num_envs)
    playing = torch.ones(env.num_envs, dtype=torch.bool)
    while playing.any():
        action, next_state = player(observation, state)
        step = env.step(action)
        yield PlayedStep(observation, state, step, playing)
        observation = step.observation
        state = next_state
        if observation is not step.next_observation:
            playing = playing & ~(step.terminated | step.truncated)


def score(player: Player, task: Task, episodes: int, seed: int) -> Evaluation:
    """Play `episodes` episodes of the task, and summarise the results."""
    starts = enumerate(range(0, episodes, _MAX_ENVS))
    groups = [
        _play_episodes(player, task, min(episodes - start, _MAX_ENVS), seed + (group << 64))
        for group, start in starts
    ]
    returns, successes, errors, terms = map(torch.cat, zip(*groups, strict=True))
    if not returns.isfinite().all():
        raise TrainingError(
            "The task gave a reward that is NaN or infinite. Check its reward function."
        )
    success, error = (None if x.isnan().any() else float(x.mean()) for x in (successes, errors))
    totals = dict(zip(task.reward_terms, terms.mean(0).tolist(), strict=True))
    spread = float(returns.std(correction=0))
    return Evaluation(float(returns.mean()), spread, episodes, success, error, totals)


def _play_episodes(player: Player, task: Task, num_envs: int, seed: int) -> tuple[Tensor, ...]:
    """Return each episode's return, success, error and reward terms. NaN means not defined."""
    returns = torch.zeros(num_envs, dtype=torch.float64)
    success = returns + math.nan
    error = returns + math.nan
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
