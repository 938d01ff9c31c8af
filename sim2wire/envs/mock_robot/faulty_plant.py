"""A simulated robot that is not as its model says."""

from collections.abc import Sequence

import numpy as np

from sim2wire.envs.mock_robot.faults import FaultyWiring, RobotFaults
from sim2wire.envs.mock_robot.plant import SINGLE_ENV, RobotPlant
from sim2wire.envs.robot.model import RobotModel
from sim2wire.envs.robot.task_file import TaskFile
from sim2wire.spec.robot_file import RobotFile

_STUCK_BELOW = 0.05  # In rad/s.
_SLIDING_SHARE = 0.5  # Of the friction that it takes to break away.
_LONGEST_STEP_S = 0.005


class FaultyRobotPlant(RobotPlant):
    """Training's model has no backlash, no stiction and no supply that sags."""

    def __init__(
        self, robot: RobotFile, model: RobotModel, task: TaskFile, seed: int, flaws: RobotFaults
    ) -> None:
        self._flaws, self._wiring = flaws, FaultyWiring(robot, flaws)
        super().__init__(robot, model, task, seed)
        batch, compiled, ids = self.physics.batch, model.model, model.actuator_ids
        batch.expand("actuator_delay")[:] += flaws.lag_s
        self.physics.motor_gain[:, self._wiring.dead_motors] = 0
        self.fresh_gain = self.physics.motor_gain.copy()
        self.physics.power(SINGLE_ENV, self._powered)
        self._frozen &= not flaws.unheld

        self._dofs = compiled.jnt_dofadr[compiled.actuator_trnid[ids, 0]]
        reach = np.abs([each.range for each in robot.actuators.values()]).max(1)
        self._stall = np.where(
            compiled.actuator_forcelimited[ids],
            np.abs(compiled.actuator_forcerange[ids]).max(1),
            compiled.actuator_gainprm[ids, 0] * reach,
        )
        self._gears = np.abs(compiled.actuator_gear[ids, 0])
        self._rolling = batch.expand("dof_frictionloss")[0, self._dofs].copy()
        driven = compiled.jnt_qposadr[compiled.actuator_trnid[ids, 0]]
        halves = [flaws.backlash / 2 / each.resolution for each in robot.joint_channels.values()]
        self._play = halves * np.isin(model.encoder_addresses, driven)
        self._shafts = self.physics.counts()[0].astype(float)

    def sense(self) -> list[float]:
        return self._wiring.read(super().sense())

    def loads(self) -> list[float]:
        return self._wiring.reported(super().loads(), shifted=False)

    def at_rest(self) -> list[float]:
        return self._wiring.reported(super().at_rest(), shifted=True)

    def apply(self, command: Sequence[float | None], *, driven: bool) -> None:
        super().apply(self._wiring.delivered(command), driven=driven)

    def advance(self, seconds: float) -> None:
        flaws, batch = self._flaws, self.physics.batch
        steps = int(np.ceil(seconds / _LONGEST_STEP_S - 0.05)) or 1
        for _ in range(steps):
            if flaws.stiction:
                stuck = np.abs(batch.bind("qvel")[0, self._dofs]) < _STUCK_BELOW
                grip = (
                    flaws.stiction * self._stall * self._gears * np.where(stuck, 1, _SLIDING_SHARE)
                )
                batch.expand("dof_frictionloss")[0, self._dofs] = self._rolling + grip
            if flaws.sag:
                forces = batch.bind("actuator_force")[0, self._model.actuator_ids]
                drawn = min(float(np.mean(np.abs(forces) / self._stall)), 1)
                self.physics.motor_gain = self.fresh_gain * (1 - flaws.sag * drawn)
                self.physics.power(SINGLE_ENV, self._powered)
            super().advance(seconds / steps)
            # An encoder on the motor's side stands still until the slack is taken up.
            counts = self.physics.counts()[0]
            self._shafts = np.clip(self._shafts, counts - self._play, counts + self._play)

    def _counts(self) -> list[float]:
        counts = self.physics.counts()[0]
        return [*map(round, np.clip(self._shafts, counts - self._play, counts + self._play))]
