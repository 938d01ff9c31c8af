"""Describe a robot's channels as lines of text, for `check` and `inspect`."""

from sim2wire.cli.formatting import format_range
from sim2wire.spec.robot import Robot


def describe_channels(robot: Robot) -> list[str]:
    """Return one line for each sensor channel, actuator, setpoint column, bus and other device."""
    lines = [
        f"sensor     {name}: {format_range(each.range, each.unit)}, {sensor.kind}"
        for sensor_name, sensor in robot.sensors.items()
        for name, each in sensor.channels(sensor_name).items()
    ]
    lines += [
        f"actuator   {name}: {format_range(each.range, each.unit)}, safe state {each.safe}"
        for name, each in robot.actuators.items()
    ]
    lines += [
        f"setpoint   {column}: {format_range(bounds, each.unit)}, a {each.kind}"
        for name, each in robot.setpoints.items()
        for column, bounds in each.columns(name).items()
    ]
    for name, driver in (robot.buses | robot.devices).items():
        word = "bus" if name in robot.buses else "device"
        lines.append(f"{word:<10} {name}: {driver.baud} baud; {driver.summary()}")
    return lines
