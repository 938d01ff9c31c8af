"""The driver of a servo bus: its table under `[buses]` in robot.toml, and how to open it."""

from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from pydantic import Field, model_validator

from sim2wire.hardware.link import SerialLink
from sim2wire.hardware.servo_bus.bus import ServoBus
from sim2wire.hardware.servo_bus.families import model_name
from sim2wire.hardware.servo_bus.family import ServoFamily
from sim2wire.hardware.servo_bus.servo_config import Servo
from sim2wire.spec.calibration import Calibration, CalibrationResult
from sim2wire.spec.driver import BITS_PER_BYTE, IntegratedDriver, Operator
from sim2wire.spec.robot import Robot

if TYPE_CHECKING:
    from sim2wire.hardware.mock.device import SimulatedDevice

MAX_SERVOS = 32
"""The most servos that one bus may have."""


class FoundServos(NamedTuple):
    """The servos that were found on one bus. This implements `FoundActuators`."""

    family: ServoFamily

    @property
    def fingerprints(self) -> dict[str, str]:
        return {unit.name: unit.fingerprint for unit in self.family.units}

    @property
    def holding(self) -> tuple[str, ...]:
        return tuple(unit.name for unit in self.family.units if unit.settings["torque"])

    def device(self, calibration: Calibration) -> ServoBus:
        return ServoBus(self.family, calibration)


class ServoBusDriver(IntegratedDriver):
    """The driver of one servo bus.

    Each servo is one joint. It provides the encoder and the actuator that have the servo's name.
    """

    deployment_keys = ("servos.*.id", "servos.*.stall_s")
    controller_keys = ("servos.*.torque_limit", "servos.*.max_lead")

    baud: Annotated[int, Field(ge=9600, le=4_500_000)] = 1_000_000
    servos: Annotated[dict[str, Servo], Field(min_length=1, max_length=MAX_SERVOS)]

    @model_validator(mode="after")
    def _servos_can_share_the_bus(self) -> "ServoBusDriver":
        makes = sorted({servo.family.name.capitalize() for servo in self.servos.values()})
        if len(makes) > 1:
            raise ValueError(
                f"{' and '.join(makes)} servos can't share a bus. Give each make its own bus."
            )
        (number, count), *_ = Counter(servo.id for servo in self.servos.values()).most_common(1)
        if count > 1:
            raise ValueError(f"{count} servos have the id {number}. Give each servo its own id.")
        return self

    @classmethod
    def of(cls, robot: Robot) -> "ServoBusDriver":
        """The bus of a robot that has only one, such as a part from `Robot.split_by_device`."""
        (bus,) = robot.buses.values()
        assert isinstance(bus, cls)
        return bus

    @property
    def family(self) -> type[ServoFamily]:
        """The make of this bus's servos."""
        return next(iter(self.servos.values())).family

    @property
    def channel_names(self) -> tuple[str, ...]:
        return tuple(self.servos)

    def model_name(self, number: int) -> str:
        """The name of the model, of any make, that reports this model number."""
        return model_name(number)

    def check(self, robot: Robot) -> None:
        if robot.watchdog_timeout_s > self.family.max_watchdog_s:
            make = self.family.name.capitalize()
            raise ValueError(
                f"watchdog_s must be at most {self.family.max_watchdog_s} with {make} servos."
            )
        for name, servo in self.servos.items():
            if problem := servo.channel_problem(
                robot.sensor_channels.get(name), robot.actuators.get(name)
            ):
                raise ValueError(f"servos.{name}: {problem}.")

    def wire_time_s(self, robot: Robot) -> float:
        tick_bytes = self.family.bus_bytes_per_tick
        tick_bytes += self.family.servo_bytes_per_tick * len(self.servos)
        return tick_bytes * BITS_PER_BYTE / self.baud

    def max_lead(self, actuator: str) -> float:
        return self.servos[actuator].lead_rad

    def torque_fraction(self, actuator: str) -> float:
        return self.servos[actuator].torque_limit

    def summary(self) -> str:
        return ", ".join(f"{name} is {x.model} id {x.id}" for name, x in self.servos.items())

    def slow_link_advice(self) -> str | None:
        return self.family.slow_link_advice

    def find_actuators(self, robot: Robot, port: str, stack: ExitStack) -> FoundServos:
        link = stack.enter_context(closing(SerialLink(port, self.baud)))
        return FoundServos(self.family(link, robot, self))

    @classmethod
    def calibrate(
        cls, robot: Robot, ports: Mapping[str, str], out: Path | None, operator: Operator
    ) -> CalibrationResult:
        from sim2wire.hardware.servo_bus.calibration import calibrate_servos

        parts = robot.split_by_device()
        with ExitStack() as stack:
            buses = [
                cls.of(parts[name]).find_actuators(parts[name], port, stack).family
                for name, port in ports.items()
            ]
            return calibrate_servos(robot.name, buses, out, operator)

    @classmethod
    def mock_type(cls, *, lockstep: bool) -> "type[SimulatedDevice]":
        from sim2wire.hardware.servo_bus.mock import SimulatedBus

        return SimulatedBus
