"""Describe a robot's channels as lines of text, for `check` and `inspect`."""

from sim2wire.cli.formatting import format_range
from sim2wire.spec.robot import Robot


def describe_channels(robot: Robot) -> list[str]:
    """Return one line for each sensor channel, actuator, setpoint column and servo bus."""
    lines = [
        f"sensor     {name}: {format_range(each.range, each.unit)}, {each.kind}"
        for name, each in robot.sensor_channels.items()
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
    for name, bus in robot.buses.items():
        servos = (f"{joint} is {each.model} id {each.id}" for joint, each in bus.servos.items())
        lines.append(f"bus        {name}: {bus.baud} baud; {', '.join(servos)}")
    return lines
