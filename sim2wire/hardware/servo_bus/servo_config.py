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
    """One servo's entry in a bus's `servos` table."""

    id: Annotated[int, Field(ge=0, le=252)]
    model: str
    torque_limit: Annotated[float, Field(ge=0.01, le=1)] = 0.5
    """A fraction of the servo's stall torque."""
    max_lead: Positive | None = None
    """How far a goal may be from the measured position, in rad."""
    stall_s: Positive = 1.0
    """The run stops if the servo stays still at its torque limit for this long."""

    @model_validator(mode="after")
    def _model_is_known(self) -> "Servo":
        if self.model not in MODELS:
            raise ValueError(
                f"there is no model '{self.model}'; {suggest(self.model.upper(), MODELS)}"
            )
        return self

    @property
    def lead_rad(self) -> float:
        """`max_lead`, or the make's default if robot.toml doesn't set it."""
        return self.max_lead or self.family.default_lead_rad

    @property
    def family(self) -> type[ServoFamily]:
        return next(each for each in FAMILIES.values() if self.model in each.models)

    def channel_problem(
        self, sensor: SensorChannel | None, actuator: Actuator | None
    ) -> str | None:
        """Why the sensor and actuator with this servo's name don't suit it. None if they do."""
        if not isinstance(sensor, JointChannel) or actuator is None:
            return "a servo needs an encoder and an actuator of the same name"
        if (sensor.counts_per_turn, sensor.unit) != (COUNTS_PER_TURN, "rad"):
            return f'its sensor must have counts_per_turn = {COUNTS_PER_TURN} and unit = "rad"'
        if actuator.kind == "velocity":
            return "a bus servo can be driven by position or by current, but not by velocity"
        if actuator.safe == "brake":
            return 'a servo has no brake. Give its actuator safe = "hold" or safe = "off"'
        (low, high), (lowest, highest) = actuator.range, sensor.range
        if not sensor.continuous and highest - lowest > math.tau - 2 * RAD_PER_COUNT:
            return "its sensor's range must be less than one turn, unless the sensor is continuous"
        if actuator.kind == "effort":
            if not MODELS[self.model].amps_per_unit:
                return (
                    f'the {self.model} accepts positions only. Give its actuator kind = "position"'
                )
            if actuator.unit != "A":
                return 'the effort of a servo is a current. Give its actuator unit = "A"'
            return None
        if actuator.unit != "rad" or sensor.continuous:
            return 'a position actuator needs unit = "rad", and a sensor that is not continuous'
        if not (lowest <= low and high <= highest):
            return "its actuator's range must lie within its sensor's range"
        return None
