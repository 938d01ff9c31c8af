"""Get the operator's word before arming."""

import logging
import os
import signal
import sys
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sim2wire.spec.errors import InputError
from sim2wire.spec.interrupts import StopRequest

_log = logging.getLogger(__name__)
_POLL_S = 0.05


def ask_on_terminal(briefing: str) -> bool:
    if not (sys.stdin and sys.stdin.isatty()):
        raise InputError("There is no terminal to ask before arming; pass --yes to arm unasked.")
    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # What was typed ahead was no answer to this.
    print(f"{briefing}\nArm it? [y/N] ", end="", file=sys.stderr, flush=True)
    try:
        return sys.stdin.readline().strip().lower() in ("y", "yes")
    except KeyboardInterrupt:
        return False


@contextmanager
def arming_signal() -> Iterator[list[int]]:
    """Collect SIGUSR1 for a whole run, so that a second one can't kill it."""
    received: list[int] = []
    previous = signal.signal(signal.SIGUSR1, lambda number, _: received.append(number))
    try:
        yield received
    finally:
        signal.signal(signal.SIGUSR1, previous)


def wait_for_signal(received: list[int], stop: StopRequest) -> None:
    received.clear()  # One that came before the briefing was not an answer to it.
    _log.info("Waiting for the signal to arm: kill -USR1 %d", os.getpid())
    while not (received or stop.requested):
        time.sleep(_POLL_S)
