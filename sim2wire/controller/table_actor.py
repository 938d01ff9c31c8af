"""The actor of the tabular methods: a table of action values, indexed by binned features."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn

from sim2wire.controller.observation import Feature
from sim2wire.spec.errors import InputError

MAX_ENTRIES = 50_000_000
"""The limit on states × actions. Such a table takes 200 MB in a checkpoint or policy file."""
_MAX_DEFAULT_RANGE = 1e6
"""A feature with a wider range counts as unbounded, and needs the setting `ranges`."""
_EDGE_MARGIN = 1e-4
"""Rounding may move a feature across a bin's edge from this close, as a fraction of a bin."""

States = Annotated[int, Field(ge=1, le=MAX_ENTRIES)]


class Discretiser(NamedTuple):
    """Maps features to a row of the table, by cutting each feature into equal bins.

    Each field has one value per feature. A value outside the range falls in the first or last bin.
    """

    low: Tensor
    bins_a_unit: Tensor
    """Bins per unit of the feature. Checkpoints store the tensor under this name."""
    last_bin: Tensor
    stride: Tensor

    def rows(self, features: Tensor) -> Tensor:
        """Return the index of the table's row for each row of features."""
        bins = ((features - self.low) * self.bins_a_unit).clamp(min=0).minimum(self.last_bin)
        return (bins.long() * self.stride).sum(1)


def make_discretiser(
    features: Sequence[Feature],
    choices: int,
    bins: Sequence[int],
    ranges: Sequence[tuple[float, float] | None] = (),
) -> tuple[Discretiser, int]:
    """Return a discretiser for these features, and its number of states.

    `bins` and `ranges` have one entry per continuous feature, but a single entry in `bins` applies
    to all of them. A discrete feature gets one bin per value.
    """
    numbers = [each.name for each in features if each.values is None]
    bins = list(bins) * len(numbers) if len(bins) == 1 else bins
    ranges = ranges or [None] * len(numbers)
    if not len(bins) == len(ranges) == len(numbers):
        raise InputError(
            "`bins` and `ranges` must each have one entry for each continuous feature. Those "
            f"features are: {', '.join(numbers) or 'none'}."
        )
    asked = iter(zip(bins, ranges, strict=True))
    columns = []
    states = 1
    for feature in features:
        whole = feature.range[0], feature.range[1] + 1
        count, given = (feature.values, whole) if feature.values else next(asked)
        low, high = given or feature.range
        if count > 1 and not 0 < high - low <= (math.inf if given else _MAX_DEFAULT_RANGE):
            raise InputError(
                f"{feature.name} spans {low:.3g} to {high:.3g}, which can't be cut into bins. Give "
                "the setting `ranges` one entry for each of these features: "
                f"{', '.join(numbers)}. An entry is [low, high], or null to keep the task's range."
            )
        columns.append((low, count / (high - low) if count > 1 else 0, count - 1, states))
        states *= count
        if states * choices > MAX_ENTRIES:
            raise InputError(
                f"The table would have over {MAX_ENTRIES:,} entries (states × actions). Use fewer "
                "bins, or a neural method such as dqn."
            )
    *scales, strides = zip(*columns, strict=True)
    floats = (torch.tensor(each, dtype=torch.float32) for each in scales)
    return Discretiser(*floats, torch.tensor(strides)), states  # type: ignore[call-arg]


@dataclass(frozen=True)
class Table:
    """The size of a table, as a checkpoint stores it."""

    states: int
    choices: int


class TableActor(nn.Module):
    """Maps features to the value of each choice, by looking them up in a table."""

    values: Tensor
    carry_size = 0

    def __init__(self, values: Tensor, discretiser: Discretiser) -> None:
        super().__init__()
        self.network = Table(*values.shape)
        for name, tensor in {"values": values, **discretiser._asdict()}.items():
            self.register_buffer(name, tensor)

    @property
    def input_size(self) -> int:
        return len(self.discretiser.low)

    @property
    def output_size(self) -> int:
        return self.network.choices

    @property
    def discretiser(self) -> Discretiser:
        return Discretiser(*(getattr(self, name) for name in Discretiser._fields))

    def forward(self, features: Tensor) -> Tensor:
        return self.values.index_select(0, self.discretiser.rows(features))

    def nearly_best(self, features: Tensor) -> Tensor:
        """Mark the best choice. Near a bin's edge, mark the best choice on both sides of it."""
        nudge = (_EDGE_MARGIN / self.discretiser.bins_a_unit).nan_to_num(posinf=0)
        nudge = nudge.where(
            features != features.round(), 0
        )  # Whole numbers have no rounding error.
        best = torch.stack([self(features + side * nudge).argmax(1) for side in (-1, 0, 1)], 1)
        return torch.zeros(len(best), self.network.choices, dtype=torch.bool).scatter(1, best, True)
