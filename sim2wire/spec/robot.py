"""A robot's description: the part of robot.toml that the host and the devices need."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, cast

from pydantic import Field, PlainValidator, SerializeAsAny, model_validator

from sim2wire.spec.channels import FLOAT32_MAX, Actuator, JointChannel, SensorChannel
from sim2wire.spec.differences import Difference, KeyPatterns, Scope, find_differences, scope_of
from sim2wire.spec.driver import (
    BUS_DRIVER,
    DRIVERS,
    MCU_DRIVER,
    BaseDriver,
    Baud,
    Driver,
    IntegratedDriver,
)
from sim2wire.spec.errors import suggest
from sim2wire.spec.names import ELAPSED
from sim2wire.spec.sensor import SENSORS, Sensor, SensorGroup, check_channels
from sim2wire.spec.setpoints import MAX_SETPOINTS, Setpoint
from sim2wire.spec.validation import Positive, Record, chosen_by

BOARD = "board"
"""The microcontroller's device name. It has every channel that is on no other device."""
MAX_WATCHDOG_S = 30.0
DEFAULT_BAUD = 500_000
MAX_BUSES = 8
MAX_DEVICES = 16

# These are only the core keys. Each sensor kind and each driver lists its own.
_DEPLOYMENT_KEYS = (
    "baud",
    "buses.*.baud",
    "devices.*.baud",
    "watchdog_s",
    "start.*",
    "guard.*",
    "actuators.*.safe",
    "setpoints.*.quiet_s",
)
_CONTROLLER_KEYS = (
    "features.*",
    "actuators.*.max_rate",
    "actuators.*.smoothing_s",
    "actuators.*.dead_zone",
    "actuators.*.levels",
    "setpoints.*.range",
    "setpoints.*.range.*",
)


def _build_bus(data: object) -> object:
    return DRIVERS.load(BUS_DRIVER).model_validate(data)


# SerializeAsAny makes pydantic store the subclass's fields, and not only those of the base class.
AnySensor = Annotated[Sensor, chosen_by("kind", SENSORS), SerializeAsAny()]
AnyBus = Annotated[IntegratedDriver, PlainValidator(_build_bus), SerializeAsAny()]
AnyDevice = Annotated[
    Driver, chosen_by("driver", DRIVERS, excluded=(MCU_DRIVER, BUS_DRIVER)), SerializeAsAny()
]


def change_input(encoder: str) -> str:
    """The name of the policy's input for how far an encoder moved since the last reading."""
    return f"{encoder}.change"


def applied_input(actuator: str) -> str:
    """The name of the policy's input for the command that an actuator last applied."""
    return f"{actuator}.applied"


class StartSettings(Record):
    """The `[start]` table: the conditions that a robot must meet before it is zeroed and armed."""

    still_s: Annotated[float, Field(gt=0, le=60)] = 1.0
    """How long the robot must be still. Make it longer than the robot's slowest swing."""
    timeout_s: Positive = 120.0
    held: bool = False
    """True if a person or a fixture must hold the robot in its rest pose while it is zeroed."""
    tilt: Positive = 0.15
    """The largest allowed tilt at the start, in rad, for each sensor that has a tilt limit."""


class FeatureSettings(Record):
    """The `[features]` table: what the actor receives besides the readings and the setpoints."""

    history: Annotated[int, Field(ge=0, le=64)] = 0
    """The number of earlier ticks whose features the actor also receives."""
    previous_action: bool = True
    phase_s: Annotated[float, Field(ge=0.01, le=3600)] | None = None
    """The period of a clock that the actor can use to time a gait."""


class GuardLimits(Record):
    """The `[guard]` table."""

    frozen_s: Positive = 1.0
    """The robot stops after an actuator has been driven for this long with no encoder moving."""
    missed_ticks: Annotated[int, Field(ge=0, le=99)] = 25
    """How many of any 100 consecutive ticks may be missed."""


