"""The maths that algorithms share, as pure functions. Time is the first axis."""

import math
from typing import Any, TypeVar

import torch
from torch import Tensor

Values = TypeVar("Values", bound=Any)
"""Tensors, numpy arrays or plain numbers."""


def td_target(reward: Values, next_value: Values, terminated: Any, gamma: float) -> Values:
    """Return r + γ V(s'), or only r where the episode terminated.

    A time limit is not a termination: the state after it still has a value.
    """
    target: Values = reward + gamma * (1 - terminated) * next_value
    return target


def n_step(
    reward: Tensor, terminated: Tensor, ended: Tensor, gamma: float, n: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Compute n-step returns, which stop early at the end of an episode or of the rollout.

    For each step, return the discounted sum of the rewards, the discount for the value that follows
    them, and the index of the last step that the sum includes.
    """
    one_step = gamma * (1 - terminated)
    own = torch.arange(len(reward), device=reward.device)[:, None].expand_as(reward)
    total = reward
    discount = one_step
    last = own
    stops = ended.bool() | (own == len(reward) - 1)
    for _ in range(min(n, len(reward)) - 1):
        total = reward.where(stops, reward + gamma * shift_ahead(total))
        discount = one_step.where(stops, gamma * shift_ahead(discount))
        last = own.where(stops, shift_ahead(last))
    return total, discount, last


def shift_ahead(values: Tensor, steps: int = 1) -> Tensor:
    """Return x[t + steps] at each t, with zeros past the end."""
    return torch.cat([values[steps:], torch.zeros_like(values[:steps])])


def discounted_sums(values: Tensor, carried: Tensor) -> Tensor:
    """Solve y[t] = values[t] + carried[t] y[t+1].

    This takes log₂ T passes, because each pass doubles the number of steps that are summed.
    """
    for doubling in range((len(values) - 1).bit_length()):
        values = values + carried * shift_ahead(values, 2**doubling)
        carried = carried * shift_ahead(carried, 2**doubling)
    return values


def gae(td_errors: Tensor, ended: Tensor, gamma: float, lam: float) -> Tensor:
    """Return generalised advantages: A[t] = δ[t] + γ λ A[t+1], within each episode."""
    return discounted_sums(td_errors, gamma * lam * (1 - ended))


def episode_returns(
    reward: Tensor,
    rest: Tensor,
    terminated: Tensor,
    ended: Tensor,
    gamma: float,
    *,
    restart_at_zero_reward: bool = False,
) -> Tensor:
    """Return G[t] = r[t] + γ G[t+1], within each episode.

    `rest` is the value of the state at which a time limit truncated the episode. With
    `restart_at_zero_reward`, G is 0 at a step with no reward, as if the episode had ended there.
    """
    discount = gamma * (reward != 0).to(reward.dtype) if restart_at_zero_reward else gamma
    return discounted_sums(reward + discount * (ended - terminated) * rest, discount * (1 - ended))


def retrace(td_errors: Tensor, ratios: Tensor, ended: Tensor, gamma: float) -> Tensor:
    """Return Retrace's correction to Q: Δ[t] = δ[t] + γ min(1, ρ[t+1]) Δ[t+1].

    δ is r + γ V(s') − Q(s, a). ρ is an action's probability now, divided by its probability when it
    was taken. See Munos and others, 2016.
    """
    return discounted_sums(td_errors, gamma * (1 - ended) * shift_ahead(ratios.clamp(max=1)))


def value_of_action(values: Tensor, action: Tensor) -> Tensor:
    """Return `values[row, action[row]]` for each row."""
    return values.gather(1, action[:, None]).squeeze(1)


def huber(error: Tensor) -> Tensor:
    """Return the Huber loss: half the squared error up to an error of 1, and linear beyond."""
    slope = error.detach().clamp(-1, 1)
    return slope * (error - slope / 2)


def standardised(values: Tensor) -> Tensor:
    """Shift and scale the values to a mean of 0 and a standard deviation of 1."""
    centred = values - values.mean()
    return centred / ((centred * centred).mean().sqrt() + 1e-8)


def gaussian_log_prob(value: Tensor, mean: Tensor, log_std: Tensor) -> Tensor:
    """Return the log density of independent normal variables, summed over the last axis."""
    deviations = (value - mean) * (-log_std).exp()
    return (-0.5 * deviations * deviations - log_std - 0.5 * math.log(math.tau)).sum(-1)


def ornstein_uhlenbeck(noise: Tensor, draw: Tensor, theta: float) -> Tensor:
    """Step the noise: x' = (1 − θ) x + √(1 − (1 − θ)²) ε.

    The variance stays at 1. With θ = 1, this is white noise.
    """
    return (1 - theta) * noise + math.sqrt(1 - (1 - theta) ** 2) * draw


def linear(start: float, end: float, progress: float) -> float:
    """Interpolate from `start` at progress 0 to `end` at progress 1, and then stay at `end`."""
    return start + (end - start) * min(progress, 1.0)
