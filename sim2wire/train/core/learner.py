"""The interface between the trainer and an algorithm, and the types of the shared settings."""

import math
import re
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import Annotated, Any, Protocol

import torch
from pydantic import BeforeValidator, Field
from torch import Tensor

from sim2wire.controller.controller import AnyActor
from sim2wire.train.capture import Capturer
from sim2wire.train.core.collector import Collector
from sim2wire.train.core.replay import Replay

MAX_ROWS_AT_ONCE = 32_768
"""Gathering many batches in one go is faster. This limits how many rows they hold in all."""


def parse_number_list(value: object) -> object:
    """Turn text such as "64,64", or a single number, into a list for pydantic to validate."""
    if isinstance(value, str):
        if not re.fullmatch(r"\d+(\s*,\s*\d+)*", value):
            raise ValueError(f"write whole numbers as in 64,64, not as '{value}'.")
        return value.split(",")
    return [value] if isinstance(value, int) else value


HiddenSizes = Annotated[
    tuple[Annotated[int, Field(ge=1, le=8192)], ...],
    Field(max_length=16),
    BeforeValidator(parse_number_list),
]
EnvCount = Annotated[int, Field(ge=1, le=65_536)]
Count = Annotated[int, Field(ge=1, le=1_000_000)]
Steps = Annotated[int, Field(ge=1, le=10**12)]
Capacity = Annotated[int, Field(ge=1, le=10**9)]
Rate = Annotated[float, Field(gt=0, le=1)]
Ratio = Annotated[float, Field(gt=0, le=1000)]


class LearnerConfig(Protocol):
    """What the settings of every algorithm provide."""

    @property
    def envs(self) -> int: ...
    def model_dump(self) -> dict[str, Any]: ...


@dataclass
class LearnerContext:
    """What the trainer gives a learner to work with."""

    collector: Collector
    capturer: Capturer
    """Captures the learner's updates. Its device is where the learner keeps its weights."""
    generator: torch.Generator
    """The source of all the learner's random draws."""
    pause_at: float = math.inf
    """The step count of the next evaluation. A learner with long rounds should stop there."""
    cleanup: ExitStack = field(default_factory=ExitStack)
    """A learner registers here whatever `close` must close, such as its worker processes."""

    def close(self) -> None:
        with closing(self.collector):
            self.cleanup.close()


class Learner(Protocol):
    """An algorithm, as the trainer sees it. It is built from its settings and a context."""

    state: Any
    """Nested named tuples of tensors. This and `replay` are all that resuming needs."""

    @property
    def replay(self) -> Replay[Any] | None: ...

    @property
    def metrics(self) -> tuple[str, ...]:
        """The names of the values that `advance` returns."""

    def advance(self, progress: float) -> tuple[Tensor, ...]:
        """Collect one rollout and learn from it. `progress` goes from 0 to 1 over the run."""

    def actor(self) -> AnyActor:
        """Return the current actor, without exploration."""
