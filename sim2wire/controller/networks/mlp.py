"""The multilayer perceptron, which is the default network."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from sim2wire.controller.networks.base import Network, OutputColumns

_ACTIVATIONS = {"relu": torch.relu, "tanh": torch.tanh}


class Mlp(Network):
    """Fully connected layers, with the activation function between them. The carry is empty.

    The vector of weights holds each layer's `[inputs, outputs]` matrix, followed by its bias.
    """

    @property
    def weight_count(self) -> int:
        return sum(self.lengths())

    @property
    def multiply_adds(self) -> int:
        """The cost of the hidden layers. The output layer is too small to count."""
        return sum(inputs * outputs for inputs, outputs in itertools.pairwise(self.sizes[:-1]))

    def initial_weights(self, generator: torch.Generator, output_gain: float = 1.0) -> Tensor:
        """Draw uniform weights: within ±1/√inputs for ReLU, and with variance 2/inputs for tanh."""
        layers = []
        for inputs, outputs in itertools.pairwise(self.sizes):
            draws = torch.rand((inputs + 1, outputs), generator=generator) * 2 - 1
            if self.activation == "tanh":
                draws *= 6**0.5
                draws[-1] = 0  # The last row is the bias.
            layers.append(draws.flatten() / inputs**0.5)
        layers[-1] *= output_gain
        return torch.cat(layers)

    def apply(self, weights: Tensor, x: Tensor, carry: Tensor) -> tuple[Tensor, Tensor]:
        return self._run_layers(weights.split(self.lengths()), x), carry

    def ensemble_outputs(self, weights: Tensor, x: Tensor, count: int) -> list[Tensor]:
        """Split all the members' weights at once, which saves a copy of their gradients."""
        lengths = self.lengths()
        pieces = weights.split(lengths * (len(weights) // self.weight_count))
        starts = range(0, count * len(lengths), len(lengths))
        return [self._run_layers(pieces[start:], x) for start in starts]

    def with_outputs(self, weights: Tensor, columns: OutputColumns) -> tuple["Mlp", Tensor]:
        """Rebuild the last layer from those columns, so that unused outputs cost nothing."""
        start = self.weight_count - sum(self.lengths()[-2:])
        old = weights[start:].view(-1, self.outputs)
        new = torch.stack([0 * old[:, 0] if x is None else old[:, x] for x in columns], dim=1)
        network = replace(self, sizes=(*self.sizes[:-1], len(columns)))
        return network, torch.cat([weights[:start], new.flatten()])

    def lengths(self) -> list[int]:
        """The length of each layer's matrix and of its bias, in the order of the weights."""
        pairs = itertools.pairwise(self.sizes)
        return [length for inputs, outputs in pairs for length in (inputs * outputs, outputs)]

    def _run_layers(self, pieces: Sequence[Tensor], x: Tensor) -> Tensor:
        """Compute the outputs. `pieces` starts with this network's weights, split by `lengths`."""
        for layer, shape in enumerate(itertools.pairwise(self.sizes)):
            if layer:
                x = _ACTIVATIONS[self.activation](x)
            x = torch.addmm(pieces[2 * layer + 1], x, pieces[2 * layer].view(shape))
        return x
