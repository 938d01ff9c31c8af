"""`doctor`: find what on this computer, or on its link, would spoil a run."""

from sim2wire.runtime.checkup.examine import Diagnosis, doctor
from sim2wire.runtime.checkup.traps import Problem

__all__ = ["Diagnosis", "Problem", "doctor"]
