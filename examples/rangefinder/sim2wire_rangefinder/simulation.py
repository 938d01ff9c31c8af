"""Simulated rangefinders: MuJoCo's own, with noise."""

from collections.abc import Mapping

import mujoco

from sim2wire.envs.physics.engine import Array
from sim2wire.envs.robot.sensor_simulation import ALL_ENVS, SensorSimulation
from sim2wire_rangefinder.sensor import Rangefinder


class RangefinderSimulation(SensorSimulation[Rangefinder]):
    @classmethod
    def add_to_model(cls, sensors: Mapping[str, Rangefinder], spec: mujoco.MjSpec) -> None:
        for sensor in sensors.values():
            spec.add_sensor(
                type=mujoco.mjtSensor.mjSENS_RANGEFINDER,
                objtype=mujoco.mjtObj.mjOBJ_SITE,
                objname=sensor.site,
                intprm=[1, 0, 0],  # Report the distance and nothing else.
            )

    def read(self, ids: Array = ALL_ENVS) -> Array:
        distances_m = self.sensor_data[ids]
        noise_m = self.engine.array([sensor.noise for sensor in self.sensors.values()])
        return distances_m + self.noise_factor[ids] * noise_m * self.engine.normal(
            distances_m.shape
        )
