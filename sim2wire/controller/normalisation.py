"""Normalise features by their running mean and standard deviation."""

from typing import NamedTuple

import torch
from torch import Tensor

_VARIANCE_FLOOR = 1e-8
_MAX_DEVIATIONS = 10.0
"""Normalised values are clipped to this many standard deviations from the mean."""


class RunningMeanStd(NamedTuple):
    """The mean and variance of all the rows seen so far."""

    mean: Tensor
    variance: Tensor
    seen: Tensor
    """The number of rows."""

    @classmethod
    def unit(cls, *shape: int, device: torch.device | None = None) -> "RunningMeanStd":
        """Return the initial statistics: a mean of 0 and a variance of 1, from no rows."""
        zeros = torch.zeros(shape, dtype=torch.float64, device=device)
        return cls(zeros, zeros + 1, zeros.new_zeros(()))

    def including(self, rows: Tensor) -> "RunningMeanStd":
        """Return the statistics with `rows` added, by Chan's parallel algorithm."""
        rows = rows.double()
        seen = self.seen + len(rows)
        fraction = len(rows) / seen
        mean = rows.mean(0)
        between = (mean - self.mean) ** 2 * fraction * (1 - fraction)
        within = torch.lerp(self.variance, ((rows - mean) ** 2).mean(0), fraction)
        return RunningMeanStd(torch.lerp(self.mean, mean, fraction), within + between, seen)

    def normalise(self, values: Tensor) -> Tensor:
        return self.scaler().normalise(values)

    def scaler(self) -> "Scaler":
        return Scaler(self.mean.float(), (self.variance + _VARIANCE_FLOOR).sqrt().float())


class Scaler(NamedTuple):
    """A fixed mean and standard deviation, in float32, with which to normalise values."""

    mean: Tensor
    std: Tensor

    def normalise(self, values: Tensor) -> Tensor:
        return ((values - self.mean) / self.std).clamp(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)
