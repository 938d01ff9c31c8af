"""Simulated devices: the real wire protocol, in front of any `Plant`."""

from sim2wire.hardware.mock.board import Board
from sim2wire.hardware.mock.faults import Faults
from sim2wire.hardware.mock.plant import Episode, Plant
from sim2wire.hardware.mock.server import choose_outlet, serve

__all__ = ["Board", "Episode", "Faults", "Plant", "choose_outlet", "serve"]
