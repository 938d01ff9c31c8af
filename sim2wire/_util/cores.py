"""How many cores this process may use."""

import os

LIMIT = "SIM2WIRE_CORES"
"""A sweep sets this variable in each of its workers."""


def usable_cores() -> int:
    if limit := os.environ.get(LIMIT):
        return int(limit)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
