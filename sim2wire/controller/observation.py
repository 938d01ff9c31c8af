"""Turn readings into the actor's features. These modules run in training and in the policy file."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

HUGE = 1e9  # Larger than any real reading, but small enough to multiply by a weight safely.


def clamp_finite(values: Tensor, low: Tensor | float, high: Tensor | float) -> Tensor:
    """Replace NaN with 0, and then clamp. A plain clamp would let NaN through."""
    if not isinstance(low, Tensor):  # torch can't export a clamp between an int and a float.
        low, high = float(low), float(high)
    return torch.where(values.isnan(), 0.0, values).clamp(low, high)  # type: ignore[arg-type]


def unit_vector(vector: Tensor) -> Tensor:
    """Scale each row to length 1. A row of zeros stays zeros."""
    # Adding a tiny number would not do, because the ONNX optimiser removes such an addition.
    return vector / (vector * vector).sum(1, keepdim=True).clamp(min=1e-20).sqrt()


class Feature(NamedTuple):
    """The name and range of one of the actor's inputs."""

    name: str
    range: tuple[float, float]
    values: int | None = None
    """The number of different values that it can take, if it is discrete."""


class ObservationPipeline(nn.Module):
    """The base class for modules that turn an observation into the actor's features.

    Anything that it remembers between ticks is in a state tensor, which the caller passes back in.
    """

    features: list[Feature]
    state_spans: list[float]
    """The width of the range of each column of the state."""
    state_names: list[str]

    @property
    def feature_size(self) -> int:
        return len(self.features)

    def initial_state(self, num_envs: int) -> Tensor:
        return torch.zeros(num_envs, len(self.state_spans))

    def forward(self, observation: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Return the features and the next state, both finite for any input."""
        raise NotImplementedError
