"""Judge a run or a policy file in simulation."""

from sim2wire.spec.errors import require_train_extra

require_train_extra("torch")

from sim2wire.analysis.evaluate import evaluate  # noqa: E402

__all__ = ["evaluate"]
