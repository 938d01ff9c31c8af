"""Run a policy file on a device. This is the part of sim2wire that the robot's host needs."""

import importlib
from typing import TYPE_CHECKING

from sim2wire.runtime.inspection import inspect
from sim2wire.runtime.policy import Policy
from sim2wire.runtime.policy_run import RunResult
from sim2wire.runtime.session import run
from sim2wire.runtime.setpoints import Remote

if TYPE_CHECKING:
    from sim2wire.hardware.servo_bus.scanner import scan
    from sim2wire.runtime.bringup.calibration import calibrate
    from sim2wire.runtime.bringup.conformance import conform
    from sim2wire.runtime.bringup.doctor import doctor
    from sim2wire.runtime.bringup.excitation import excite
    from sim2wire.runtime.bringup.preflight.command import preflight
    from sim2wire.runtime.log.reader import Log
    from sim2wire.runtime.log.replay import replay

__all__ = [
    "Log",
    "Policy",
    "Remote",
    "RunResult",
    "calibrate",
    "conform",
    "doctor",
    "excite",
    "inspect",
    "preflight",
    "replay",
    "run",
    "scan",
]

# These are imported on first use, because a run doesn't need them and uses less memory without
# them.
_ON_DEMAND = {
    "calibrate": "runtime.bringup.calibration",
    "conform": "runtime.bringup.conformance",
    "doctor": "runtime.bringup.doctor",
    "excite": "runtime.bringup.excitation",
    "Log": "runtime.log.reader",
    "preflight": "runtime.bringup.preflight.command",
    "replay": "runtime.log.replay",
    "scan": "hardware.servo_bus.scanner",
}


def __getattr__(name: str) -> object:
    if name not in _ON_DEMAND:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"sim2wire.{_ON_DEMAND[name]}"), name)
