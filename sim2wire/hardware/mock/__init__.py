"""Simulated devices: the real wire protocol and servo buses, in front of any `Plant`."""

from sim2wire.hardware.mcu.mock import Board
from sim2wire.hardware.mock.faults import Faults
from sim2wire.hardware.mock.plant import Episode, Plant
from sim2wire.hardware.mock.ports import choose_outlet
from sim2wire.hardware.mock.robot import Assembly
from sim2wire.hardware.mock.server import serve

__all__ = ["Assembly", "Board", "Episode", "Faults", "Plant", "choose_outlet", "serve"]
