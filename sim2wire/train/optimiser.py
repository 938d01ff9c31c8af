"""Adam as a pure function of one flat vector of weights."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-8


class Trainable(NamedTuple):
    """Weights, and Adam's memory of their gradients."""

    weights: Tensor
    mean_gradient: Tensor
    mean_square: Tensor
    updates: Tensor

    @classmethod
    def starting_at(cls, weights: Tensor) -> "Trainable":
        zeros = torch.zeros_like(weights)
        return cls(weights, zeros, zeros.clone(), weights.new_zeros(()))


def adam(trainable: Trainable, gradient: Tensor, learning_rate: Tensor | float) -> Trainable:
    updates = trainable.updates + 1
    mean = torch.lerp(trainable.mean_gradient, gradient, 1 - _BETA_1)
    square = torch.lerp(trainable.mean_square, gradient * gradient, 1 - _BETA_2)
    step = learning_rate / (1 - (updates * math.log(_BETA_1)).exp())
    scale = (square / (1 - (updates * math.log(_BETA_2)).exp())).sqrt() + _EPSILON
    return Trainable(trainable.weights - step * mean / scale, mean, square, updates)


def clip_norm(gradient: Tensor, longest: float) -> Tensor:
    norm = (gradient * gradient).sum().sqrt()
    return gradient * (longest / norm.clamp(min=longest))
