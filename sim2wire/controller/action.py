"""Turn the actor's output into commands. These modules run in training and in the policy file."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class ActionPipeline(nn.Module):
    """The base class for modules that turn the actor's output into actuator commands."""

    size: int
    """The number of actuators, or of choices if `discrete`."""
    discrete: bool

    def forward(self, action: Tensor, observation: Tensor) -> Tensor:
        raise NotImplementedError


class ActionScaling(ActionPipeline):
    """Maps [-1, 1] onto each actuator's range, and clips the result to that range."""

    low: Tensor
    high: Tensor
    middle: Tensor
    half_width: Tensor

    def __init__(self, ranges: Sequence[tuple[float, float]]) -> None:
        super().__init__()
        self.size = len(ranges)
        self.discrete = False
        low, high = torch.tensor(ranges, dtype=torch.float32).T.contiguous()
        self.register_buffer("low", low.clone())
        self.register_buffer("high", high.clone())
        self.register_buffer("middle", (high + low) / 2)
        self.register_buffer("half_width", (high - low) / 2)

    def forward(self, action: Tensor, observation: Tensor) -> Tensor:
        return (self.middle + self.half_width * action).clamp(self.low, self.high)


class ActionLookup(ActionPipeline):
    """Maps the index of a discrete action to that row of a table of commands."""

    table: Tensor

    def __init__(self, table: Tensor) -> None:
        super().__init__()
        self.size = len(table)
        self.discrete = True
        self.register_buffer("table", table)

    def forward(self, action: Tensor, observation: Tensor) -> Tensor:
        return self.table.index_select(0, action)
