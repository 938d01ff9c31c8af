"""`sweep`: train several seeds and search over settings, on one computer or a Ray cluster."""

import importlib
from typing import TYPE_CHECKING

from sim2wire.spec.errors import require_extra

require_extra("sweep", "optuna", "torch")

if TYPE_CHECKING:
    from sim2wire.sweep.launch import SweepResult, sweep

__all__ = ["SweepResult", "sweep"]


def __getattr__(name: str) -> object:
    # Import on demand, so that the workers don't load Optuna, and the Ray actor that decides on
    # early stopping doesn't load torch.
    if name not in __all__:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"{__name__}.launch"), name)
