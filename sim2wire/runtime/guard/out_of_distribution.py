"""Notice inputs that leave the range in which the policy was trained."""

from collections import Counter
from collections.abc import Callable, Sequence

from sim2wire.spec.names import ELAPSED
from sim2wire.spec.policy_file.metadata import Metadata

# The trained range comes from a sample of episodes, so it is widened by this fraction at each end.
_MARGIN = 0.1
_MIN_REPORTED_TICKS = 5


class OutOfDistributionMonitor:
    """Counts the ticks in which each input is outside its trained range. It never stops a run."""

    def __init__(self, metadata: Metadata, report: Callable[[str], None]) -> None:
        trained = metadata.tolerances.inputs if metadata.tolerances else {}
        self._trained = trained
        self._report = report
        self._counts = Counter[str]()
        self._limits = [
            (column, name, low - _MARGIN * (high - low), high + _MARGIN * (high - low))
            for column, name in enumerate(metadata.inputs)
            if name in trained and name != ELAPSED  # Missed ticks are counted already.
            for low, high in [trained[name]]
        ]

    def watch(self, observation: Sequence[float]) -> None:
        for column, name, low, high in self._limits:
            if not low <= observation[column] <= high:
                self._counts[name] += 1
                if self._counts[name] == _MIN_REPORTED_TICKS:
                    span = "{:.3g} to {:.3g}".format(*self._trained[name])
                    self._report(
                        f"The input {name} is {observation[column]:.3g}, but the policy was "
                        f"trained on {span}."
                    )

    def ticks_outside(self) -> dict[str, int]:
        """The number of ticks outside the range, for each input that was reported."""
        return {name: count for name, count in self._counts.items() if count >= _MIN_REPORTED_TICKS}
