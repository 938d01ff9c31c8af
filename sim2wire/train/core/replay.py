"""The replay buffer, which keeps the latest transitions on the learner's device."""

from typing import Any, Generic, NamedTuple, TypeVar

import torch
from torch import Tensor

from sim2wire.train.capture.trees import leaves, mapped

Rows = TypeVar("Rows", bound=tuple[Any, ...])


class Transitions(NamedTuple):
    """A batch of transitions. The target of each is `reward + discount * value(next_features)`."""

    features: Tensor
    action: Tensor
    reward: Tensor
    next_features: Tensor
    discount: Tensor


class Replay(Generic[Rows]):
    """A ring buffer. It allocates memory as it fills, so a short run uses little."""

    def __init__(self, capacity: int, kind: type[Rows]) -> None:
        """`kind` is the type of the rows: a named tuple of tensors."""
        self._capacity = capacity
        self.kind = kind
        self._storage: list[Tensor] = []
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, self._capacity)

    def add(self, rows: Rows) -> None:
        """Append rows. Once the buffer is full, they overwrite the oldest ones."""
        count = min(len(rows[0]), self._capacity)
        needed = min(self._added + count, self._capacity)
        if not self._storage:
            self._storage = [field[:0] for field in rows]
        if len(self._storage[0]) < needed:
            for index, old in enumerate(self._storage):
                self._storage[index] = old.new_empty(
                    min(4 * needed, self._capacity), *old.shape[1:]
                )
                self._storage[index][: self._added] = old[: self._added]
        places = torch.arange(self._added, self._added + count, device=rows[0].device)
        if self._added + count > self._capacity:
            places %= self._capacity
        for stored, new in zip(self._storage, rows, strict=True):
            stored.index_copy_(0, places, new[-count:] if count == self._capacity else new)
        self._added += count

    def sample(self, shape: tuple[int, ...], generator: torch.Generator) -> Rows:
        """Draw rows uniformly, with replacement. Each field of the result is `[*shape, ...]`."""
        places = torch.randint(len(self), shape, generator=generator)
        return take_rows(self.kind(*self._storage), places)

    def contents(self) -> Rows:
        """Return every row, oldest first. This is a view, unless the buffer has wrapped around."""
        if self._added <= self._capacity:
            return self.kind(*(field[: self._added] for field in self._storage))
        return self.kind(*(field.roll(-self._added, 0) for field in self._storage))


def take_rows(rows: Rows, places: Tensor) -> Rows:
    """Return the rows at the indices `places` of each tensor, as `[*places.shape, ...]`."""
    flat = places.flatten().to(leaves(rows)[0].device, non_blocking=True)
    value_of_action: Rows = mapped(
        lambda x: x.index_select(0, flat).view(places.shape + x.shape[1:]), rows
    )
    return value_of_action
