"""The faults that can be injected into a simulated device."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from sim2wire.hardware.mock.plant import Plant
from sim2wire.spec.channels import FLOAT32_MAX, JointChannel
from sim2wire.spec.errors import InputError
from sim2wire.spec.validation import Fraction, Record

Seconds = Annotated[float, Field(ge=0, le=10**6)]
Lag = Annotated[float, Field(ge=0, le=10)]

SENSOR_FAULTS = frozenset({"stuck", "jump", "nan"})
"""The faults whose value names a sensor channel."""
COMMON_FAULTS = frozenset(
    {
        *("drop", "drop_to_device", "drop_to_host", "corrupt", "duplicate", "split", "stray"),
        *("delay_s", "jitter_s", "baud", "adapter_s", "receive_buffer"),
        *("backlog_at_s", "backlog_s", "unplug_at_s", "sensor_at_s", "lasts_s", "device"),
    }
)
"""The other faults that every simulated device can have. A device may support more."""


class Faults(Record):
    """The faults to inject. docs/reference/mock-faults.md describes each one.

    A time that ends in `_at_s` is counted from each arming.
    """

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


class FaultyPins:
    """Wraps a plant's pins, and applies the sensor faults after `set_failing(True)`."""

    def __init__(self, plant: Plant, faults: Faults) -> None:
        self._plant = plant
        sensors = plant.robot.sensor_channels
        if faults.nan in plant.robot.joint_channels:
            raise InputError(
                f"Faults: nan: the encoder {faults.nan} sends whole counts, so it can't send NaN. "
                "Use stuck or jump instead."
            )
        columns = {name: column for column, name in enumerate(sensors)}
        self._stuck = columns.get(faults.stuck or "")
        self._offsets = {columns[faults.nan]: math.nan} if faults.nan else {}
        if faults.jump:
            sensor = sensors[faults.jump]
            low, high = sensor.range
            quarter_turn = isinstance(sensor, JointChannel) and sensor.counts_per_turn // 4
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
