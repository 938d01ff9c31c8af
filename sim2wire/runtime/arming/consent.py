"""Get the operator's consent before arming, at a terminal or by a signal."""

import logging
import os
import select
import signal
import sys
import termios
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sim2wire._util.terminal import escape_controls, escape_controls_in_lines
from sim2wire.hardware.device import Device, read_with_retries
from sim2wire.runtime.arming.stored_zeros import StoredZeros
from sim2wire.spec.errors import InputError
from sim2wire.spec.interrupts import StopRequest

_log = logging.getLogger(__name__)
_POLL_S = 0.05
# Save the cursor, go to the start of the line above, and then erase its rest and go back.
_REWRITE_LINE_ABOVE = "\x1b7\x1b[A\r{}\x1b[K\x1b8"


def ask_on_terminal(briefing: str) -> bool:
    """Show the briefing and ask whether to arm. Raises InputError if there is no terminal."""
    _require_a_terminal()
    return ask_yes_or_no(briefing, "Arm it?")


def brief_operator(briefing: Callable[[], list[str]], zeros: StoredZeros, *, ask: bool) -> bool:
    """Show the briefing and, with `ask`, ask for consent. Return False if the operator declines.

    `briefing` is a function because its text depends on the answer to an earlier question: whether
    the robot is in its rest pose.
    """
    if not ask:
        _log.info("%s", "\n".join(briefing()))
        return True
    _require_a_terminal()
    if doubt := zeros.doubt:
        if not ask_yes_or_no(doubt.problem, "Have you put it back in its rest pose?"):
            return False
        zeros.confirm_at_rest()
    if ask_on_terminal("\n".join(briefing())):
        return True
    zeros.finish(None)
    return False


def _require_a_terminal() -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        raise InputError(
            "There is no terminal at which to ask before arming. To arm without being asked, pass "
            "--yes."
        )


def ask_yes_or_no(
    briefing: str,
    question: str,
    stop: StopRequest | None = None,
    live_line: Callable[[], str] | None = None,
) -> bool:
    """Show `briefing`, ask `question`, and return whether the operator answers yes.

    With no terminal, or on a request to stop, the answer is no. `live_line` returns a line that is
    shown above the question and kept up to date.
    """
    if not (sys.stdin and sys.stdin.isatty()):
        return False
    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # Keys pressed earlier must not count as consent.
    shown = live_line() if live_line else ""
    lines = filter(None, (briefing, shown, f"{question} [y/N] "))
    print(escape_controls_in_lines("\n".join(lines)), end="", file=sys.stderr, flush=True)
    try:
        while not select.select([sys.stdin], [], [], _POLL_S)[0]:
            if stop and stop.requested:
                return False
            if live_line and (line := live_line()) != shown:
                shown = line
                print(
                    _REWRITE_LINE_ABOVE.format(escape_controls(line)),
                    end="",
                    file=sys.stderr,
                    flush=True,
                )
        return sys.stdin.readline().strip().lower() in ("y", "yes")
    except KeyboardInterrupt:
        return False


@contextmanager
def arming_signals() -> Iterator[list[int]]:
    """Collect SIGUSR1 and SIGUSR2 in the list that this yields.

    By default either signal kills the process. Keep this open for the whole run, so that a repeated
    signal does no harm.
    """
    received: list[int] = []
    previous = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in (signal.SIGUSR1, signal.SIGUSR2)
    }
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def wait_for_signal(
    received: list[int], device: Device, zeros: StoredZeros, stop: StopRequest
) -> None:
    """Wait for a signal to arm, or for a request to stop.

    SIGUSR1 arms, unless the robot may be out of its rest pose. SIGUSR2 declares that the robot is
    in its rest pose, and then arms.
    """
    received.clear()  # A signal that came before the briefing is not consent.
    _log_arming_instructions(zeros)
    while not stop.requested:
        number = received.pop(0) if received else None
        if number == signal.SIGUSR2:
            zeros.confirm_at_rest()
        if number and not zeros.doubt:
            return
        if number:
            _log_arming_instructions(zeros)
        read_with_retries(device)  # Fail if the robot is disconnected while we wait.
        time.sleep(_POLL_S)


def _log_arming_instructions(zeros: StoredZeros) -> None:
    if doubt := zeros.doubt:
        _log.info("%s For that reason, SIGUSR1 won't arm the robot.", doubt.problem)
        _log.info(
            "Put the robot in its rest pose, and then arm it with: kill -USR2 %d", os.getpid()
        )
    else:
        _log.info("Waiting for the signal to arm: kill -USR1 %d", os.getpid())