class Robot(Record):
    """Everything that the runtime needs to know about a robot.

    A policy file stores one. A Gymnasium task is also described as a `Robot`.
    """

    name: Annotated[str, Field(min_length=1)]
    rate_hz: Annotated[float, Field(ge=0.1, le=10_000)]
    watchdog_s: Annotated[float, Field(gt=0, le=MAX_WATCHDOG_S)] | None = None
    baud: Baud = DEFAULT_BAUD
    sensors: Annotated[dict[str, AnySensor], Field(min_length=1)]
    actuators: Annotated[dict[str, Actuator], Field(min_length=1)]
    buses: dict[str, AnyBus] = Field(default_factory=dict, max_length=MAX_BUSES)
    devices: dict[str, AnyDevice] = Field(default_factory=dict, max_length=MAX_DEVICES)
    setpoints: dict[str, Setpoint] = Field(default_factory=dict, max_length=MAX_SETPOINTS)
    features: FeatureSettings = FeatureSettings()
    start: StartSettings = StartSettings()
    guard: GuardLimits = GuardLimits()

    @model_validator(mode="after")
    def _check_watchdog(self) -> "Robot":
        if self.watchdog_timeout_s < 2 * self.period_s:
            raise ValueError(
                f"watchdog_s must be two periods or more. Set it to at least {2 * self.period_s:g}."
            )
        return self

    @model_validator(mode="after")
    def _check_sensor_channels(self) -> "Robot":
        for name, sensor in self.sensors.items():
            try:
                check_channels(name, sensor, self._channels_of(name))
            except ValueError as error:
                raise ValueError(f"sensors.{name}: {error}") from error
        return self

    @model_validator(mode="after")
    def _each_channel_has_one_device(self) -> "Robot":
        if shared := self.buses.keys() & self.devices.keys():
            raise ValueError(
                f"devices.{min(shared)}: a bus has the same name. Choose another name."
            )
        owners: dict[str, str] = {}
        for name, driver in (self.buses | self.devices).items():
            key = self.device_key(name)
            if name == BOARD:
                raise ValueError(
                    f"{key}: the name '{BOARD}' is reserved for the microcontroller. Choose "
                    "another name."
                )
            for channel in driver.channel_names:
                if owners.setdefault(channel, key) != key:
                    raise ValueError(
                        f"{key}: {channel} is also on {owners[channel]}. List it on only one "
                        "device."
                    )
        known = [*self.sensors, *self.actuators]
        for name, driver in self.devices.items():
            if len(set(driver.channels)) < len(driver.channels):
                raise ValueError(
                    f"devices.{name}.channels: a name is repeated. List each one once."
                )
            for channel in driver.channels:
                if channel not in known:
                    raise ValueError(
                        f"devices.{name}.channels: there is no sensor or actuator '{channel}'; "
                        f"{suggest(channel, known)}"
                    )
        return self

    @model_validator(mode="after")
    def _each_driver_accepts_its_channels(self) -> "Robot":
        for name, driver in (self.buses | self.devices).items():
            try:
                driver.check(self._part_on(name))
            except ValueError as error:
                raise ValueError(f"{self.device_key(name)}: {error}") from error
        return self

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Any:
        """Copy the robot without its cached properties, which `update` could make out of date."""
        copied = super().model_copy(update=update, deep=deep)
        for cached in copied.__dict__.keys() - type(self).model_fields.keys():
            del copied.__dict__[cached]
        return copied

    @cached_property
    def drivers(self) -> dict[str, BaseDriver]:
        """Each device's driver, in the order in which a tick reads them."""
        listed = [*self.buses.values(), *self.devices.values()]
        taken = {channel for driver in listed for channel in driver.channel_names}
        others = [name for name in self.sensors | self.actuators if name not in taken]
        board = {BOARD: self.mcu_driver(others)} if others else {}
        return {**self.buses, **board, **self.devices}

    def mcu_driver(self, channels: Sequence[str]) -> Driver:
        """Return the driver for a device that has these channels and uses our wire protocol."""
        table = {"driver": MCU_DRIVER, "channels": channels, "baud": self.baud}
        return cast(Driver, DRIVERS.load(MCU_DRIVER).model_validate(table))

    def device_key(self, name: str) -> str:
        """The key of a device's table in robot.toml. The microcontroller has no table."""
        return f"{'buses' if name in self.buses else 'devices'}.{name}"

    def driver_of(self, channel: str) -> BaseDriver:
        """The driver of the device that has the sensor or actuator with this name."""
        return next(each for each in self.drivers.values() if channel in each.channel_names)

    def split_by_device(self) -> dict[str, "Robot"]:
        """For each device, a robot that has only that device's sensors and actuators."""
        return {name: self._part_on(name) for name in self.drivers}

    def _part_on(self, device: str) -> "Robot":
        own = self.drivers[device].channel_names
        if device == BOARD:  # The firmware lists its channels in the order of robot.toml.
            on_board = set(own)
            sensors = [name for name in self.sensors if name in on_board]
            actuators = [name for name in self.actuators if name in on_board]
        else:
            sensors = [name for name in own if name in self.sensors]
            actuators = [name for name in own if name in self.actuators]
        update = {
            "buses": {name: bus for name, bus in self.buses.items() if name == device},
            "devices": {name: each for name, each in self.devices.items() if name == device},
            "sensors": {name: self.sensors[name] for name in sensors},
            "actuators": {name: self.actuators[name] for name in actuators},
        }
        return cast(Robot, self.model_copy(update=update))

    @cached_property
    def integrated_actuators(self) -> tuple[str, ...]:
        """The actuators that contain the sensor with the same name, as a bus servo does."""
        drivers = [each for each in self.drivers.values() if isinstance(each, IntegratedDriver)]
        return tuple(name for driver in drivers for name in driver.channel_names)

    @property
    def period_s(self) -> float:
        return 1 / self.rate_hz

    @property
    def watchdog_timeout_s(self) -> float:
        """`watchdog_s` if it is set, and otherwise the longer of 100 ms and three periods."""
        return self.watchdog_s or max(0.1, 3 * self.period_s)

    @cached_property
    def sensor_channels(self) -> dict[str, SensorChannel]:
        """Every sensor channel, by name. One sensor may have several channels."""
        return {x: y for name in self.sensors for x, y in self._channels_of(name).items()}

    def _channels_of(self, sensor: str) -> dict[str, SensorChannel]:
        """One sensor's channels. Its device may make a joint's channel absolute."""
        channels = self.sensors[sensor].channels(sensor)
        drivers = (self.buses | self.devices).values()
        if not any(each.absolute and sensor in each.channel_names for each in drivers):
            return channels
        return {
            name: dataclasses.replace(each, absolute=True)
            if isinstance(each, JointChannel)
            else each
            for name, each in channels.items()
        }

    @cached_property
    def joint_channels(self) -> dict[str, JointChannel]:
        """The channels that measure a joint's position, in the order of `sensor_groups`."""
        names = (name for group in self.sensor_groups for name in group.channels)
        channels = ((name, self.sensor_channels[name]) for name in names)
        return {name: each for name, each in channels if isinstance(each, JointChannel)}

    @cached_property
    def sensor_groups(self) -> list[SensorGroup]:
        """The sensors, grouped by kind, in the order of a policy's inputs and state.

        The kinds that estimate gravity come first, because a policy's state starts with gravity.
        """
        by_kind: dict[type[Sensor], dict[str, Sensor]] = {}
        for name, sensor in self.sensors.items():
            by_kind.setdefault(type(sensor), {})[name] = sensor
        groups = []
        for kind in sorted(by_kind, key=lambda each: not each.estimates_gravity):
            names = (x for name, sensor in by_kind[kind].items() for x in sensor.channels(name))
            channels = {name: self.sensor_channels[name] for name in names}
            groups.append(SensorGroup(kind, by_kind[kind], channels))
        return groups

    @property
    def gravity_sensors(self) -> dict[str, Sensor]:
        """The sensors from which the policy estimates the direction of gravity."""
        return {name: each for name, each in self.sensors.items() if each.estimates_gravity}

    @property
    def setpoint_ranges(self) -> dict[str, tuple[float, float]]:
        """The range of each of the policy's setpoint inputs, by the input's name."""
        columns = (each.columns(name) for name, each in self.setpoints.items())
        return {column: bounds for each in columns for column, bounds in each.items()}

    def diff(self, other: "Robot", *scopes: Scope) -> list[Difference]:
        """Return the keys whose values differ in `other`, limited to `scopes` if any are given."""
        ours, theirs = (robot._description() for robot in (self, other))
        patterns = self._key_patterns()
        found = [
            each._replace(scope=scope_of(each.path, patterns))
            for each in find_differences(ours, theirs)
        ]
        return [each for each in found if not scopes or each.scope in scopes]

    def _key_patterns(self) -> KeyPatterns:
        tables: dict[str, Sensor | BaseDriver] = {
            **{f"sensors.{name}": each for name, each in self.sensors.items()},
            **{self.device_key(name): each for name, each in (self.buses | self.devices).items()},
        }
        deployment, controller = list(_DEPLOYMENT_KEYS), list(_CONTROLLER_KEYS)
        for table, owner in tables.items():
            deployment += [f"{table}.{key}" for key in owner.deployment_keys]
            controller += [f"{table}.{key}" for key in owner.controller_keys]
        return {
            "deployment": [key.split(".") for key in deployment],
            "controller": [key.split(".") for key in controller],
        }

    @property
    def fingerprint(self) -> str:
        """A hash that is equal for two robots exactly when `diff` finds no difference."""
        # Defaults are left out, so that adding a key in a new release changes no fingerprint.
        text = json.dumps(self._description(exclude_defaults=True), sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:32]

    def _description(self, *, exclude_defaults: bool = False) -> dict[str, Any]:
        keys = set(Robot.model_fields)  # This leaves out the extra fields of a RobotFile.
        return self.model_dump(mode="json", include=keys, exclude_defaults=exclude_defaults)

    def offered_inputs(self) -> dict[str, tuple[float, float]]:
        """Return the name and range of each input that the runtime can give a policy."""
        return {
            **{name: sensor.range for name, sensor in self.sensor_channels.items()},
            **{change_input(name): (-FLOAT32_MAX, FLOAT32_MAX) for name in self.joint_channels},
            ELAPSED: (0.0, FLOAT32_MAX),
            **self.setpoint_ranges,
            **{applied_input(name): actuator.range for name, actuator in self.actuators.items()},
        }
