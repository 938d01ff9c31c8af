"""Turn Ctrl-C and its relatives into a request that long work answers at a safe point."""

import atexit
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

    def request(self) -> None:
        self.requested = True


def stop_request_for_a_command() -> StopRequest:
    """Once this has been requested, a second Ctrl-C can't cut the process's winding up short."""
    stop = StopRequest()

    def interrupt(number: int, _: object) -> None:
        if not stop.requested:
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    # Python puts its own handlers back to the default as it exits, but leaves SIG_IGN.
    atexit.register(signal.signal, signal.SIGINT, signal.SIG_IGN)
    return stop


@contextmanager
def stop_on_signals(stop: StopRequest | None = None) -> Iterator[StopRequest]:
    """While this lasts, SIGINT, SIGTERM and SIGHUP set a flag, however often they come.

    A caller who passes `stop` learns of them from it. For anyone else the signal is delivered
    once the work has wound up, so that Ctrl-C ends a script and doesn't just start its next run.
    """
    flag, received = stop or StopRequest(), []

    def handle(number: int, _: object) -> None:
        flag.request()
        received.append(number)

    # Python delivers signals to the main thread alone.
    on_main_thread = threading.current_thread() is threading.main_thread()
    previous = {
        number: signal.signal(number, handle)
        for number in (_STOP_SIGNALS if on_main_thread else [])
        if not (number.name == "SIGHUP" and signal.getsignal(number) is signal.SIG_IGN)  # nohup
    }
    try:
        yield flag
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if received and stop is None:
        signal.raise_signal(received[0])
