"""How imperfect the link and the sensors are in each episode.

A policy learns to rely on whatever training always has. One that always loses some commands may
need a lost command to get moving, and then fails on a good cable. So some episodes have an ideal
rig, and the others are worse to make up for them.
"""

import math

from sim2wire.envs.physics.engine import Array, Engine
from sim2wire.envs.robot.physics import Physics
from sim2wire.spec.robot_file import RobotFile

IDEAL_FRACTION = 1 / 3
"""The share of episodes with no lost commands, IMU noise or zero error, and the least jitter."""
UNDISTURBED_FRACTION = 0.2
"""The share of training episodes with no pushes, or no dead zone, or setpoints that stay."""
# The factor on loss and noise in the other episodes. With the ideal ones at 0, its mean is 1.
_SEVERITY_RANGE = (1.0, 2.0)


class Imperfections:
    def __init__(self, robot: RobotFile, physics: Physics, num_envs: int, engine: Engine) -> None:
        self._ranges = robot.simulation.randomise
        self._physics = physics
        self._engine = engine
        encoders = robot.joint_channels.values()
        self._counts_per_rad = engine.array([each.counts_per_turn / math.tau for each in encoders])
        self.loss_probability = engine.zeros((num_envs, 1))
        """The chance that a command is lost."""
        self.jitter_s = engine.zeros(num_envs)
        self.zero_errors = engine.zeros((num_envs, len(encoders)), int)
        """In counts."""

    def reset(self, ids: Array) -> None:
        """Draw them for the new episodes of these copies."""
        engine, ranges, physics = self._engine, self._ranges, self._physics
        imperfect = engine.uniform(0, 1, (len(ids), 1)) >= IDEAL_FRACTION
        self.loss_probability[ids] = ranges.lost_commands * self._severity(imperfect)
        self.jitter_s[ids] = physics.draw("jitter_s", ids, 1, varies=imperfect)[:, 0]
        error_fractions = engine.uniform(-1, 1, (len(ids), len(self._counts_per_rad))) * imperfect
        error_rad = ranges.zero_error_rad * error_fractions
        self.zero_errors[ids] = engine.rounded(error_rad * self._counts_per_rad)
        for simulation in physics.sensors:
            if simulation.has_noise:
                # The square root keeps the mean variance as robot.toml gives it.
                simulation.noise_factor[ids] = self._severity(imperfect) ** 0.5

    def _severity(self, imperfect: Array) -> Array:
        return self._engine.uniform(*_SEVERITY_RANGE, (len(imperfect), 1)) * imperfect
