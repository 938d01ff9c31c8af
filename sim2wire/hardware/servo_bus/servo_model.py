"""The data-sheet values of one model of bus servo."""

import math
from typing import NamedTuple

COUNTS_PER_TURN = 4096
"""The resolution of every supported servo's position sensor."""
RAD_PER_COUNT = math.tau / COUNTS_PER_TURN


class ServoModel(NamedTuple):
    """One model of servo, as its data sheet describes it."""

    number: int
    """What the servo reports in its model register."""
    volts: float
    """The usual supply voltage. The torque and the speed apply at this voltage."""
    stall_nm: float
    top_speed: float
    """In rad/s, with no load."""
    amps_per_unit: float | None = None
    """The size of one unit of its goal current. None if it can't be driven by current."""
    max_current: int = 0
    """The factory setting of its current limit, in those units. Only the mock uses this."""
