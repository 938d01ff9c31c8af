"""Bus servos. Each is one joint: the sensor and the actuator that have its name."""

import math
from collections import Counter
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, model_validator

from sim2wire.spec.channels import Actuator, Encoder
from sim2wire.spec.errors import suggest
from sim2wire.spec.validation import Positive, Record

BITS_PER_BYTE = 10
"""On a serial line, with the start and stop bits."""
COUNTS_PER_TURN = 4096
RAD_PER_COUNT = math.tau / COUNTS_PER_TURN
MAX_BUSES = 8
MAX_SERVOS = 32
"""On one bus."""
LONGEST_BUS_WATCHDOG_S = 2.54
_FEETECH_LEAD_RAD = 0.3
_BYTES_PER_TICK = {"dynamixel": (28, 29), "feetech": (16, 34)}  # For the bus, and for each servo.

Family = Literal["dynamixel", "feetech"]


class ServoModel(NamedTuple):
    family: Family
    number: int
    stall_nm: float
    top_speed: float
    """In rad/s, with no load. Both are at the usual supply: 5 V for an XL330, and else 12 V."""
    amps_per_unit: float | None = None
    """None if it can't be driven by current."""


MODELS = {
    "XL330-M077": ServoModel("dynamixel", 1190, 0.215, 40.1, 0.001),
    "XL330-M288": ServoModel("dynamixel", 1200, 0.52, 10.8, 0.001),
    "XL430-W250": ServoModel("dynamixel", 1060, 1.5, 6.4),
    "XM430-W210": ServoModel("dynamixel", 1030, 3.0, 8.1, 0.00269),
    "XM430-W350": ServoModel("dynamixel", 1020, 4.1, 4.8, 0.00269),
    "STS3215": ServoModel("feetech", 777, 2.9, 4.7),
}


class Servo(Record):
    id: Annotated[int, Field(ge=0, le=252)]
    model: str
    torque_limit: Annotated[float, Field(ge=0.01, le=1)] = 0.5
    """A share of the stall torque."""
    max_lead: Positive | None = None
    """In rad: how far a goal may be from the measured position."""
    stall_s: Positive = 1.0
    """If it stands still at its torque limit for this long, the run stops."""

    @model_validator(mode="after")
    def _model_is_known(self) -> "Servo":
        if self.model not in MODELS:
            raise ValueError(
                f"there is no model '{self.model}'; {suggest(self.model.upper(), MODELS)}"
            )
        return self

    @property
    def lead_rad(self) -> float:
        """A Feetech has no watchdog, so if the host dies it goes on to its last goal."""
        return self.max_lead or (_FEETECH_LEAD_RAD if self.family == "feetech" else math.tau)

    @property
    def family(self) -> Family:
        return MODELS[self.model].family

    def misfit(self, sensor: object, actuator: Actuator | None) -> str | None:
        """What is wrong with the channels of this servo's name, if anything is."""
        if not isinstance(sensor, Encoder) or actuator is None:
            return "it needs an encoder and an actuator of the same name"
        if (sensor.counts_per_turn, sensor.unit) != (COUNTS_PER_TURN, "rad"):
            return f"its sensor's counts_per_turn must be {COUNTS_PER_TURN}, and its unit rad"
        if actuator.kind == "velocity":
            return "a bus servo takes a position or a current, and no velocity"
        if actuator.safe == "brake":
            return "a servo can't brake; make its safe state hold or off"
        (low, high), (lowest, highest) = actuator.range, sensor.range
        if not sensor.continuous and highest - lowest > math.tau - 2 * RAD_PER_COUNT:
            return "its sensor's range must be under one turn, or the joint continuous"
        if actuator.kind == "effort":
            if not MODELS[self.model].amps_per_unit:
                return f'the {self.model} takes positions only; give its actuator kind = "position"'
            return None if actuator.unit == "A" else 'an effort is a current; give it unit = "A"'
        if actuator.unit != "rad" or sensor.continuous:
            return 'a position needs unit = "rad", and a sensor that is not continuous'
        return (
            None if lowest <= low and high <= highest else "its sensor's range must hold its goals"
        )


class Bus(Record):
    baud: Annotated[int, Field(ge=9600, le=4_500_000)] = 1_000_000
    servos: Annotated[dict[str, Servo], Field(min_length=1, max_length=MAX_SERVOS)]

    @model_validator(mode="after")
    def _servos_can_share_it(self) -> "Bus":
        if len({servo.family for servo in self.servos.values()}) > 1:
            raise ValueError("Dynamixel and Feetech servos can't share a bus; give each its own.")
        (number, count), *_ = Counter(servo.id for servo in self.servos.values()).most_common(1)
        if count > 1:
            raise ValueError(f"{count} servos have the id {number}; give each its own.")
        return self

    @property
    def family(self) -> Family:
        return next(iter(self.servos.values())).family

    @property
    def bits_per_tick(self) -> int:
        shared, each = _BYTES_PER_TICK[self.family]
        return BITS_PER_BYTE * (shared + each * len(self.servos))
