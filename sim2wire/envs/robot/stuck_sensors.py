"""A batched version of the guard's check for encoders that don't move while a motor is driven."""

import numpy as np

from sim2wire.envs.physics.engine import Array, Engine
from sim2wire.spec.limits import DRIVEN_FRACTION, Limits
from sim2wire.spec.robot import Robot


class BatchStuckSensorCheck:
    """Applies `Limits.stuck_encoders`. Each limit covers a group: one encoder, or all of them."""

    def __init__(self, robot: Robot, num_envs: int, engine: Engine) -> None:
        limits = Limits.of(robot)
        groups, commands = limits.stuck_encoders, limits.commands.values()
        members = [[name in group.channels for name in robot.joint_channels] for group in groups]
        self._members = engine.array(
            np.reshape(members, (len(groups), len(robot.joint_channels))), bool
        )
        self._limits_s = engine.array([group.seconds for group in groups])
        self._thresholds = engine.array([DRIVEN_FRACTION * (x.high - x.low) for x in commands])
        self._is_position = engine.array([each.is_position for each in commands])
        self._where = engine.maths.where
        self._driven_s = engine.zeros((num_envs, len(groups)))
        # The commands that count as idle: 0, or a position servo's goal when the group last moved.
        self._idle_commands = engine.zeros((num_envs, len(groups), len(commands)))

    def reset(self, ids: Array, command: Array) -> None:
        self._driven_s[ids] = 0
        self._idle_commands[ids] = command[ids, None] * self._is_position

    def update(self, changes: Array, command: Array, elapsed_s: Array) -> Array:
        """Process one tick. Return a mask of the environments that the guard would stop."""
        moved = ((changes != 0)[:, None] & self._members).any(2)
        idle = command[:, None] * self._is_position
        self._idle_commands = self._where(moved[..., None], idle, self._idle_commands)
        working = (abs(command[:, None] - self._idle_commands) > self._thresholds).any(2)
        self._driven_s = (self._driven_s + elapsed_s[:, None] * working) * ~moved
        return (self._driven_s >= self._limits_s).any(1)
