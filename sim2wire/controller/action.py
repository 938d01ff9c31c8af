"""From the actor's choice to commands. These modules run in training and in the policy file."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class ActionPipeline(nn.Module):
    size: int
    """The number of actuators, or of choices if `discrete`."""
    discrete: bool

    def forward(self, action: Tensor, observation: Tensor) -> Tensor:
        raise NotImplementedError


class ActionScaling(ActionPipeline):
    """Maps -1 to 1 onto each actuator's range, and clips to it."""

    low: Tensor
    high: Tensor
    middle: Tensor
    half_width: Tensor

    def __init__(self, ranges: Sequence[tuple[float, float]]) -> None:
        super().__init__()
        self.size, self.discrete = len(ranges), False
        low, high = torch.tensor(ranges, dtype=torch.float32).T.contiguous()
        self.register_buffer("low", low.clone())
        self.register_buffer("high", high.clone())
        self.register_buffer("middle", (high + low) / 2)
        self.register_buffer("half_width", (high - low) / 2)

    def forward(self, action: Tensor, observation: Tensor) -> Tensor:
        return (self.middle + self.half_width * action).clamp(self.low, self.high)


class ActionLookup(ActionPipeline):
    """Maps the index of a choice to its row of a table."""

    table: Tensor

    def __init__(self, table: Tensor) -> None:
        super().__init__()
        self.size, self.discrete = len(table), True
        self.register_buffer("table", table)

    def forward(self, action: Tensor, observation: Tensor) -> Tensor:
        return self.table.index_select(0, action)
