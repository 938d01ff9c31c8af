"""Gradients and Adam, as pure functions of one flat vector of weights."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

_BETA_1 = 0.9
_BETA_2 = 0.999
_EPSILON = 1e-8


class TrainState(NamedTuple):
    """A vector of weights, and Adam's state for it."""

    weights: Tensor
    gradient_sum: Tensor
    square_sum: Tensor
    updates: Tensor

    @classmethod
    def starting_at(cls, weights: Tensor) -> "TrainState":
        zeros = torch.zeros_like(weights)
        return cls(weights, zeros, zeros.clone(), weights.new_zeros(()))


def gradient_of(
    loss: Callable[..., Tensor | tuple[Tensor, ...]], weights: Tensor, *rest: Any
) -> tuple[Tensor, tuple[Tensor, ...]]:
    """Return the gradient of `loss(weights, *rest)` for `weights`, and the loss's results.

    If `loss` returns a tuple, its first item is differentiated. torch.func would do the same, but
    it imports torch's compiler, which takes one second and 70 MB.
    """
    weights = weights.detach().requires_grad_()
    with torch.enable_grad():
        result = loss(weights, *rest)
    values = result if isinstance(result, tuple) else (result,)
    return torch.autograd.grad(values[0], weights)[0], tuple(each.detach() for each in values)


def adam(train_state: TrainState, gradient: Tensor, learning_rate: Tensor | float) -> TrainState:
    """Take one Adam step.

    The moments are stored as decayed sums instead of means. Then only scalars need rescaling, which
    is faster.
    """
    updates = train_state.updates + 1
    total = _BETA_1 * train_state.gradient_sum + gradient
    squares = _BETA_2 * train_state.square_sum + gradient * gradient
    count = (1 - (updates * math.log(_BETA_1)).exp()) / (1 - _BETA_1)
    root_count = ((1 - (updates * math.log(_BETA_2)).exp()) / (1 - _BETA_2)).sqrt()
    step = learning_rate * root_count / count * (total / (squares.sqrt() + _EPSILON * root_count))
    return TrainState(train_state.weights - step, total, squares, updates)


def clip_norm(gradient: Tensor, longest: float) -> Tensor:
    """Scale `gradient` down if its Euclidean norm exceeds `longest`."""
    norm = (gradient * gradient).sum().sqrt()
    return gradient * (longest / norm.clamp(min=longest))
