"""What an operator is told before a robot is armed."""

from sim2wire.hardware.device import Channel, Description
from sim2wire.runtime.connection import Connection
from sim2wire.runtime.kept_zeros import KeptZeros
from sim2wire.spec.calibration import Calibration
from sim2wire.spec.differences import list_some
from sim2wire.spec.robot import Robot
from sim2wire.spec.tolerances import LOW_SUCCESS, Tolerances

_SAFE_STATES = {"off": "switches off and coasts", "brake": "brakes", "hold": "holds its position"}


def describe_robot_and_start(robot: Robot, connection: Connection, zeros: KeptZeros) -> list[str]:
    """Which robot this is, what its actuators can do, and how it starts."""
    device = connection.device.describe()
    lines = [f"{device.robot} is {'simulated' if device.simulated else 'real'}: {device.identity}."]
    lines += [_describe_actuator(each, device) for each in device.actuators]
    if connection.calibration != Calibration(robot=robot.name):
        lines.append(f"Its calibration is {connection.calibration_path}.")
    elif robot.encoders or robot.imus:
        lines.append("No calibration corrects its signs or scales.")
    return lines + _describe_start(robot, zeros)


def describe_success(tolerances: Tolerances) -> str:
    """How the policy did in simulation."""
    verb = "lasted to the end of" if tolerances.judged_by == "completion" else "succeeded in"
    only = "only " if tolerances.success < LOW_SUCCESS else ""
    return f"In simulation the policy {verb} {only}{tolerances.success:.0%} of its episodes."


def _describe_actuator(actuator: Channel, device: Description) -> str:
    span = f"{actuator.low:g} to {actuator.high:g} {actuator.unit}".rstrip()
    safe_state = _SAFE_STATES[actuator.safe]
    stop = f"If this computer falls silent for {device.watchdog_us / 1000:g} ms, it {safe_state}."
    if actuator.if_silent:
        stop = f"At a stop it {safe_state}. If this computer dies, it {actuator.if_silent}."
    return f"  {actuator.name} takes {span}. {stop}"


def _describe_start(robot: Robot, zeros: KeptZeros) -> list[str]:
    lines = []
    if positions := zeros.positions:
        places = [f"{x} is at {y:.2f} {robot.encoders[x].unit}" for x, y in positions.items()]
        lines.append(f"Its zeros are kept from its last run: {list_some(places)}.")
    if robot.start.held:
        lines.append("Hold it in its rest pose: it starts as soon as it is still.")
    elif robot.imus or robot.encoders.keys() - robot.servos.keys():
        lines.append("Leave it in its rest pose, and keep clear: it starts as soon as it is still.")
    elif robot.servos:
        lines.append("Keep clear: it starts at once, from where it is.")
    return lines
