"""Keep other work from delaying a tick, as far as this computer allows."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

_PRIORITY = 40  # Below the kernel's interrupt threads (50), which handle the serial port.


@contextmanager
def real_time_scheduling(*, real_time: bool) -> Iterator[None]:
    """Turn garbage collection off and, with `real_time`, take real-time priority if allowed."""
    with ExitStack() as restore:
        # A full collection can outlast the watchdog, and a tick creates no reference cycles.
        if gc.isenabled():
            gc.disable()
            restore.callback(gc.enable)
        if real_time:
            take_real_time_priority(restore)
        yield


def take_real_time_priority(restore: ExitStack) -> bool:
    """Give this thread real-time priority and pin it to one core, until `restore` closes.

    Return False if the system doesn't allow it.
    """
    if sys.platform != "linux":
        return False
    policy, parameters = os.sched_getscheduler(0), os.sched_getparam(0)
    try:
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(_PRIORITY))
    except OSError:
        return False  # Without the priority, pinning would only keep us waiting on a busy core.
    restore.callback(os.sched_setscheduler, 0, policy, parameters)
    with suppress(OSError):
        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {max(cores)})  # The first core gets most interrupts.
        restore.callback(os.sched_setaffinity, 0, cores)
    return True
