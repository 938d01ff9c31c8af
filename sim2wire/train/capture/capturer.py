"""Capture many functions with the same options."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from sim2wire.train.capture.calls import Call, Repeated
from sim2wire.train.capture.captured import CPU, Captured

Result = TypeVar("Result")


@dataclass(frozen=True)
class Capturer:
    """Captures functions for one device."""

    device: torch.device = CPU
    eager: bool = False
    """Run the functions in plain torch instead, which is slower but easier to debug."""
    threads: int = 1
    """How many threads onnxruntime may use, on the CPU."""

    def capture(self, function: Callable[..., Any], *examples: Any) -> Captured:
        """Capture `function` now, for arguments with the shapes of `examples`."""
        return Captured(
            function, *examples, eager=self.eager, device=self.device, threads=self.threads
        )

    def call(self, function: Callable[..., Result]) -> Call[Result]:
        """Wrap `function`, so that it is captured at its first call."""
        return Call(function, eager=self.eager, device=self.device, threads=self.threads)

    def repeated(self, update: Callable[..., tuple[Result, Any]]) -> Repeated[Result]:
        """Wrap an update, so that one call runs it on each of a stack of batches."""
        return Repeated(self.call(update))
