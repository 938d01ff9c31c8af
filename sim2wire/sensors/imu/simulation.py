"""Simulated IMUs: MuJoCo's gyros and accelerometers, with bias, noise and saturation."""

import math
from collections.abc import Mapping

import mujoco
import numpy as np

from sim2wire.envs.physics.engine import Array, Engine
from sim2wire.envs.physics.mujoco_batch import CpuBatch
from sim2wire.envs.robot.model import RobotModel
from sim2wire.envs.robot.sensor_simulation import ALL_ENVS, SensorSimulation
from sim2wire.sensors.imu.schema import Imu
from sim2wire.spec.errors import InputError
from sim2wire.spec.robot_file import RobotFile
from sim2wire.spec.sensor import SensorGroup

_Z_OF_Z_AXIS = 8  # In a flattened rotation matrix: the cosine of the tilt from upright.
_NO_TILT_LIMIT = -2  # Below any cosine.


class ImuSimulation(SensorSimulation[Imu]):
    """Adds a gyro and an accelerometer to the model for each IMU, and reads them."""

    @classmethod
    def add_to_model(cls, sensors: Mapping[str, Imu], spec: mujoco.MjSpec) -> None:
        for imu in sensors.values():
            for kind in (mujoco.mjtSensor.mjSENS_GYRO, mujoco.mjtSensor.mjSENS_ACCELEROMETER):
                spec.add_sensor(type=kind, objtype=mujoco.mjtObj.mjOBJ_SITE, objname=imu.site)

    @classmethod
    def check_model(cls, robot: RobotFile, sensors: Mapping[str, Imu], model: RobotModel) -> None:
        data = mujoco.MjData(model.model)
        mujoco.mj_kinematics(model.model, data)
        for name, imu in sensors.items():
            if imu.max_tilt and data.site(imu.site).xmat[_Z_OF_Z_AXIS] < math.cos(robot.start.tilt):
                raise InputError(
                    f"{model.robot_toml}: sensors.{name}.max_tilt: in {model.path.name}, the z "
                    f"axis of the site {imu.site} must point up in the rest pose. Rotate the "
                    "site, and make the firmware report along the site's axes."
                )

    def __init__(
        self,
        robot: RobotFile,
        group: SensorGroup,
        model: RobotModel,
        batch: CpuBatch,
        engine: Engine,
    ) -> None:
        super().__init__(robot, group, model, batch, engine)
        imus = self.sensors.values()
        ranges = robot.simulation.randomise

        def per_channel(gyro: float, accel: float) -> Array:
            return engine.array(np.tile(np.repeat([gyro, accel], 3), len(imus)))

        self._sites = engine.array([model.model.site(imu.site).id for imu in imus], int)
        self._rotations = batch.bind("site_xmat")
        self._up = engine.array(-model.model.opt.gravity)
        self._noise = per_channel(ranges.gyro_noise, ranges.accel_noise)
        self._max_bias = per_channel(ranges.gyro_bias, ranges.accel_bias)
        self._full_scale = engine.array([each.range[1] for each in group.channels.values()])
        self._min_tilt_cosines = engine.array(
            [np.cos(imu.max_tilt) if imu.max_tilt else _NO_TILT_LIMIT for imu in imus]
        )
        self._bias = engine.zeros((batch.nsim, len(group.channels)))

    def reset(self, ids: Array) -> None:
        self._bias[ids] = self._max_bias * self.engine.uniform(-1, 1, self._bias[ids].shape)

    def read(self, ids: Array = ALL_ENVS) -> Array:
        return self._measure(self.sensor_data[ids], ids)

    def read_held(self, ids: Array) -> Array:
        """A robot that is held doesn't accelerate, so its accelerometers feel only gravity."""
        values = self.sensor_data[ids].reshape(len(ids), -1, 6)
        rotations = self._rotations[ids][:, self._sites].reshape(len(ids), -1, 3, 3)
        values[..., 3:] = self._up @ rotations
        return self._measure(values.reshape(len(ids), -1), ids)

    def fallen(self) -> Array:
        return (self._rotations[:, self._sites, _Z_OF_Z_AXIS] < self._min_tilt_cosines).any(1)

    def _measure(self, true_values: Array, ids: Array) -> Array:
        noise = self.noise_factor[ids] * self._noise * self.engine.normal(true_values.shape)
        return (true_values + self._bias[ids] + noise).clip(-self._full_scale, self._full_scale)
