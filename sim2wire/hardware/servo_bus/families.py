"""The supported makes and models of servo, by name."""

from sim2wire.hardware.servo_bus.dynamixel.family import Dynamixel
from sim2wire.hardware.servo_bus.family import ServoFamily
from sim2wire.hardware.servo_bus.feetech.family import Feetech

FAMILIES: dict[str, type[ServoFamily]] = {each.name: each for each in (Dynamixel, Feetech)}
MODELS = {name: model for family in FAMILIES.values() for name, model in family.models.items()}
"""Every supported model, by the name that robot.toml gives it."""


def model_name(number: int) -> str:
    """The name of the model that reports this model number."""
    names = (name for name, model in MODELS.items() if model.number == number)
    return next(names, f"model {number}")
