"""Pushes in simulation: now and then a level force on one body, from any side."""

import math

from sim2wire.envs.physics.engine import Array, Engine
from sim2wire.spec.robot_file import Pushes


class PushDisturbance:
    def __init__(self, settings: Pushes, force: Array, engine: Engine) -> None:
        """`force` is the live x and y of what acts on that body, in each copy."""
        self._settings, self._force, self._engine = settings, force, engine
        self._next_in_s, self._ends_in_s = engine.zeros(len(force)), engine.zeros(len(force))

    def reset(self, ids: Array) -> None:
        self._next_in_s[ids] = self._engine.uniform(*self._settings.every_s, (len(ids),))
        self._force[ids] = self._ends_in_s[ids] = 0

    def cancel(self, ids: Array) -> None:
        """Push these copies no more until they are next reset."""
        self._next_in_s[ids] = math.inf

    def advance(self, seconds: float) -> None:
        engine = self._engine
        self._next_in_s -= seconds
        self._ends_in_s -= seconds
        self._force *= (self._ends_in_s >= seconds / 2)[:, None]
        if len(due := engine.places(self._next_in_s <= 0)):
            self.reset(due)
            angle = engine.uniform(0, math.tau, (len(due),))
            side = engine.maths.stack([engine.maths.cos(angle), engine.maths.sin(angle)], 1)
            self._force[due] = side * engine.uniform(*self._settings.force_n, (len(due), 1))
            self._ends_in_s[due] = self._settings.lasts_s
