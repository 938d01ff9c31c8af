"""`sweep`: seeds, and a search over settings with Optuna, on one computer or a Ray cluster."""

import importlib
from typing import TYPE_CHECKING

from sim2wire.spec.errors import require_extra

require_extra("sweep", "optuna", "torch")

if TYPE_CHECKING:
    from sim2wire.sweep.launch import SweepResult, sweep

__all__ = ["SweepResult", "sweep"]


def __getattr__(name: str) -> object:
    # Importing on demand keeps Optuna out of the workers, and torch out of the actor on a cluster.
    if name not in __all__:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"{__name__}.launch"), name)
