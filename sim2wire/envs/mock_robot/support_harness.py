"""Light support for a robot that can't stand by itself, like an operator's hand."""

import math

import mujoco
import numpy as np
from mujoco.batch import Batch

from sim2wire.envs.robot.model import FloatingBase
from sim2wire.spec.channels import GRAVITY

_STIFFNESS = 2.0, 6.0  # The range, as multiples of the stiffness that just balances gravity.
_SLIDE_S = 0.2


class SupportHarness:
    """A spring and a damper that pull the robot's base upright. The stiffness is random."""

    def __init__(self, batch: Batch, base: FloatingBase, rng: np.random.Generator) -> None:
        model, data = batch.model, mujoco.MjData(batch.model)
        mujoco.mj_fwdPosition(model, data)
        mass, height_m = model.body_subtreemass[base.body], data.subtree_com[base.body, 2]
        self._stiffness = rng.uniform(*_STIFFNESS) * mass * GRAVITY * height_m
        turning = math.sqrt(self._stiffness * mass) * height_m
        self._damping = np.repeat([mass / _SLIDE_S, turning], 3)
        self._batch, self._joint = batch, model.body_jntadr[base.body]
        self._pose = slice(base.position_address, base.position_address + 7)
        self._dofs = slice(base.velocity_address, base.velocity_address + 6)
        self._holding = False

    def hold(self, holding: bool) -> None:
        """Start or stop supporting the robot."""
        if holding == self._holding:
            return
        batch, self._holding = self._batch, holding
        batch.expand("jnt_stiffness")[0, self._joint] = self._stiffness * holding
        batch.expand("dof_damping")[0, self._dofs] = self._damping * holding
        # The spring pulls toward the current position and heading, but upright and at rest height.
        now, rest = batch.bind("qpos")[0, self._pose], batch.model.qpos0[self._pose]
        turned, upright = np.zeros(4), np.zeros(4)
        mujoco.mju_mulQuat(turned, now[3:], rest[3:] * [1, -1, -1, -1])
        heading = turned * [1, 0, 0, 1]
        mujoco.mju_normalize4(heading)
        mujoco.mju_mulQuat(upright, heading, rest[3:])
        batch.expand("qpos_spring")[0, self._pose] = [*now[:2], rest[2], *upright]
