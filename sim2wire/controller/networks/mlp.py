"""Multilayer perceptrons whose weights are one flat vector, which makes an update cheap."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor

Activation = Literal["relu", "tanh"]
_ACTIVATIONS = {"relu": torch.relu, "tanh": torch.tanh}


@dataclass(frozen=True)
class Mlp:
    sizes: tuple[int, ...]
    activation: Activation
    squashed: bool = False
    """The output goes through tanh."""

    @property
    def weight_count(self) -> int:
        return sum(self.lengths())

    def initial_weights(self, generator: torch.Generator, output_gain: float = 1.0) -> Tensor:
        """Uniform within ±1/√inputs before ReLU, and of variance 2/inputs before tanh."""
        layers = []
        for inputs, outputs in itertools.pairwise(self.sizes):
            draws = torch.rand((inputs + 1, outputs), generator=generator) * 2 - 1
            if self.activation == "tanh":
                draws *= 6**0.5
                draws[-1] = 0
            layers.append(draws.flatten() / inputs**0.5)
        layers[-1] *= output_gain
        return torch.cat(layers)

    def __call__(self, weights: Tensor, values: Tensor) -> Tensor:
        return self.apply(weights.split(self.lengths()), values)

    def apply(self, pieces: Sequence[Tensor], values: Tensor) -> Tensor:
        """`pieces` starts with the weights, split by `lengths`.

        Columns past its inputs are left out, which keeps a critic's privileged ones from an actor.
        """
        if values.shape[1] > self.sizes[0]:
            values = values[:, : self.sizes[0]]
        for layer, shape in enumerate(itertools.pairwise(self.sizes)):
            if layer:
                values = _ACTIVATIONS[self.activation](values)
            values = torch.addmm(pieces[2 * layer + 1], values, pieces[2 * layer].view(shape))
        return values.tanh() if self.squashed else values

    def with_outputs(
        self, weights: Tensor, change: Callable[[Tensor], Tensor]
    ) -> tuple["Mlp", Tensor]:
        """Another network, and its weights. `change` takes the last layer, a column an output."""
        start = self.weight_count - sum(self.lengths()[-2:])
        last = change(weights[start:].view(-1, self.sizes[-1]))
        changed = replace(self, sizes=(*self.sizes[:-1], last.shape[1]))
        return changed, torch.cat([weights[:start], last.flatten()])

    def lengths(self) -> list[int]:
        """Of each layer's matrix, then its bias."""
        pairs = itertools.pairwise(self.sizes)
        return [length for inputs, outputs in pairs for length in (inputs * outputs, outputs)]
