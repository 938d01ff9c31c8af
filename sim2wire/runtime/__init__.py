"""Run a policy file against a device. This is all that the robot's board needs."""

from sim2wire.runtime.checkup import doctor
from sim2wire.runtime.log.reader import Log
from sim2wire.runtime.log.replay import replay
from sim2wire.runtime.loop import RunResult
from sim2wire.runtime.policy import Policy
from sim2wire.runtime.session import run
from sim2wire.runtime.summary import inspect

__all__ = ["Log", "Policy", "RunResult", "doctor", "inspect", "replay", "run"]
