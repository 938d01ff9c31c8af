"""Simulated devices: the real wire protocol and servo buses, in front of any `Plant`."""

from sim2wire.hardware.mcu.mock import SimulatedBoard
from sim2wire.hardware.mock.faults import Faults
from sim2wire.hardware.mock.plant import Episode, Plant
from sim2wire.hardware.mock.ports import choose_mock_port
from sim2wire.hardware.mock.robot import SimulatedRobot
from sim2wire.hardware.mock.server import serve

__all__ = [
    "Episode",
    "Faults",
    "Plant",
    "SimulatedBoard",
    "SimulatedRobot",
    "choose_mock_port",
    "serve",
]
