"""The interface that every neural network implements, and the registry that finds one by name."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor

from sim2wire._util.registry import Registry

DEFAULT_NETWORK = "mlp"

Activation = Literal["relu", "tanh"]
OutputColumns = tuple[int | None, ...]
"""For each output, the column of the result of `apply` that it copies. None gives a zero."""


@dataclass(frozen=True)
class Network(ABC):
    """A neural network, as a pure function of one flat vector of weights.

    A subclass implements `weight_count`, `initial_weights` and `apply`. It holds no weights and has
    no fields of its own, because a checkpoint rebuilds it from the fields below. Training uses the
    same class for the actor and for the critics.
    """

    sizes: tuple[int, ...]
    """The number of inputs, then the setting `hidden`, then the number of outputs."""
    activation: Activation
    """The activation function that the algorithm was tuned with. A subclass may ignore it."""
    squashed: bool = False
    """Whether `step` passes the outputs through tanh. `apply` must ignore this."""
    columns: OutputColumns | None = None
    """The outputs that `step` keeps, or None for all of them. `apply` must ignore this."""

    @property
    def inputs(self) -> int:
        return self.sizes[0]

    @property
    def hidden(self) -> tuple[int, ...]:
        return self.sizes[1:-1]

    @property
    def outputs(self) -> int:
        """The number of columns that `apply` returns."""
        return self.sizes[-1]

    # A subclass implements these three.

    @property
    @abstractmethod
    def weight_count(self) -> int:
        """The length of the vector of weights."""

    @abstractmethod
    def initial_weights(self, generator: torch.Generator, output_gain: float = 1.0) -> Tensor:
        """Return `weight_count` float32 weights on the CPU, drawn only from `generator`.

        The initial outputs must scale with `output_gain`. A policy starts with a small gain, so
        that it prefers no action.
        """

    @abstractmethod
    def apply(self, weights: Tensor, x: Tensor, carry: Tensor) -> tuple[Tensor, Tensor]:
        """Return the outputs, `[batch, outputs]`, and the next carry, `[batch, carry_size]`.

        `x` is `[batch, inputs]`. Training records this function once and replays the recording, so
        it must not draw random numbers, branch on a tensor's values or change its arguments.
        """

    # A subclass may override these.

    @property
    def carry_size(self) -> int:
        """How many values the network remembers between ticks. They start at zero."""
        return 0

    @property
    def multiply_adds(self) -> int:
        """The rough cost of one row. Training uses it to choose between the CPU and a GPU."""
        return self.weight_count

    def ensemble_outputs(self, weights: Tensor, x: Tensor, count: int) -> list[Tensor]:
        """Run `apply` for the first `count` of several critics whose weights are concatenated."""
        members = weights.split([self.weight_count] * (len(weights) // self.weight_count))
        carry = x.new_zeros(x.shape[0], self.carry_size)
        return [self.apply(member, x, carry)[0] for member in members[:count]]

    def with_outputs(self, weights: Tensor, columns: OutputColumns) -> tuple["Network", Tensor]:
        """Return a network that gives only these columns of the outputs, and its weights."""
        return replace(self, columns=columns), weights

    # Training and the exported controller call these.

    def step(self, weights: Tensor, x: Tensor, carry: Tensor) -> tuple[Tensor, Tensor]:
        """Run `apply`, and then apply `columns` and `squashed` to its outputs.

        Columns of `x` beyond `inputs` are dropped. That hides privileged values from an actor.
        """
        if x.shape[1] > self.inputs:
            x = x[:, : self.inputs]
        y, carry = self.apply(weights, x, carry)
        if self.columns is not None:
            zero = torch.zeros_like(y[:, 0])
            y = torch.stack([zero if each is None else y[:, each] for each in self.columns], dim=1)
        if self.squashed:
            y = y.tanh()
        return y, carry

    def __call__(self, weights: Tensor, x: Tensor) -> Tensor:
        """Return the outputs of `step`, starting from a carry of zeros."""
        return self.step(weights, x, x.new_zeros(x.shape[0], self.carry_size))[0]


NETWORKS = Registry("sim2wire.networks", "network", Network)  # type: ignore[type-abstract]
