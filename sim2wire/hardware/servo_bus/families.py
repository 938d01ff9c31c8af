"""The makes of servo, by name."""

from sim2wire.hardware.servo_bus.dynamixel.family import Dynamixel
from sim2wire.hardware.servo_bus.family import ServoFamily
from sim2wire.hardware.servo_bus.feetech.family import Feetech

FAMILIES: dict[str, type[ServoFamily]] = {"dynamixel": Dynamixel, "feetech": Feetech}
