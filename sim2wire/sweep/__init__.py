"""`sweep`: seeds, and a search over settings with Optuna, on one computer or a Ray cluster."""

from sim2wire.spec.errors import require_extra

require_extra("sweep", "optuna", "torch")

from sim2wire.sweep.sweeping import SweepResult, sweep  # noqa: E402

__all__ = ["SweepResult", "sweep"]
