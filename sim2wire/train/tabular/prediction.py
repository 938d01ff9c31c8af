"""Estimate a policy's state values from its episodes: Monte Carlo, TD(0) and TD(λ).

See Sutton and Barto, chapters 5, 6 and 12. Where a time limit truncates an episode, the current
estimate of its last state stands in for the rest of the return.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import torch
from numpy.typing import ArrayLike

from sim2wire.controller.table_actor import States
from sim2wire.envs.gym.task import DEFAULT_TIME_LIMIT
from sim2wire.spec.errors import InputError, TrainingError
from sim2wire.spec.validation import Fraction, Record, check_seed, validate
from sim2wire.train.core.learner import Rate
from sim2wire.train.core.maths import episode_returns, td_target
from sim2wire.train.tabular.maths import Array, TraceKind, Traces, action_probabilities, numbers

_DIVERGED = 1e100


class Episode(NamedTuple):
    """The states and rewards of one episode."""

    states: ArrayLike
    """The states that were visited, including the last. There is one more than the rewards."""
    rewards: ArrayLike
    terminated: bool = True
    """False if a time limit truncated the episode."""


class _Settings(Record):
    states: States
    gamma: Fraction
    step_size: Rate = 1.0
    lam: Fraction = 0.0
    traces: TraceKind = "accumulating"


def play_episodes(
    env: gymnasium.Env[Any, Any], policy: ArrayLike, count: int, *, seed: int = 0
) -> Iterator[Episode]:
    """Yield `count` episodes. `policy` is an action for each state, or probabilities `[s, a]`."""
    spaces: Any = env.observation_space, env.action_space
    if not all(isinstance(each, gymnasium.spaces.Discrete) and not each.start for each in spaces):
        raise InputError("Prediction needs states and actions that are Discrete, and start at 0.")
    bounds = action_probabilities(policy, *(int(each.n) for each in spaces)).cumsum(1)[:, :-1]
    rng = np.random.default_rng([check_seed(seed), 1])
    for number in range(count):
        states = [env.reset(seed=None if number else seed)[0]]
        rewards: list[float] = []
        terminated = truncated = False
        while not (terminated or truncated or len(rewards) >= DEFAULT_TIME_LIMIT):
            action = int(bounds[states[-1]].searchsorted(rng.random(), "right"))
            state, reward, terminated, truncated, _ = env.step(action)
            states.append(state)
            rewards.append(float(reward))
        yield Episode(states, rewards, terminated)


def monte_carlo(
    episodes: Iterable[Episode], states: int, gamma: float, *, step_size: float | None = None
) -> Array:
    """Return each state's value, by first-visit Monte Carlo.

    Each visit moves the value towards its return by `step_size`. By default, the value is the mean
    of the returns.
    """
    validate(
        _Settings,
        {"states": states, "gamma": gamma, "step_size": 1 if step_size is None else step_size},
        "monte_carlo",
    )
    values = np.zeros(states)
    visits = np.zeros(states)
    for visited, rewards, terminated in _checked(episodes, states):
        ended = torch.arange(len(rewards)).eq(len(rewards) - 1).double()
        rest = torch.tensor(values[visited[-1]])
        returns = episode_returns(torch.tensor(rewards), rest, ended * terminated, ended, gamma)
        seen, first = np.unique(visited[:-1], return_index=True)
        visits[seen] += 1
        values[seen] += (step_size or 1 / visits[seen]) * (returns.numpy()[first] - values[seen])
    return values


def temporal_difference(
    episodes: Iterable[Episode],
    states: int,
    gamma: float,
    *,
    step_size: float = 0.1,
    lam: float = 0.0,
    traces: TraceKind = "accumulating",
) -> Array:
    """Return each state's value, by TD(λ). With `lam` 0, this is TD(0).

    After each step, V ← V + α δ e, where δ = r + γ V(s') − V(s) and e is the eligibility trace.
    """
    given = {"states": states, "gamma": gamma, "step_size": step_size, "lam": lam, "traces": traces}
    validate(_Settings, given, "temporal_difference")
    values = np.zeros(states)
    none = Traces.empty(1, gamma * lam)
    for visited, rewards, terminated in _checked(episodes, states):
        eligible = Traces(*(each[:, : len(rewards)] for each in none))
        for t, reward in enumerate(rewards.tolist()):
            ends = terminated and t == len(rewards) - 1
            error = td_target(reward, values[visited[t + 1]], ends, gamma) - values[visited[t]]
            eligible = eligible.after_visit(visited[t, None], gamma * lam, traces)
            np.add.at(values, eligible.entries[0], step_size * error * eligible.weights[0])
            if not abs(error) < _DIVERGED:
                raise TrainingError(
                    "The values diverged. Lower step_size, or use replacing traces."
                )
    return values


def _checked(episodes: Iterable[Episode], states: int) -> Iterator[tuple[Array, Array, bool]]:
    number = -1
    for number, episode in enumerate(Episode(*each) for each in episodes):
        visited = np.asarray(episode.states)
        rewards = numbers(episode.rewards, "rewards")
        if rewards.ndim != 1 or visited.shape != (len(rewards) + 1,):
            raise InputError(f"Episode {number} must have one more state than it has rewards.")
        if visited.dtype.kind not in "iu" or visited.min() < 0 or visited.max() >= states:
            raise InputError(f"The states of episode {number} must be from 0 to {states - 1}.")
        yield visited, rewards, bool(episode.terminated)
    if number < 0:
        raise InputError(
            "There are no episodes. A generator can be read only once, so put its episodes in a "
            "list to use them again."
        )
