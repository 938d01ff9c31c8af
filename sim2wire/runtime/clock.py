"""Time for the control loop: real time, or the simulated time of a lockstep device."""

import time
from collections.abc import Callable
from typing import Protocol

from sim2wire.hardware.device import LOCKSTEP_REPLY_S, DeviceDescription

_SPIN_S = 300e-6  # A sleep may overrun by about this much, so the end of each wait is a busy loop.


def _nothing() -> None:
    pass


class Clock(Protocol):
    """A source of time that the loop can read and wait on."""

    def now_s(self) -> float: ...

    def sleep_until(self, deadline_s: float, on_waking: Callable[[], object] = _nothing) -> None:
        """Wait until the deadline. A clock that wakes early calls `on_waking` in the time left."""

    def reply_timeout_s(self, deadline_s: float) -> float:
        """How long to wait, in real seconds, for a reply that is due by `deadline_s`."""


class RealClock:
    def now_s(self) -> float:
        return time.monotonic()

    def sleep_until(self, deadline_s: float, on_waking: Callable[[], object] = _nothing) -> None:
        if (sleep_s := deadline_s - _SPIN_S - time.monotonic()) > 0:
            time.sleep(sleep_s)
            on_waking()
        while time.monotonic() < deadline_s:
            pass

    def reply_timeout_s(self, deadline_s: float) -> float:
        return deadline_s - time.monotonic()


class LockstepClock:
    """A clock that advances only when the loop waits on it, so that no tick is ever late."""

    def __init__(self) -> None:
        self._now_s = 0.0

    def now_s(self) -> float:
        return self._now_s

    def sleep_until(self, deadline_s: float, on_waking: Callable[[], object] = _nothing) -> None:
        self._now_s = max(self._now_s, deadline_s)

    def reply_timeout_s(self, deadline_s: float) -> float:
        return LOCKSTEP_REPLY_S


def clock_for(device: DeviceDescription) -> Clock:
    return LockstepClock() if device.lockstep else RealClock()


class Ticker:
    """Schedules ticks a period apart, without drift.

    A tick that is more than half a period late is skipped.
    """

    def __init__(self, clock: Clock, period_s: float) -> None:
        self._clock = clock
        self.period_s = period_s
        self._start_s = clock.now_s()
        self._tick = -1

    @property
    def due_s(self) -> float:
        """When the current tick was due."""
        return self._start_s + self._tick * self.period_s

    def wait(self, on_waking: Callable[[], object] = _nothing) -> int:
        """Sleep until the next tick that can still be met, and return its number."""
        self._tick += 1
        while True:
            self._clock.sleep_until(self.due_s, on_waking)
            nearest = round((self._clock.now_s() - self._start_s) / self.period_s)
            if nearest <= self._tick:
                return self._tick
            self._tick = nearest

    def reply_timeout_s(self) -> float:
        """How long to wait for this tick's reading: until the next tick is due."""
        return self._clock.reply_timeout_s(self.due_s + self.period_s)
