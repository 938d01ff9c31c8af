"""Turn Ctrl-C and its relatives into a request that long work answers at a safe point."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

_STOP_SIGNALS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]


@dataclass
class StopRequest:
    """A flag that a signal handler or another thread can set without taking a lock."""

    requested: bool = False

    def request(self, *_: object) -> None:
        self.requested = True


@contextmanager
def stop_on_signals(stop: StopRequest | None = None) -> Iterator[StopRequest]:
    """While this lasts, SIGINT, SIGTERM and SIGHUP set the flag, however often they come."""
    stop = stop or StopRequest()
    # Python delivers signals to the main thread alone.
    on_main_thread = threading.current_thread() is threading.main_thread()
    previous = {
        number: signal.signal(number, stop.request)
        for number in (_STOP_SIGNALS if on_main_thread else [])
        if not (number.name == "SIGHUP" and signal.getsignal(number) is signal.SIG_IGN)  # nohup
    }
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
