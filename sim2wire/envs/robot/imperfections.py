"""How imperfect the link and the sensors are in each episode.

A policy learns to rely on anything that is always present in training. If commands are always being
lost, it may need a lost command to start moving, and then fail on a good cable. So some episodes
have ideal hardware, and the others are made worse to keep the mean as robot.toml gives it.
"""

import math

from sim2wire.envs.physics.engine import Array, Engine
from sim2wire.envs.robot.physics import Physics
from sim2wire.spec.robot_file import RobotFile

IDEAL_FRACTION = 1 / 3
"""The fraction of episodes with no lost commands, noise or zero error, and the least jitter."""
UNDISTURBED_FRACTION = 0.2
"""The fraction of training episodes without each of: pushes, dead zones, setpoint changes."""
# The multiplier on loss and noise in the other episodes. Ideal episodes use 0, so the mean is 1.
_SEVERITY_RANGE = (1.0, 2.0)


class Imperfections:
    """Each environment's command loss, jitter, zero errors and sensor noise for this episode."""

    def __init__(self, robot: RobotFile, physics: Physics, num_envs: int, engine: Engine) -> None:
        self._ranges = robot.simulation.randomise
        self._physics = physics
        self._engine = engine
        encoders = robot.joint_channels.values()
        self._counts_per_rad = engine.array([each.counts_per_turn / math.tau for each in encoders])
        self.loss_probability = engine.zeros((num_envs, 1))
        """The probability that a command is lost."""
        self.jitter_s = engine.zeros(num_envs)
        self.zero_errors = engine.zeros((num_envs, len(encoders)), int)
        """The error in each encoder's zero, in counts."""

    def reset(self, ids: Array) -> None:
        """Draw new values for the environments `ids`."""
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
