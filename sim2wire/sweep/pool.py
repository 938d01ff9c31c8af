"""What the search loop asks of whatever runs its trials: local processes, or a Ray cluster."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from sim2wire.sweep.journal import Trial


@dataclass(frozen=True)
class LostTrial:
    """A trial that ended for a reason that may not happen again, such as a killed worker."""

    reason: str


class TrialPool(Protocol):
    @property
    def workers(self) -> int:
        """How many trials may run at once."""

    def submit(self, number: int, point: Mapping[str, Any]) -> None:
        """Start a trial, without waiting for it."""

    def collect(self, timeout_s: float) -> dict[int, Trial | LostTrial]:
        """The trials that have ended, by number. If none has, wait up to `timeout_s` for one."""

    def close(self) -> None:
        """End the trials that are still running."""
