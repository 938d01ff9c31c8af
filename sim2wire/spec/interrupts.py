"""Turn Ctrl-C and other stop signals into a flag that long-running work checks at safe points."""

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


def command_stop_request() -> StopRequest:
    """Return a stop flag for a command that drives a robot.

    Once the flag is set, Ctrl-C is ignored, so that a second press can't interrupt the shutdown.
    """
    stop = StopRequest()

    def interrupt(number: int, _: object) -> None:
        if not stop.requested:
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    # As Python exits, it resets its own handlers to the default, but it leaves SIG_IGN in place.
    atexit.register(signal.signal, signal.SIGINT, signal.SIG_IGN)
    return stop


@contextmanager
def stop_on_signals(stop: StopRequest | None = None) -> Iterator[StopRequest]:
    """Within this block, SIGINT, SIGTERM and SIGHUP only set a flag, however often they arrive.

    If the caller passes `stop`, that is the flag, and the caller must check it. Otherwise the first
    signal is raised again when the block ends. Ctrl-C then ends a whole script, instead of letting
    it continue with its next run.
    """
    flag = stop or StopRequest()
    received = []

    def handle(number: int, _: object) -> None:
        flag.request()
        received.append(number)

    # Only the main thread can set signal handlers.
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
