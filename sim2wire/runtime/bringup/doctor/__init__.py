"""`doctor`: find problems with the host or its serial link that would spoil a run."""

from sim2wire.runtime.bringup.doctor.examine import Diagnosis, doctor
from sim2wire.runtime.bringup.doctor.known_problems import Problem

__all__ = ["Diagnosis", "Problem", "doctor"]
