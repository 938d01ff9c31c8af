"""What an operator is told before a robot is armed."""

from sim2wire.hardware.device import ChannelDescription, DeviceDescription
from sim2wire.runtime.arming.stored_zeros import StoredZeros
from sim2wire.runtime.connection import Connection
from sim2wire.spec.calibration import Calibration
from sim2wire.spec.channels import UNSPECIFIED
from sim2wire.spec.differences import join_first_few
from sim2wire.spec.policy_file.reference_responses import ReferenceResponses
from sim2wire.spec.policy_file.tolerances import LOW_SUCCESS, Tolerances
from sim2wire.spec.robot import Robot

_SAFE_STATES = {"off": "switches off and coasts", "brake": "brakes", "hold": "holds its position"}


def describe_connected_robot(robot: Robot, connection: Connection, zeros: StoredZeros) -> list[str]:
    """Which robot this is, what its actuators can do, and where its zeros come from."""
    device = connection.device.describe()
    lines = [f"{device.robot} is {'simulated' if device.simulated else 'real'}: {device.identity}."]
    lines += [_describe_actuator(each, device) for each in device.actuators]
    if connection.calibration != Calibration(robot=robot.name):
        lines.append(f"Its calibration is {connection.calibration_path}.")
    elif any(each.quantity != UNSPECIFIED for each in robot.sensor_channels.values()):
        lines.append("No calibration corrects its signs or scales.")
    if positions := zeros.positions:
        places = [f"{x} is at {y:.2f} {robot.joint_channels[x].unit}" for x, y in positions.items()]
        lines.append(f"Its zeros are kept from its last run: {join_first_few(places)}.")
    return lines


def describe_success(tolerances: Tolerances) -> str:
    """How the policy did in simulation."""
    verb = "lasted to the end of" if tolerances.judged_by == "completion" else "succeeded in"
    only = "only " if tolerances.success < LOW_SUCCESS else ""
    return f"In simulation the policy {verb} {only}{tolerances.success:.0%} of its episodes."


def describe_start(robot: Robot, zeros: StoredZeros) -> list[str]:
    """What to do as a run starts, when no preflight comes first."""
    if robot.start.held:
        return ["Hold it in its rest pose: it starts as soon as it is still."]
    if zeros.positions:
        return ["Keep clear: it starts from where it is, as soon as it is still."]
    if any(each.zeroed_at_rest for each in robot.sensor_channels.values()):
        return ["Leave it in its rest pose, and keep clear: it starts as soon as it is still."]
    if robot.joint_channels:
        return ["Keep clear: it starts at once, from where it is."]
    return []


def describe_preflight(robot: Robot, reference: ReferenceResponses) -> str:
    """What a preflight will do, and how to hold the robot for it."""
    sizes = ", ".join(
        f"{name} by {nudge.size:.2g} {robot.actuators[name].unit}".rstrip()
        for name, nudge in reference.nudges.items()
    )
    sentences = [f"A preflight will nudge each actuator both ways: {sizes}."]
    if poses := reference.second_pose:
        goals = zip(robot.actuators, poses.goals, poses.rest_goals, strict=True)
        bends = [f"{x} by {abs(bent - rest):.2g} rad" for x, bent, rest in goals if bent != rest]
        if bends:
            sentences.append(f"It may then slowly bend {' and '.join(bends)}.")
    if reference.topples:
        sentences.append(
            "It can't stand alone: set it on the floor, and keep it upright with a light hold on "
            "its top, so that it can rock and roll a little."
        )
    elif robot.start.held:
        sentences.append("Hold it lightly in its rest pose, and put it back after each nudge.")
    elif robot.integrated_actuators:
        sentences.append(
            "Hold it in its rest pose, on a level floor or desk, and let go as it stiffens."
        )
    else:
        sentences.append("Put it in its rest pose, with room to move.")
    return " ".join(sentences)


def _describe_actuator(actuator: ChannelDescription, device: DeviceDescription) -> str:
    span = f"{actuator.low:g} to {actuator.high:g} {actuator.unit}".rstrip()
    safe_state = _SAFE_STATES[actuator.safe]
    stop = f"If this computer falls silent for {device.watchdog_us / 1000:g} ms, it {safe_state}."
    if actuator.if_silent:
        stop = f"At a stop it {safe_state}. If this computer dies, it {actuator.if_silent}."
    return f"  {actuator.name} takes {span}. {stop}"
