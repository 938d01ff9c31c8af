"""One servo's entry under a bus in robot.toml."""

import math
from typing import Annotated

from pydantic import Field, model_validator

from sim2wire.hardware.servo_bus.families import FAMILIES, MODELS
from sim2wire.hardware.servo_bus.family import ServoFamily
from sim2wire.hardware.servo_bus.servo_model import COUNTS_PER_TURN, RAD_PER_COUNT
from sim2wire.spec.channels import Actuator, JointChannel, SensorChannel
from sim2wire.spec.errors import suggest
from sim2wire.spec.validation import Positive, Record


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
        return self.max_lead or self.family.default_lead_rad

    @property
    def family(self) -> type[ServoFamily]:
        return next(each for each in FAMILIES.values() if self.model in each.models)

    def channel_problem(
        self, sensor: SensorChannel | None, actuator: Actuator | None
    ) -> str | None:
        """What is wrong with the channels of this servo's name, if anything is."""
        if not isinstance(sensor, JointChannel) or actuator is None:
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
