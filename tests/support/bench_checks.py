"""Protocol checks that need commands which the guard would refuse.

Run them only on a device with no motor attached.
"""

import math

from sim2wire.hardware.mcu.messages import Kind
from sim2wire.runtime.bringup.conformance.probe import require


def send_unguarded(probe, reading, values):
    """Send `values` as the command for `reading`, without passing through the guard."""
    probe.send(Kind.COMMAND, probe.codec.encode_command(probe.token, reading.number, values))


def clamps_each_command(probe):
    probe.arm()
    for sign in (1, -1):
        send_unguarded(probe, probe.read(), [sign * 1e30] * len(probe.description.actuators))
        limits = [each.high if sign > 0 else each.low for each in probe.description.actuators]
        require(list(probe.read().applied) == limits, "it didn't clamp to its limits")


def drops_a_command_that_is_not_finite(probe):
    probe.arm()
    *others, _ = (each.high for each in probe.description.actuators)
    for value in (math.nan, math.inf, -math.inf):
        send_unguarded(probe, before := probe.read(), [*others, value])
        require(probe.read().applied == before.applied, f"it applied a command that held {value}")


BENCH_CHECKS = [clamps_each_command, drops_a_command_that_is_not_finite]
