"""Judge a run or a policy file in simulation."""

from sim2wire.analysis.evaluate import evaluate

__all__ = ["evaluate"]
