"""A simulated robot that differs from its model."""

from collections.abc import Sequence

import numpy as np

from sim2wire.envs.mock_robot.faults import FaultyWiring, RobotFaults
from sim2wire.envs.mock_robot.plant import SINGLE_ENV, RobotPlant
from sim2wire.envs.robot.model import RobotModel
from sim2wire.envs.robot.task_file import TaskFile
from sim2wire.spec.robot_file import RobotFile

_STUCK_BELOW_RAD_S = 0.05  # A slower joint counts as stuck.
_SLIDING_FRACTION = 0.5  # Sliding friction, as a fraction of the breakaway friction.
_MAX_STEP_S = 0.005


class FaultyRobotPlant(RobotPlant):
    """A `RobotPlant` with wiring faults, lag, backlash, stiction or a sagging power supply."""

    def __init__(
        self, robot: RobotFile, model: RobotModel, task: TaskFile, seed: int, faults: RobotFaults
    ) -> None:
        self._faults = faults
        self._wiring = FaultyWiring(robot, faults)
        super().__init__(robot, model, task, seed)
        batch, compiled, ids = self.physics.batch, model.model, model.actuator_ids
        batch.expand("actuator_delay")[:] += faults.lag_s
        self.physics.motor_gain[:, self._wiring.dead_motors] = 0
        self.full_supply_gain = self.physics.motor_gain.copy()
        self.physics.power(SINGLE_ENV, self._powered)
        if faults.unheld:
            self._held_still = False

        self._dofs = compiled.jnt_dofadr[compiled.actuator_trnid[ids, 0]]
        reach = np.abs([each.range for each in robot.actuators.values()]).max(1)
        self._stall_force = np.where(
            compiled.actuator_forcelimited[ids],
            np.abs(compiled.actuator_forcerange[ids]).max(1),
            compiled.actuator_gainprm[ids, 0] * reach,
        )
        self._gears = np.abs(compiled.actuator_gear[ids, 0])
        self._base_friction = batch.expand("dof_frictionloss")[0, self._dofs].copy()
        driven = compiled.jnt_qposadr[compiled.actuator_trnid[ids, 0]]
        halves = [faults.backlash / 2 / each.resolution for each in robot.joint_channels.values()]
        self._half_backlash = halves * np.isin(model.encoder_addresses, driven)
        self._motor_counts = self.physics.counts()[0].astype(float)

    def sense(self) -> list[float]:
        return self._wiring.read(super().sense())

    def loads(self) -> list[float]:
        return self._wiring.reported(super().loads(), shifted=False)

    def at_rest(self) -> list[float]:
        return self._wiring.reported(super().at_rest(), shifted=True)

    def apply(self, command: Sequence[float | None], *, driven: bool) -> None:
        super().apply(self._wiring.delivered(command), driven=driven)

    def advance(self, seconds: float) -> None:
        faults, batch = self._faults, self.physics.batch
        steps = int(np.ceil(seconds / _MAX_STEP_S - 0.05)) or 1
        for _ in range(steps):
            if faults.stiction:
                stuck = np.abs(batch.bind("qvel")[0, self._dofs]) < _STUCK_BELOW_RAD_S
                stiction = (
                    faults.stiction
                    * self._stall_force
                    * self._gears
                    * np.where(stuck, 1, _SLIDING_FRACTION)
                )
                batch.expand("dof_frictionloss")[0, self._dofs] = self._base_friction + stiction
            if faults.sag:
                forces = batch.bind("actuator_force")[0, self._model.actuator_ids]
                drawn = min(float(np.mean(np.abs(forces) / self._stall_force)), 1)
                self.physics.motor_gain = self.full_supply_gain * (1 - faults.sag * drawn)
                self.physics.power(SINGLE_ENV, self._powered)
            super().advance(seconds / steps)
            # The encoder is on the motor's shaft, so it doesn't move within the backlash.
            counts = self.physics.counts()[0]
            self._motor_counts = np.clip(
                self._motor_counts, counts - self._half_backlash, counts + self._half_backlash
            )

    def _counts(self) -> list[float]:
        counts = self.physics.counts()[0]
        return [
            *map(
                round,
                np.clip(
                    self._motor_counts, counts - self._half_backlash, counts + self._half_backlash
                ),
            )
        ]
