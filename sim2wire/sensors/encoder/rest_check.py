"""Wait for an encoder's joint to be still, and find its count there."""

from collections import deque
from collections.abc import Sequence

from sim2wire.spec.channels import COUNTER_MODULUS, SensorChannel, wrap
from sim2wire.spec.sensor import RestWindow, movement_problem


class EncoderRestCheck:
    """Checks that an encoder's joint is still, and finds its zero.

    The joint must be still for the whole window, because a swinging joint pauses at each end. The
    zero is midway between the lowest and highest counts, so that a small swing cancels out.
    """

    def __init__(
        self, name: str, channel: SensorChannel, still_within: float, window: RestWindow
    ) -> None:
        self._name = name
        self._channel = channel
        self._still_within = still_within
        self._counts = deque[int](maxlen=window.length)

    def add(self, values: Sequence[float]) -> None:
        # Unwrap, in case the counter wraps right where the joint rests.
        counts = int(values[0])
        last = self._counts[-1] if self._counts else counts
        self._counts.append(last + wrap(counts - last, COUNTER_MODULUS))

    def problem(self) -> str | None:
        span = (max(self._counts) - min(self._counts)) * self._channel.resolution
        return movement_problem(self._name, span, self._still_within, self._channel.unit)

    def zeros(self) -> dict[str, float]:
        return {self._name: (max(self._counts) + min(self._counts)) // 2}
