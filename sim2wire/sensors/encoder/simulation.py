"""Simulated encoders: each joint's position from the rest pose, rounded to whole counts."""

from sim2wire.envs.physics.engine import Array, Engine
from sim2wire.envs.physics.mujoco_batch import CpuBatch
from sim2wire.envs.robot.model import RobotModel
from sim2wire.envs.robot.sensor_simulation import ALL_ENVS, SensorSimulation
from sim2wire.sensors.encoder.schema import Encoder
from sim2wire.spec.robot_file import RobotFile
from sim2wire.spec.sensor import SensorGroup


class EncoderSimulation(SensorSimulation[Encoder]):
    """Reads each joint's position in whole counts. It adds no noise."""

    has_noise = False

    def __init__(
        self,
        robot: RobotFile,
        group: SensorGroup,
        model: RobotModel,
        batch: CpuBatch,
        engine: Engine,
    ) -> None:
        super().__init__(robot, group, model, batch, engine)
        addresses = [int(model.joints[each.joint].qposadr[0]) for each in self.sensors.values()]
        self._qpos = batch.bind("qpos")
        self._addresses = engine.array(addresses, int)
        self._rest_positions = engine.array(model.model.qpos0[addresses])
        self._resolutions = engine.array([each.resolution for each in group.channels.values()])

    def read(self, ids: Array = ALL_ENVS) -> Array:
        positions = self._qpos[ids][:, self._addresses] - self._rest_positions
        return self.engine.rounded(positions / self._resolutions)
