"""One run of a policy on a port, from opening it to closing it."""

import logging
import math
import sys
from contextlib import closing
from pathlib import Path

from sim2wire.hardware.link import SerialLink
from sim2wire.hardware.microcontroller import Microcontroller
from sim2wire.runtime.clock import LockstepClock, RealClock
from sim2wire.runtime.handshake import briefing, check_match
from sim2wire.runtime.loop import RunResult, control
from sim2wire.runtime.policy import Policy
from sim2wire.spec.errors import Fault, InputError
from sim2wire.spec.interrupts import StopRequest, stop_on_signals

_log = logging.getLogger(__name__)


def run(
    policy: Policy | str | Path,
    port: str | Path,
    *,
    seconds: float | None = None,
    yes: bool = False,
    stop: StopRequest | None = None,
) -> RunResult:
    """Drive the device on `port` until `seconds` pass, a fault occurs or a stop is requested.

    Asks on the terminal before it arms, unless `yes`. Bad input raises InputError with nothing
    moved. A fault doesn't raise: the result names it.
    """
    if seconds is not None and not 0 < seconds < math.inf:
        raise InputError(f"Seconds must be above 0 and finite, not {seconds:g}.")
    if not isinstance(policy, Policy):
        policy = Policy.load(policy)
    robot = policy.metadata.robot
    with closing(SerialLink(str(port), robot.baud)) as link:
        try:
            device = Microcontroller(link)
        except Fault as fault:
            return RunResult(stopped_by=fault.cause, fault=str(fault))
        description = device.describe()
        check_match(robot, description)
        if not (yes or _operator_agrees(briefing(description))):
            return RunResult(stopped_by="declined", stop_confirmed=device.stop())
        if yes:
            _log.info("%s", briefing(description))
        clock = LockstepClock() if description.lockstep else RealClock()
        with stop_on_signals(stop) as stop:
            return control(policy, device, clock, stop, seconds)


def _operator_agrees(briefing: str) -> bool:
    if not (sys.stdin and sys.stdin.isatty()):
        raise InputError("There is no terminal to ask before arming; pass --yes to arm unasked.")
    print(f"{briefing}\nArm it? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
