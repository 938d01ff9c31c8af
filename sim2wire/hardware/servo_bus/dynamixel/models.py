"""The Dynamixel models that sim2wire can drive."""

from sim2wire.hardware.servo_bus.servo_model import ServoModel

MODELS = {
    "XL330-M077": ServoModel(
        1190, volts=5, stall_nm=0.215, top_speed=40.1, amps_per_unit=0.001, max_current=1750
    ),
    "XL330-M288": ServoModel(
        1200, volts=5, stall_nm=0.52, top_speed=10.8, amps_per_unit=0.001, max_current=1750
    ),
    "XL430-W250": ServoModel(1060, volts=12, stall_nm=1.5, top_speed=6.4),
    "XM430-W210": ServoModel(
        1030, volts=12, stall_nm=3.0, top_speed=8.1, amps_per_unit=0.00269, max_current=1193
    ),
    "XM430-W350": ServoModel(
        1020, volts=12, stall_nm=4.1, top_speed=4.8, amps_per_unit=0.00269, max_current=1193
    ),
}
