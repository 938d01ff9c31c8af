"""The maths that algorithms share, as pure functions. Time is the first axis."""

import math
from typing import Any, TypeVar

import torch
from torch import Tensor

Values = TypeVar("Values", bound=Any)
"""Tensors, numpy arrays or plain numbers."""


def td_target(reward: Values, next_value: Values, terminated: Any, gamma: float) -> Values:
    """r + γ V(s'), without the second term only where the episode really ended.

    A time limit is no end: the state after it has a value like any other.
    """
    target: Values = reward + gamma * (1 - terminated) * next_value
    return target


def n_step(
    reward: Tensor, terminated: Tensor, ended: Tensor, gamma: float, n: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Look up to n steps ahead, but not past the end of an episode or of the rollout.

    For each step, return the discounted sum of those rewards, the discount on the value that
    follows them, and the index of the last of those steps.
    """
    one_step = gamma * (1 - terminated)
    own = torch.arange(len(reward), device=reward.device)[:, None].expand_as(reward)
    total, discount, last = reward, one_step, own
    stops = ended.bool() | (own == len(reward) - 1)
    for _ in range(min(n, len(reward)) - 1):
        total = reward.where(stops, reward + gamma * shift_ahead(total))
        discount = one_step.where(stops, gamma * shift_ahead(discount))
        last = own.where(stops, shift_ahead(last))
    return total, discount, last


def shift_ahead(values: Tensor, steps: int = 1) -> Tensor:
    """x[t + steps] at each t, and zero past the end."""
    return torch.cat([values[steps:], torch.zeros_like(values[:steps])])


def discounted_sums(values: Tensor, carried: Tensor) -> Tensor:
    """y[t] = values[t] + carried[t] y[t+1], in log₂ T passes: each doubles the span summed."""
    for doubling in range((len(values) - 1).bit_length()):
        values = values + carried * shift_ahead(values, 2**doubling)
        carried = carried * shift_ahead(carried, 2**doubling)
    return values


def gae(td_errors: Tensor, ended: Tensor, gamma: float, lam: float) -> Tensor:
    """Generalised advantages: A[t] = δ[t] + γ λ A[t+1], cut wherever an episode ended."""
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
    """G[t] = r[t] + γ G[t+1] within an episode. `rest` is the value after a time limit's cut.

    With `restart_at_zero_reward`, G is 0 at a step that earns nothing, as if the episode had ended.
    """
    discount = gamma * (reward != 0).to(reward.dtype) if restart_at_zero_reward else gamma
    return discounted_sums(reward + discount * (ended - terminated) * rest, discount * (1 - ended))


def retrace(td_errors: Tensor, ratios: Tensor, ended: Tensor, gamma: float) -> Tensor:
    """Retrace's correction to Q (Munos and others, 2016): Δ[t] = δ[t] + γ min(1, ρ[t+1]) Δ[t+1].

    δ is r + γ V(s') − Q(s, a), and ρ is how much likelier each action is now than when it was
    taken.
    """
    return discounted_sums(td_errors, gamma * (1 - ended) * shift_ahead(ratios.clamp(max=1)))


def value_of_action(values: Tensor, action: Tensor) -> Tensor:
    """From each row, the column that `action` names."""
    return values.gather(1, action[:, None]).squeeze(1)


def huber(error: Tensor) -> Tensor:
    """Half the square up to 1, and straight from there on."""
    slope = error.detach().clamp(-1, 1)
    return slope * (error - slope / 2)


def standardised(values: Tensor) -> Tensor:
    centred = values - values.mean()
    return centred / ((centred * centred).mean().sqrt() + 1e-8)


def gaussian_log_prob(value: Tensor, mean: Tensor, log_std: Tensor) -> Tensor:
    """Of independent normal variables along the last axis."""
    deviations = (value - mean) * (-log_std).exp()
    return (-0.5 * deviations * deviations - log_std - 0.5 * math.log(math.tau)).sum(-1)


def ornstein_uhlenbeck(noise: Tensor, draw: Tensor, theta: float) -> Tensor:
    """x' = (1 − θ) x + √(1 − (1 − θ)²) ε, which keeps unit variance. θ = 1 is white noise."""
    return (1 - theta) * noise + math.sqrt(1 - (1 - theta) ** 2) * draw


def linear(start: float, end: float, progress: float) -> float:
    """From `start` at progress 0 to `end` at 1, and `end` from then on."""
    return start + (end - start) * min(progress, 1.0)
