"""A whole simulated robot: a simulated device for each of its devices, all on one plant."""

from collections.abc import Callable, Collection, Mapping
from typing import cast

from sim2wire.hardware.mock.device import PeriodTrace, SimulatedDevice
from sim2wire.hardware.mock.faults import SENSOR_FAULTS, Faults
from sim2wire.hardware.mock.plant import Plant, ServoPlant
from sim2wire.hardware.mock.shared_plant import PlantView, SharedPlant
from sim2wire.spec.calibration import Calibration, Confirmation, JointCalibration
from sim2wire.spec.driver import DRIVERS, GENERIC_MOCK_PREFIX, MCU_DRIVER
from sim2wire.spec.errors import InputError, suggest
from sim2wire.spec.robot import Robot


class SimulatedRobot:
    """The mocks of all of a robot's devices.

    A driver that has no mock of its own gets the generic one, which is the microcontroller's.
    """

    def __init__(
        self,
        plant: Plant,
        *,
        lockstep: bool,
        faults: Faults,
        seed: int,
        wiring_id: int = 0,
        directions: Mapping[str, str] | None = None,
    ) -> None:
        """`wiring_id` is 0 unless a wiring fault is injected. It gives the mocks other identities.

        `directions` says which way each actuator moves in the robot's model.
        """
        self._true_directions = {} if wiring_id else directions or {}
        self._robot = robot = plant.robot
        self.on_period: Callable[[PeriodTrace], None] = lambda _: None
        self.devices: dict[str, SimulatedDevice] = {}
        self._was_armed = False
        self._plant_views: dict[str, PlantView] = {}
        if len(robot.drivers) > 1 or robot.integrated_actuators:
            self._plant_views = SharedPlant(cast(ServoPlant, plant)).views
        own_types = {x: driver.mock_type(lockstep=lockstep) for x, driver in robot.drivers.items()}
        self._generic = {name for name, own_type in own_types.items() if own_type is None}
        generic_type = DRIVERS.load(MCU_DRIVER).mock_type(lockstep=lockstep)
        assert generic_type
        types = {name: own_type or generic_type for name, own_type in own_types.items()}
        for index, (name, own_faults) in enumerate(_faults_by_device(faults, robot, types).items()):
            self.devices[name] = types[name](
                self._plant_views.get(name, plant),
                lockstep=lockstep,
                faults=own_faults,
                seed=seed + index,
                wiring_id=wiring_id,
            )
        next(iter(self.devices.values())).on_period = self._end_period

    @property
    def status(self) -> str:
        """The most serious status that any of the devices has."""
        order = ["booted", "stopped", "armed", "watchdog", "emergency-stop"]
        return max((device.status for device in self.devices.values()), key=order.index)

    def port_for_host(self, device: str, port: str) -> str:
        """What a host must pass as `--port` to reach a device that is served on `port`."""
        return GENERIC_MOCK_PREFIX + port if device in self._generic else port

    def calibration(self) -> Calibration:
        """The true calibration of the robot's servos.

        Unless a wiring fault is injected, each direction counts as confirmed.
        """
        joints: dict[str, JointCalibration] = {}
        for device in self.devices.values():
            joints |= device.calibration()
        for name in joints.keys() & self._true_directions.keys():
            seen = Confirmation(moves=self._true_directions[name], direction=joints[name].direction)
            joints[name] = joints[name].model_copy(update={"confirmed": seen})
        return Calibration(robot=self._robot.name, joints=joints)

    def _end_period(self, first: PeriodTrace) -> None:
        """Join every device's trace of a period into one, when the first device ends its period."""
        if not self._plant_views:
            return self.on_period(first)
        armed, commands, sensors = False, dict[str, float](), dict[str, float]()
        for device in self.devices.values():
            period, channels = device.period(), device.description
            armed |= period.armed
            commands |= dict(zip((x.name for x in channels.actuators), period.command, strict=True))
            sensors |= dict(zip((x.name for x in channels.sensors), period.sensors, strict=True))
        if armed and not self._was_armed:
            for device in self.devices.values():
                if not device.is_told_of_arming:
                    device.schedule_faults()
        self._was_armed = armed
        in_order = (
            [commands[x] for x in self._robot.actuators],
            [sensors[x] for x in self._robot.sensor_channels],
        )
        return self.on_period(PeriodTrace(armed, *in_order, first.reading))


def _faults_by_device(
    faults: Faults, robot: Robot, types: Mapping[str, type[SimulatedDevice]]
) -> dict[str, Faults]:
    """Give each device the faults that it can have. A fault that none can have is an error."""
    names_by_key: dict[str, tuple[str, Collection[str]]] = {
        "device": ("device", robot.drivers),
        "servo": ("servo", robot.integrated_actuators),
        **dict.fromkeys(sorted(SENSOR_FAULTS), ("sensor", robot.sensor_channels)),
    }
    for key, (noun, names) in names_by_key.items():
        if (name := getattr(faults, key)) is not None and name not in names:
            raise InputError(f"Faults: {key}: there is no {noun} '{name}'; {suggest(name, names)}")
    given = faults.model_dump(exclude_defaults=True)
    keys_by_device: dict[str, set[str]] = {name: set() for name in types}
    for name, part in robot.split_by_device().items():
        if faults.device in (None, name):
            keys_by_device[name] = given.keys() & types[name].supported_faults(faults, part)
    if unused := set(given).difference(*keys_by_device.values()):
        raise InputError(f"Faults: {min(unused)} doesn't apply to this device.")
    return {name: Faults(**{x: given[x] for x in keys}) for name, keys in keys_by_device.items()}
