"""Run a policy file against a device. This is all that the robot's board needs."""

import importlib
from typing import TYPE_CHECKING

from sim2wire.runtime.loop import RunResult
from sim2wire.runtime.policy import Policy
from sim2wire.runtime.session import run
from sim2wire.runtime.summary import inspect

if TYPE_CHECKING:
    from sim2wire.runtime.checkup import doctor
    from sim2wire.runtime.log.reader import Log
    from sim2wire.runtime.log.replay import replay

__all__ = ["Log", "Policy", "RunResult", "doctor", "inspect", "replay", "run"]

# A run needs none of these, and is smaller without them.
_ON_DEMAND = {"doctor": "checkup", "Log": "log.reader", "replay": "log.replay"}


def __getattr__(name: str) -> object:
    if name not in _ON_DEMAND:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"{__name__}.{_ON_DEMAND[name]}"), name)
