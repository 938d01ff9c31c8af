"""The extension point for sensor kinds. docs/how-to/plug-ins.md shows how to add one."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from sim2wire._util.registry import Registry
from sim2wire.spec.channels import JointChannel, SensorChannel
from sim2wire.spec.validation import Record

if TYPE_CHECKING:
    from sim2wire.controller.sensor_features import SensorFeatures
    from sim2wire.envs.robot.sensor_simulation import SensorSimulation


def gravity_columns(sensor: str) -> list[str]:
    """The names of the columns of a policy's state that hold this sensor's estimate of gravity."""
    return [f"{sensor}.gravity_{axis}" for axis in "xyz"]


class RestWindow(NamedTuple):
    """The window of readings during which a robot must be still before it is zeroed."""

    length: int
    """The number of readings."""
    period_s: float
    """The time between two readings."""
    max_tilt_rad: float
    """How far from upright a sensor that has a tilt limit may be."""


class RestCheck(Protocol):
    """Watches one sensor before a run, to see that the robot is still and to find its zeros."""

    def add(self, values: Sequence[float]) -> None:
        """Take in one reading: a value for each of the sensor's channels, as the device sent it."""

    def problem(self) -> str | None:
        """Why the last window of readings doesn't count as at rest, or None if it does."""

    def zeros(self) -> dict[str, float]:
        """What each channel that is `zeroed_at_rest` read through that window."""


def movement_problem(name: str, span: float, still_within: float, unit: str) -> str | None:
    """Return the usual `RestCheck.problem` for a channel whose readings vary by `span`."""
    if span <= still_within:
        return None
    return (
        f"the reading {name} varies by {span:.2g} {unit}, which is more than its still_within of "
        f"{still_within:g}"
    )


class Sensor(Record):
    """One kind of sensor. A subclass's fields are the keys of its table in robot.toml.

    The host imports the subclass, so its module must not import torch or MuJoCo.
    `features` and `simulation` import those when they are called.
    """

    deployment_keys: ClassVar[tuple[str, ...]] = ()
    """The keys that only affect how a run starts and stops. Changing one needs no new training."""
    controller_keys: ClassVar[tuple[str, ...]] = ()
    """The keys that affect the policy, but not what the readings mean."""
    estimates_gravity: ClassVar[bool] = False
    """Its features keep the direction of gravity in the policy's state, as `gravity_columns`.

    Its first three channels must then be the angular velocity about its site's x, y and z axes.
    """

    kind: str
    """The name of the kind's entry point."""

    def channels(self, name: str) -> dict[str, SensorChannel]:
        """The numbers that the sensor called `name` reports. Each is named NAME or NAME.PART."""
        raise NotImplementedError

    @property
    def tilt_limit_rad(self) -> float | None:
        """For a sensor that `estimates_gravity`: a larger lean than this stops a run."""
        return None

    @property
    def frozen_limit_s(self) -> float | None:
        """If all its channels repeat exactly the same readings for this long, the run stops."""
        return None

    def rest_check(self, name: str, window: RestWindow) -> RestCheck | None:
        """What zeroes the sensor before a run. None if it needs no zero and no stillness."""
        return None

    @classmethod
    def features(cls, sensors: Mapping[str, Any]) -> "list[SensorFeatures] | None":
        """What turns the readings of a robot's sensors of this kind into the actor's features.

        With None, the actor sees the readings as they are.
        """
        return None

    @classmethod
    def simulation(cls) -> "type[SensorSimulation[Any]]":
        """The class that simulates this kind, in training and in the mock."""
        raise NotImplementedError


def check_channels(name: str, sensor: Sensor, channels: Mapping[str, SensorChannel]) -> None:
    """Raise ValueError if the channels of the sensor called `name` can't be used."""
    subject = f"the sensor kind '{sensor.kind}'"
    if not channels or not all(x == name or x.startswith(f"{name}.") for x in channels):
        raise ValueError(f"{subject} must give channels that are named {name} or {name}.PART.")
    if len({isinstance(each, JointChannel) for each in channels.values()}) > 1:
        raise ValueError(f"{subject} must not mix JointChannels with other channels.")
    has_rest_check = type(sensor).rest_check is not Sensor.rest_check
    if any(each.zeroed_at_rest for each in channels.values()) and not has_rest_check:
        raise ValueError(
            f"{subject} has a channel that is zeroed at rest, so it needs a rest_check."
        )


class SensorGroup(NamedTuple):
    """All of a robot's sensors of one kind. They are simulated and made into features together."""

    kind: type[Sensor]
    sensors: dict[str, Any]
    channels: dict[str, SensorChannel]

    @property
    def measures_joints(self) -> bool:
        """Whether its channels are `JointChannel`s. A kind can't mix those with other channels."""
        return any(isinstance(each, JointChannel) for each in self.channels.values())


SENSORS = Registry("sim2wire.sensors", "sensor kind", Sensor)
