"""`conform`, from opening the port to the list of results."""

import logging
import math
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from sim2wire.hardware.link import SerialLink
from sim2wire.runtime.arming import consent
from sim2wire.runtime.bringup.conformance.checks import SAFE_CHECKS, Check
from sim2wire.runtime.bringup.conformance.probe import Probe, Violation
from sim2wire.runtime.clock import RealClock
from sim2wire.runtime.log.recorder import StopRecord
from sim2wire.runtime.log.recording import Recording, checked_log
from sim2wire.spec.errors import Fault, InputError
from sim2wire.spec.robot import DEFAULT_BAUD

_log = logging.getLogger(__name__)
_ATTEMPTS = 2  # A real link loses a frame now and then, and a real host is sometimes late.


@dataclass(frozen=True)
class Conformance:
    """The result of `conform`."""

    device: str
    checks: dict[str, str | None]
    """For each rule, how the device broke it, or None if the device passed."""
    conforms: bool
    log: Path | None


def conform(
    port: str | Path,
    *,
    baud: int = DEFAULT_BAUD,
    yes: bool = False,
    log: str | Path | bool = True,
) -> Conformance:
    """Check the firmware on `port` against each rule of the wire protocol.

    This arms the device many times. It only commands zero effort, and each position to stay where
    the device reports it.
    """
    log = checked_log(log)
    with closing(SerialLink(str(port), baud)) as link:
        probe = Probe(link, RealClock(), baud)
        device = probe.description
        if device.lockstep:
            raise InputError(
                "The timing of a lockstep device can't be checked. Start the mock without "
                "--lockstep."
            )
        _check_can_keep_still(probe)
        warning = (
            f"This arms {device.robot} ({device.identity}) many times. Every effort is commanded "
            "to 0, and every position to the value that the device reports."
        )
        if yes:
            _log.info("%s", warning)
        elif not consent.ask_on_terminal(warning):
            raise InputError("You didn't answer yes, so nothing was checked.")
        with Recording(log, None, device, "conformance") as recording:
            probe.record_with(recording.recorder)
            checks = run_checks(probe, SAFE_CHECKS)
            recording.ending = StopRecord("time", ticks=probe.loop.commanded)
    if recording.problem:
        _log.warning("%s", recording.problem)
    name = f"{device.robot} ({device.identity})"
    return Conformance(name, checks, not any(checks.values()), recording.path)


def _check_can_keep_still(probe: Probe) -> None:
    """Refuse a device for which no command is sure to keep the actuators still."""
    try:
        reading = probe.read()
    except Violation as violation:
        raise Fault(
            "link", f"The device completed the handshake, but {violation}.", "Check its firmware."
        ) from None
    for actuator, position in zip(probe.description.actuators, reading.applied, strict=True):
        name, low, high = actuator.name, actuator.low, actuator.high
        if actuator.kind == "effort" and not low <= 0 <= high:
            raise InputError(f"The range of {name} doesn't include 0, so no command would be safe.")
        if not math.isfinite(position):
            raise InputError(
                f"The device doesn't report the position of {name}, so no command would be safe. "
                "Report it in read_sensors."
            )
        if actuator.kind == "position" and not low <= position <= high:
            raise InputError(
                f"{name} is at {position:g}, outside its range of {low:g} to {high:g}, so any "
                "command would make it jump. Move it into its range by hand."
            )


def run_checks(probe: Probe, checks: Iterable[Check]) -> dict[str, str | None]:
    """Run each check, and return its problem or None. The key is its function's name, in words."""
    return {check.__name__.replace("_", " "): _run_check(probe, check) for check in checks}


def _run_check(probe: Probe, check: Check) -> str | None:
    """Return None as soon as one attempt passes, or else the last attempt's problem."""
    for _ in range(_ATTEMPTS):
        try:
            check(probe)
        except Violation as violation:
            problem = str(violation)
        else:
            return None
        finally:
            probe.stop()
    return problem
