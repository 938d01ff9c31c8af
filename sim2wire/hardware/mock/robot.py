"""A whole simulated robot: a device for each of its buses, and one for its microcontroller."""

from collections.abc import Callable, Mapping
from typing import cast

from sim2wire.hardware.mcu.mock import SimulatedBoard
from sim2wire.hardware.mock.device import PeriodTrace, SimulatedDevice
from sim2wire.hardware.mock.faults import Faults
from sim2wire.hardware.mock.plant import Plant, ServoPlant
from sim2wire.hardware.mock.shared_plant import SharedPlant
from sim2wire.hardware.servo_bus.mock import SimulatedBus
from sim2wire.spec.calibration import Calibration, Confirmation
from sim2wire.spec.robot import BOARD


class SimulatedRobot:
    def __init__(
        self,
        plant: Plant,
        *,
        lockstep: bool,
        faults: Faults,
        seed: int,
        build: int = 0,
        directions: Mapping[str, str] | None = None,
    ) -> None:
        """With a planted wiring fault, `build` is not 0, and gives it identities of its own.

        `directions` says which way each actuator moves in the robot's model.
        """
        self._true_directions = {} if build else directions or {}
        self._robot = robot = plant.robot
        self.on_period: Callable[[PeriodTrace], None] = lambda _: None
        self.devices: dict[str, SimulatedDevice] = {}
        shares = SharedPlant(cast(ServoPlant, plant)).shares if robot.buses else {}
        for index, (name, own) in enumerate(faults.shared_out(robot).items()):
            if name == BOARD:
                self.devices[name] = SimulatedBoard(
                    shares.get(name, plant),
                    lockstep=lockstep,
                    faults=own,
                    seed=seed + index,
                    build=build,
                )
            else:
                self.devices[name] = SimulatedBus(
                    shares[name], lockstep=lockstep, faults=own, seed=seed + index + build
                )
        next(iter(self.devices.values())).on_period = self._end_period

    @property
    def status(self) -> str:
        """The gravest of the devices'."""
        order = ["booted", "stopped", "armed", "watchdog", "emergency-stop"]
        return max((device.status for device in self.devices.values()), key=order.index)

    def calibration(self) -> Calibration:
        """How its servos are mounted. With no wiring fault, each direction counts as confirmed."""
        buses = [each for each in self.devices.values() if isinstance(each, SimulatedBus)]
        joints = {name: joint for bus in buses for name, joint in bus.calibration().items()}
        for name in joints.keys() & self._true_directions.keys():
            seen = Confirmation(moves=self._true_directions[name], direction=joints[name].direction)
            joints[name] = joints[name].model_copy(update={"confirmed": seen})
        return Calibration(robot=self._robot.name, joints=joints)

    def _end_period(self, first: PeriodTrace) -> None:
        if not self._robot.buses:
            return self.on_period(first)
        armed, commands, sensors = False, dict[str, float](), dict[str, float]()
        for device in self.devices.values():
            period, channels = device.period(), device.description
            armed |= period.armed
            commands |= dict(zip((x.name for x in channels.actuators), period.command, strict=True))
            sensors |= dict(zip((x.name for x in channels.sensors), period.sensors, strict=True))
        in_order = (
            [commands[x] for x in self._robot.actuators],
            [sensors[x] for x in self._robot.sensor_channels],
        )
        return self.on_period(PeriodTrace(armed, *in_order, first.reading))
