"""Normalise features by their running mean and standard deviation."""

from typing import NamedTuple

import torch
from torch import Tensor

_VARIANCE_FLOOR = 1e-8
_MAX_DEVIATIONS = 10.0


class RunningMeanStd(NamedTuple):
    """The mean and variance of all the rows seen so far."""

    mean: Tensor
    variance: Tensor
    seen: Tensor

    @classmethod
    def unit(cls, *shape: int, device: torch.device | None = None) -> "RunningMeanStd":
        zeros = torch.zeros(shape, dtype=torch.float64, device=device)
        return cls(zeros, zeros + 1, zeros.new_zeros(()))

    def including(self, rows: Tensor) -> "RunningMeanStd":
        """Chan's rule for merging two samples."""
        rows = rows.double()
        seen = self.seen + len(rows)
        share, mean = len(rows) / seen, rows.mean(0)
        between = (mean - self.mean) ** 2 * share * (1 - share)
        within = torch.lerp(self.variance, ((rows - mean) ** 2).mean(0), share)
        return RunningMeanStd(torch.lerp(self.mean, mean, share), within + between, seen)

    def normalise(self, values: Tensor) -> Tensor:
        return self.scaler().normalise(values)

    def scaler(self) -> "Scaler":
        return Scaler(self.mean.float(), (self.variance + _VARIANCE_FLOOR).sqrt().float())


class Scaler(NamedTuple):
    mean: Tensor
    std: Tensor

    def normalise(self, values: Tensor) -> Tensor:
        return ((values - self.mean) / self.std).clamp(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)
