"""The interface between the search loop and what runs its trials: processes or a Ray cluster."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from sim2wire.sweep.journal import Trial


@dataclass(frozen=True)
class LostTrial:
    """A trial that ended for a reason that may not happen again, such as a killed worker."""

    reason: str


class TrialPool(Protocol):
    """Runs trials in parallel. `ProcessPool` and `ClusterPool` implement it."""

    @property
    def workers(self) -> int:
        """How many trials may run at once."""

    def submit(self, number: int, point: Mapping[str, Any]) -> None:
        """Start a trial, without waiting for it."""

    def collect(self, timeout_s: float) -> dict[int, Trial | LostTrial]:
        """Return the trials that have ended, by number. Wait up to `timeout_s` if none has."""

    def close(self) -> None:
        """End the trials that are still running."""
