"""Simulated pushes: an occasional horizontal force on one body, from a random direction."""

import math

from sim2wire.envs.physics.engine import Array, Engine
from sim2wire.spec.robot_file import Pushes


class PushDisturbance:
    """Applies the pushes that `[simulation.pushes]` describes."""

    def __init__(self, settings: Pushes, force: Array, engine: Engine) -> None:
        """`force` is a writable view of the x and y force on the body in each environment."""
        self._settings = settings
        self._force = force
        self._engine = engine
        self._next_in_s, self._ends_in_s = engine.zeros(len(force)), engine.zeros(len(force))

    def reset(self, ids: Array) -> None:
        self._next_in_s[ids] = self._engine.uniform(*self._settings.every_s, (len(ids),))
        self._force[ids] = self._ends_in_s[ids] = 0

    def cancel(self, ids: Array) -> None:
        """Start no more pushes in these environments until their next reset."""
        self._next_in_s[ids] = math.inf

    def advance(self, seconds: float) -> None:
        engine = self._engine
        self._next_in_s -= seconds
        self._ends_in_s -= seconds
        self._force *= (self._ends_in_s >= seconds / 2)[:, None]
        if len(due := engine.true_indices(self._next_in_s <= 0)):
            self.reset(due)
            angle = engine.uniform(0, math.tau, (len(due),))
            side = engine.maths.stack([engine.maths.cos(angle), engine.maths.sin(angle)], 1)
            self._force[due] = side * engine.uniform(*self._settings.force_n, (len(due), 1))
            self._ends_in_s[due] = self._settings.lasts_s
