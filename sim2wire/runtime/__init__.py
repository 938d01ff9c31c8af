"""Run a policy file against a device. This is all that the robot's board needs."""

import importlib
from typing import TYPE_CHECKING

from sim2wire.runtime.policy import Policy
from sim2wire.runtime.policy_run import RunResult
from sim2wire.runtime.session import run
from sim2wire.runtime.setpoints import Remote
from sim2wire.runtime.summary import inspect

if TYPE_CHECKING:
    from sim2wire.hardware.servos.scanner import scan
    from sim2wire.runtime.calibrating import calibrate
    from sim2wire.runtime.checkup import doctor
    from sim2wire.runtime.conformance import conform
    from sim2wire.runtime.exciting import excite
    from sim2wire.runtime.log.reader import Log
    from sim2wire.runtime.log.replay import replay
    from sim2wire.runtime.nudging.command import preflight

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

# A run needs none of these, and is smaller without them.
_ON_DEMAND = {
    "calibrate": "runtime.calibrating",
    "conform": "runtime.conformance",
    "doctor": "runtime.checkup",
    "excite": "runtime.exciting",
    "Log": "runtime.log.reader",
    "preflight": "runtime.nudging.command",
    "replay": "runtime.log.replay",
    "scan": "hardware.servos.scanner",
}


def __getattr__(name: str) -> object:
    if name not in _ON_DEMAND:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"sim2wire.{_ON_DEMAND[name]}"), name)
