"""`calibrate`: record how each servo is mounted, while somebody moves the joints by hand."""

import os
import select
import sys
import termios
from collections.abc import Callable
from pathlib import Path

from sim2wire._util.terminal import escape_controls_in_lines
from sim2wire.runtime.connection import Ports, name_ports
from sim2wire.runtime.robot_lookup import find_robot
from sim2wire.spec.calibration import (
    CalibrationResult,
    check_calibration_path,
    default_path,
)
from sim2wire.spec.driver import IntegratedDriver, Operator
from sim2wire.spec.errors import InputError
from sim2wire.spec.robot import BOARD

_POLL_S = 0.02


def at_the_terminal(instruction: str) -> Callable[[], bool]:
    """The default `Operator`: show an instruction, and poll for the Enter key."""
    if not os.isatty(0):
        raise InputError(
            "There is no terminal at which to ask when the robot is ready. Run `sim2wire "
            "calibrate` at a terminal."
        )
    termios.tcflush(0, termios.TCIFLUSH)  # Keys pressed earlier must not count as an answer.
    print(
        f"{escape_controls_in_lines(instruction)} Then press Enter. ",
        end="",
        file=sys.stderr,
        flush=True,
    )

    def pressed() -> bool:
        while select.select([0], [], [], _POLL_S)[0]:
            if not (key := os.read(0, 1)):
                raise InputError("The input ended, so nothing was saved.")
            if key == b"\n":
                return True
        return False

    return pressed


def calibrate(
    robot: str | Path,
    port: Ports,
    *,
    out: str | Path | None = None,
    operator: Operator = at_the_terminal,
) -> CalibrationResult:
    """Find the zero and direction of each servo with the operator's help, and save them.

    `robot` is a robot folder or a policy file. Without `out`, the calibration is saved where `run`
    finds it automatically.
    """
    found = find_robot(robot)
    if not (found and found.integrated_actuators):
        raise InputError(
            f"{robot} is not a robot with bus servos, so there is nothing to calibrate."
        )
    check_calibration_path(Path(out) if out else default_path(found.name, {}))
    drivers = {x: y for x, y in found.drivers.items() if isinstance(y, IntegratedDriver)}
    ports = name_ports(port, list(drivers), [BOARD, *found.devices])
    driver = next(iter(drivers.values()))
    return driver.calibrate(found, ports, Path(out) if out else None, operator)
