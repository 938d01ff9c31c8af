"""Simulated devices: the real wire protocol, in front of any `Plant`."""

from sim2wire.hardware.mock.board import Board
from sim2wire.hardware.mock.plant import Episode, Plant
from sim2wire.hardware.mock.pty_server import PtyServer

__all__ = ["Board", "Episode", "Plant", "PtyServer"]
