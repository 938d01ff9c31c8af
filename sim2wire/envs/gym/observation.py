"""The observation pipeline of a Gymnasium task."""

from collections.abc import Sequence

import torch
from torch import Tensor

from sim2wire.controller.observation import HUGE, Feature, ObservationPipeline, clamp_finite
from sim2wire.envs.gym.spaces import Column


class GymObservationPipeline(ObservationPipeline):
    """Passes a flattened Gymnasium observation through, one-hot encoding any discrete parts."""

    categories: Tensor
    is_category: Tensor
    sources: Tensor

    def __init__(self, columns: Sequence[Column], *, one_hot: bool = True) -> None:
        super().__init__()
        features = [
            (index, value)
            for index, column in enumerate(columns)
            for value in (one_hot and column.categories) or [None]
        ]
        self.features = [_feature(columns[index], value) for index, value in features]
        self.state_spans = []
        self.state_names = []
        self._has_categories = any(value is not None for _, value in features)
        self.register_buffer("sources", torch.tensor([column for column, _ in features]))
        self.register_buffer("categories", torch.tensor([float(v or 0) for _, v in features]))
        self.register_buffer("is_category", torch.tensor([v is not None for _, v in features]))

    def forward(self, observation: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        features = clamp_finite(observation, -HUGE, HUGE)
        if self._has_categories:
            features = features.index_select(1, self.sources)
            features = torch.where(
                self.is_category, (features == self.categories).float(), features
            )
        return features, state


def _feature(column: Column, category: int | None) -> Feature:
    if category is not None:
        return Feature(f"{column.name}={category}", (0, 1), 2)
    values = len(column.categories) if column.categories else 2 if column.is_bit else None
    return Feature(column.name, (max(column.bounds[0], -HUGE), min(column.bounds[1], HUGE)), values)
