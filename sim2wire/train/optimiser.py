"""Adam as a pure function of one flat vector of weights."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-8


class Trainable(NamedTuple):
    """Weights, and Adam's memory of their gradients."""

    weights: Tensor
    gradient_sum: Tensor
    square_sum: Tensor
    updates: Tensor

    @classmethod
    def starting_at(cls, weights: Tensor) -> "Trainable":
        zeros = torch.zeros_like(weights)
        return cls(weights, zeros, zeros.clone(), weights.new_zeros(()))


def adam(trainable: Trainable, gradient: Tensor, learning_rate: Tensor | float) -> Trainable:
    """The means are kept as decayed sums, so that all the scaling is done on single numbers."""
    updates = trainable.updates + 1
    total = _BETA_1 * trainable.gradient_sum + gradient
    squares = _BETA_2 * trainable.square_sum + gradient * gradient
    count = (1 - (updates * math.log(_BETA_1)).exp()) / (1 - _BETA_1)
    root_count = ((1 - (updates * math.log(_BETA_2)).exp()) / (1 - _BETA_2)).sqrt()
    step = learning_rate * root_count / count * (total / (squares.sqrt() + _EPSILON * root_count))
    return Trainable(trainable.weights - step, total, squares, updates)


def clip_norm(gradient: Tensor, longest: float) -> Tensor:
    norm = (gradient * gradient).sum().sqrt()
    return gradient * (longest / norm.clamp(min=longest))
