"""The interface through which a sensor kind is simulated, in training and in the mock."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar, Generic, TypeVar

import mujoco

from sim2wire.envs.physics.engine import Array, Engine
from sim2wire.envs.physics.mujoco_batch import CpuBatch
from sim2wire.spec.robot_file import RobotFile
from sim2wire.spec.sensor import Sensor, SensorGroup

if TYPE_CHECKING:
    from sim2wire.envs.robot.model import RobotModel

SensorType = TypeVar("SensorType", bound=Sensor)
ALL_ENVS = slice(None)


class SensorSimulation(Generic[SensorType]):
    """Simulates all of a robot's sensors of one kind, in many environments at once.

    Make arrays and random numbers through `self.engine`, so that the same code runs on numpy and on
    MuJoCo Warp's tensors. Each `ids` selects the rows of some environments.
    """

    has_noise: ClassVar[bool] = True
    """Whether `read` uses `noise_factor`."""

    @classmethod
    def add_to_model(cls, sensors: Mapping[str, SensorType], spec: mujoco.MjSpec) -> None:
        """Add the MuJoCo sensors that it needs. Their values appear in `self.sensor_data`."""

    @classmethod
    def check_model(
        cls, robot: RobotFile, sensors: Mapping[str, SensorType], model: "RobotModel"
    ) -> None:
        """Raise InputError if the compiled model doesn't suit these sensors.

        The joints and the sites that their channels name have been checked already.
        """

    def __init__(
        self,
        robot: RobotFile,
        group: SensorGroup,
        model: "RobotModel",
        batch: CpuBatch,
        engine: Engine,
    ) -> None:
        self.group = group
        self.sensors: dict[str, SensorType] = group.sensors
        self.engine = engine
        self.sensor_data = batch.bind("sensordata")[:, model.sensor_data_columns[group.kind]]
        """The live values of the MuJoCo sensors that `add_to_model` added, in that order."""
        self.noise_factor = engine.zeros((batch.nsim, 1)) + 1
        """Multiply the noise by this. Training sets it for each episode, and the mock leaves 1."""

    def reset(self, ids: Array) -> None:
        """Draw whatever stays the same through an episode, such as a bias."""

    def read(self, ids: Array = ALL_ENVS) -> Array:
        """A column for each channel, as the device would send it: counts for a `JointChannel`."""
        raise NotImplementedError

    def read_held(self, ids: Array) -> Array:
        """As `read`, but before any physics step, while something holds the robot still."""
        return self.read(ids)

    def fallen(self) -> Array:
        """For a kind that `estimates_gravity`: which environments lean past a tilt limit."""
        raise NotImplementedError
