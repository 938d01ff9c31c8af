"""The Feetech models that sim2wire can drive."""

from sim2wire.hardware.servo_bus.servo_model import ServoModel

MODELS = {
    "STS3215": ServoModel(777, volts=12, stall_nm=2.9, top_speed=4.7),
}
