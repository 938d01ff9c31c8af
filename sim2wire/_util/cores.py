"""Count the CPU cores that this process may use."""

import os

CORES_VARIABLE = "SIM2WIRE_CORES"
"""The environment variable that overrides the count. A sweep sets it in each of its workers."""


def usable_cores() -> int:
    if limit := os.environ.get(CORES_VARIABLE):
        return int(limit)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
