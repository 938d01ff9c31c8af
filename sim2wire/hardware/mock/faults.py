"""What can go wrong with a simulated device, and the sensors that it goes wrong with."""

import math
from collections.abc import Collection, Sequence
from typing import Annotated, Literal

from pydantic import Field

from sim2wire.hardware.mock.plant import Plant
from sim2wire.spec.channels import FLOAT32_MAX, Encoder
from sim2wire.spec.errors import InputError, suggest
from sim2wire.spec.robot import Robot
from sim2wire.spec.validation import Fraction, Record

Seconds = Annotated[float, Field(ge=0, le=10**6)]
Lag = Annotated[float, Field(ge=0, le=10)]

_OF_A_SENSOR = ("stuck", "jump", "nan")
_OF_A_BOARD = ("chatter", "reset_on_open_s", "drift", "emergency_stop_at_s")
_OF_A_BUS = ("servo", "servo_fault", "servo_at_s", "echo", "duplicate_id", "uncalibrated")


class Faults(Record):
    """docs/how-to/simulated-device.md says what each does. Each `_at_s` counts from each arming."""

    drop: Fraction = 0
    drop_to_device: Fraction = 0
    drop_to_host: Fraction = 0
    corrupt: Fraction = 0
    duplicate: Fraction = 0
    split: Fraction = 0
    stray: Fraction = 0

    delay_s: Lag = 0
    jitter_s: Lag = 0
    baud: Annotated[int, Field(ge=300)] | None = None
    adapter_s: Lag = 0
    receive_buffer: Annotated[int, Field(ge=1)] | None = None

    chatter: bool = False
    reset_on_open_s: Lag = 0
    drift: Annotated[float, Field(gt=-1, le=10)] = 0
    near_wrap: bool = False

    backlog_at_s: Seconds | None = None
    backlog_s: Lag = 0.3
    reset_at_s: Seconds | None = None
    unplug_at_s: Seconds | None = None
    emergency_stop_at_s: Seconds | None = None
    stuck: str | None = None
    jump: str | None = None
    nan: str | None = None
    sensor_at_s: Seconds = 1
    lasts_s: Seconds | None = None

    device: str | None = None
    servo: str | None = None
    servo_fault: Literal["silent", "overheat", "brownout", "overload", "jam"] | None = None
    servo_at_s: Seconds = 1
    echo: bool = False
    duplicate_id: bool = False
    uncalibrated: bool = False

    def shared_out(self, robot: Robot) -> dict[str, "Faults"]:
        """The faults of each of a robot's devices. One that no device could have is an error."""
        parts = robot.parts()
        choices: dict[str, Collection[str]] = {"device": parts, "servo": robot.servos}
        for key in ("device", "servo", *_OF_A_SENSOR):
            names = choices.get(key, robot.sensor_channels)
            if (name := getattr(self, key)) is not None and name not in names:
                what = key if key in choices else "sensor"
                raise InputError(f"Faults: {key}: no {what} is '{name}'; {suggest(name, names)}")
        given, shares = self.model_dump(exclude_defaults=True), {}
        for name, part in parts.items():
            unfit = {key for key in _OF_A_SENSOR if given.get(key) not in part.sensor_channels}
            unfit |= set(_OF_A_BOARD if part.buses else _OF_A_BUS)
            if self.servo and self.servo not in part.servos:
                unfit |= {"servo", "servo_fault", "duplicate_id", "reset_at_s"}
            if len(part.servos) < 2:
                unfit.add("duplicate_id")
            own = given.keys() - unfit if self.device in (None, name) else set()
            shares[name] = {key: given[key] for key in own}
        if unused := given.keys() - {key for share in shares.values() for key in share}:
            raise InputError(f"Faults: {min(unused)} doesn't apply to this device.")
        return {name: Faults(**share) for name, share in shares.items()}


class FaultyPins:
    """A plant's pins, whose sensors misbehave as `faults` says while `failing` is set."""

    def __init__(self, plant: Plant, faults: Faults) -> None:
        self._plant = plant
        sensors = plant.robot.sensor_channels
        if faults.nan in plant.robot.encoders:
            raise InputError(f"Faults: nan: {faults.nan} sends whole counts; try stuck or jump.")
        columns = {name: column for column, name in enumerate(sensors)}
        self._stuck = columns.get(faults.stuck or "")
        self._offsets = {columns[faults.nan]: math.nan} if faults.nan else {}
        if faults.jump:
            sensor = sensors[faults.jump]
            low, high = sensor.range
            quarter_turn = isinstance(sensor, Encoder) and sensor.counts_per_turn // 4
            self._offsets[columns[faults.jump]] = quarter_turn or min(high - low, FLOAT32_MAX / 2)
        self._at_failure: Sequence[float] | None = None

    def set_failing(self, failing: bool) -> None:
        self._at_failure = self._plant.sense() if failing else None

    def sense(self) -> Sequence[float]:
        if self._at_failure is None:
            return self._plant.sense()
        values = list(self._plant.sense())
        if self._stuck is not None:
            values[self._stuck] = self._at_failure[self._stuck]
        for column, offset in self._offsets.items():
            values[column] += offset
        return values

    def drive(self, command: Sequence[float] | None) -> None:
        self._plant.drive(command)

    def at_rest(self) -> Sequence[float]:
        return self._plant.at_rest()
