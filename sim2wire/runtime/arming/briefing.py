"""The briefing: what the operator is told before a robot is armed."""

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
    """Say which robot this is, what its actuators can do, and where its zeros come from."""
    device = connection.device.describe()
    lines = [f"{device.robot} is {'simulated' if device.simulated else 'real'}: {device.identity}."]
    lines += [_describe_actuator(each, device) for each in device.actuators]
    if connection.calibration != Calibration(robot=robot.name):
        lines.append(f"The robot's calibration is {connection.calibration_path}.")
    elif any(each.quantity != UNSPECIFIED for each in robot.sensor_channels.values()):
        lines.append("The robot has no calibration, so no sign or scale is corrected.")
    if positions := zeros.positions:
        places = [f"{x} is at {y:.2f} {robot.joint_channels[x].unit}" for x, y in positions.items()]
        lines.append(
            "The encoder zeros from the last run are still valid. The joints' positions are now: "
            f"{join_first_few(places)}."
        )
    return lines


def describe_success(tolerances: Tolerances) -> str:
    """Say how often the policy succeeded in simulation."""
    verb = "lasted to the end of" if tolerances.judged_by == "completion" else "succeeded in"
    only = "only " if tolerances.success < LOW_SUCCESS else ""
    return f"In simulation the policy {verb} {only}{tolerances.success:.0%} of its episodes."


def describe_start(robot: Robot, zeros: StoredZeros) -> list[str]:
    """Tell the operator what to do as a run starts, when no preflight comes first."""
    if robot.start.held:
        return ["Hold the robot in its rest pose. The policy starts as soon as the robot is still."]
    if zeros.positions:
        return [
            "Keep clear. The policy starts from the present pose, as soon as the robot is still."
        ]
    if any(each.zeroed_at_rest for each in robot.sensor_channels.values()):
        return [
            "Leave the robot in its rest pose, and keep clear. The policy starts as soon as the "
            "robot is still."
        ]
    if any(each.quantity != UNSPECIFIED for each in robot.sensor_channels.values()):
        return ["Keep clear. The policy starts at once, from the present pose."]
    return []


def describe_preflight(robot: Robot, reference: ReferenceResponses) -> str:
    """Say what a preflight will do, and how to hold the robot for it."""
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
            "The robot can't stand by itself. Stand it on the floor, and hold its top lightly. It "
            "must still be able to tilt and move a little."
        )
    elif robot.start.held:
        sentences.append(
            "Hold the robot lightly in its rest pose, and put it back after each nudge."
        )
    elif robot.integrated_actuators:
        sentences.append(
            "Hold the robot in its rest pose, on a level floor or desk. Let go when the servos "
            "switch their torque on."
        )
    else:
        sentences.append("Put the robot in its rest pose, with room to move.")
    return " ".join(sentences)


def _describe_actuator(actuator: ChannelDescription, device: DeviceDescription) -> str:
    """Give an actuator's range, and say what it does if the host stops sending commands."""
    span = f"{actuator.low:g} to {actuator.high:g} {actuator.unit}".rstrip()
    name = actuator.name
    safe_state = _SAFE_STATES[actuator.safe]
    stop = (
        f"If this computer sends no command for {device.watchdog_us / 1000:g} ms, {name} "
        f"{safe_state}."
    )
    if actuator.if_silent:
        stop = (
            f"When the run stops, {name} {safe_state}. If this computer dies, {name} "
            f"{actuator.if_silent}."
        )
    return f"  {name} accepts {span}. {stop}"
