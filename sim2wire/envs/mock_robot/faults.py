"""Faults that a mock can inject into the robot itself: in its physics, its wear and its wiring."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator, Field

from sim2wire.spec.errors import InputError, suggest
from sim2wire.spec.robot import Robot
from sim2wire.spec.validation import Fraction, NonNegative, Record

Factor = Annotated[float, Field(ge=0.01, le=100)]
Pair = Annotated[
    tuple[str, str], BeforeValidator(lambda x: x.split(",") if isinstance(x, str) else x)
]
# The faults that give the mock a different identity: those of sensors, and those of motors.
WIRING_FAULTS = {"flip", "swap", "dead", "scale", "scale_by", "offset", "offset_by"}
WIRING_FAULTS |= {"flip_motor", "swap_motors", "dead_motor"}


class RobotFaults(Record):
    """The faults to inject. docs/reference/mock-faults.md explains each field."""

    lag_s: Annotated[float, Field(ge=0, le=1)] = 0
    mass: Factor | None = None
    friction: Factor | None = None
    motor_gain: Factor | None = None
    backlash: NonNegative = 0
    stiction: Fraction = 0
    sag: Fraction = 0
    unheld: bool = False

    flip: str | None = None
    swap: Pair | None = None
    dead: str | None = None
    scale: str | None = None
    scale_by: Annotated[float, Field(ge=1e-3, le=1e3)] = 4
    offset: str | None = None
    offset_by: Annotated[float, Field(ge=-1e3, le=1e3)] = 0.5
    flip_motor: str | None = None
    swap_motors: Pair | None = None
    dead_motor: str | None = None


class FaultyWiring:
    """Applies wiring faults between a robot's true channels and those that its devices see.

    A bus servo's sensor and motor are one unit, so flipping, swapping or offsetting affects both.
    """

    def __init__(self, robot: Robot, faults: RobotFaults) -> None:
        sensors, motors = list(robot.sensor_channels), list(robot.actuators)

        vectors = {name: channel.vector for name, channel in robot.sensor_channels.items()}

        def find(key: str, names: list[str]) -> list[int]:
            """Return the columns that the fault `key` names. `imu.gyro` names three columns."""
            given, found = getattr(faults, key) or (), []
            for name in [given] if isinstance(given, str) else given:
                own = [i for i, x in enumerate(names) if name in (x, vectors.get(x))]
                if not own:
                    raise InputError(f"Faults: {key}: there is no '{name}'; {suggest(name, names)}")
                if name in robot.integrated_actuators and key in (
                    "scale",
                    "flip_motor",
                    "swap_motors",
                ):
                    raise InputError(f"Faults: {key} doesn't apply to a bus servo.")
                found += own
            return found

        def of_servos(key: str) -> list[int]:
            named = (sensors[column] for column in find(key, sensors))
            return [motors.index(name) for name in named if name in robot.integrated_actuators]

        self._is_count = [name in robot.joint_channels for name in sensors]
        self._sensors, self._motors = np.arange(len(sensors)), np.arange(len(motors))
        self._scales, self._signs = np.ones(len(sensors)), np.ones(len(motors))
        self._offsets, self._shifts = np.zeros(len(sensors)), np.zeros(len(motors))
        for order, pair in (
            (self._sensors, find("swap", sensors)),
            (self._motors, find("swap_motors", motors) or of_servos("swap")),
        ):
            order[pair] = order[pair[::-1]]
        self._scales[find("flip", sensors)] = -1
        self._scales[find("scale", sensors)] *= faults.scale_by
        self._scales[find("dead", sensors)] = 0
        self._signs[find("flip_motor", motors) + of_servos("flip")] = -1
        self._shifts[of_servos("offset")] = faults.offset_by
        for column in find("offset", sensors):
            resolution = robot.sensor_channels[sensors[column]].resolution or 1
            self._offsets[column] = faults.offset_by / resolution
        self.dead_motors = find("dead_motor", motors)

    def read(self, true_values: Sequence[float]) -> list[float]:
        """Return the readings that the devices report for these true values."""
        values = (np.take(true_values, self._sensors) * self._scales + self._offsets).tolist()
        return [round(x) if whole else x for x, whole in zip(values, self._is_count, strict=True)]

    def delivered(self, command: Sequence[float | None]) -> list[float | None]:
        """Return the commands that really reach the motors.

        A swap is its own inverse, so this and `reported` use the same permutation.
        """
        parts = zip(command, self._signs.tolist(), self._shifts.tolist(), strict=True)
        true = [None if value is None else sign * (value - shift) for value, sign, shift in parts]
        return [true[column] for column in self._motors]

    def reported(self, true_values: Sequence[float], *, shifted: bool) -> list[float]:
        """Convert a true value for each actuator, such as its load, to what its device reports."""
        values = np.take(true_values, self._motors) * self._signs + self._shifts * shifted
        return [*map(float, values)]
