"""Simulated IMUs: MuJoCo's gyros and accelerometers, with bias, noise and saturation."""

import numpy as np

from sim2wire.envs.physics.engine import Array, Engine
from sim2wire.envs.physics.mujoco_batch import CpuBatch
from sim2wire.envs.robot.model import RobotModel
from sim2wire.spec.limits import Limits
from sim2wire.spec.robot_file import RobotFile


class ImuSimulation:
    def __init__(
        self, robot: RobotFile, model: RobotModel, batch: CpuBatch, engine: Engine
    ) -> None:
        imus, drawn, array = robot.imus.values(), robot.simulation.randomise, engine.array
        self._engine, self._sites = engine, array(model.imu_sites, int)
        self._sensed = batch.bind("sensordata")[:, -6 * len(imus) :]  # The model has theirs last.
        self._rotations, self._up = batch.bind("site_xmat"), array(-model.model.opt.gravity)

        def by_column(gyro: float, accel: float) -> Array:
            return array(np.tile(np.repeat([gyro, accel], 3), len(imus)))

        self._noise = by_column(drawn.gyro_noise, drawn.accel_noise)
        self._most_bias = by_column(drawn.gyro_bias, drawn.accel_bias)
        self._full_scale = array(np.repeat([(x.gyro_range, x.accel_range) for x in imus], 3))
        tilts_rad = Limits.of(robot).tilts_rad.values()
        self._least_upright = array([np.cos(each) if each else -2 for each in tilts_rad])
        self._bias = engine.zeros((batch.nsim, 6 * len(imus)))
        self.noise_factor = engine.zeros((batch.nsim, 1)) + 1
        """On each copy's noise. A mock leaves it at 1, so that its IMU never looks frozen."""

    def reset(self, ids: Array) -> None:
        self._bias[ids] = self._most_bias * self._engine.uniform(-1, 1, self._bias[ids].shape)

    def read(self) -> Array:
        return self._measure(self._sensed, slice(None))

    def read_held(self, ids: Array) -> Array:
        """Before any step: what the accelerometers read while something holds the robot."""
        truth = self._sensed[ids].reshape(len(ids), -1, 6)
        truth[..., 3:] = self._up @ self._rotations[ids][:, self._sites].reshape(len(ids), -1, 3, 3)
        return self._measure(truth.reshape(len(ids), -1), ids)

    def fallen(self) -> Array:
        """Whether one is past its `max_tilt`."""
        return (self._rotations[:, self._sites, 8] < self._least_upright).any(1)

    def _measure(self, truth: Array, ids: Array) -> Array:
        noise = self.noise_factor[ids] * self._noise * self._engine.normal(truth.shape)
        noisy = truth + self._bias[ids] + noise
        return noisy.clip(-self._full_scale, self._full_scale)
