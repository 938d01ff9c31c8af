"""Notice inputs that leave the range in which the policy was trained."""

from collections import Counter
from collections.abc import Callable, Sequence

from sim2wire.spec.names import ELAPSED
from sim2wire.spec.policy_file.metadata import Metadata

_MARGIN = 0.1  # Of the range, which was found from a sample of episodes.
_MIN_REPORTED_TICKS = 5


class OutOfDistributionMonitor:
    def __init__(self, metadata: Metadata, report: Callable[[str], None]) -> None:
        trained = metadata.tolerances.inputs if metadata.tolerances else {}
        self._trained, self._report, self._counts = trained, report, Counter[str]()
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
                        f"The input {name} is {observation[column]:.3g}; it was trained on {span}."
                    )

    def ticks_outside(self) -> dict[str, int]:
        return {name: count for name, count in self._counts.items() if count >= _MIN_REPORTED_TICKS}
