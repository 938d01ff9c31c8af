"""The check that a robot's absolute joints are in the rest pose, before a preflight moves them."""

import math

from sim2wire.runtime.bringup.preflight.device_rig import DeviceRig
from sim2wire.runtime.bringup.preflight.findings import Finding, finding
from sim2wire.runtime.bringup.preflight.mistakes import WiringMistake
from sim2wire.spec.errors import Fault
from sim2wire.spec.robot import Robot

REST_POSE_WITHIN_RAD = 0.25
_REST_POSE_WITHIN_M = 0.025


def check_rest_pose(robot: Robot, rig: DeviceRig, holding: tuple[str, ...]) -> Finding | None:
    """Return a Finding if a joint with an absolute sensor is far from its rest pose.

    `holding` names the servos whose torque is on. If one of those is out of pose, this raises a
    Fault instead: a run left it there, so its angle says nothing about its zero.
    """
    joints = {x: each for x, each in robot.joint_channels.items() if _has_a_known_pose(robot, x)}
    values = rig.read_channels() if joints else {}
    displaced = {}
    for name, joint in joints.items():
        position = math.remainder(values[name], math.tau) if joint.continuous else values[name]
        if abs(position) > (_REST_POSE_WITHIN_M if joint.unit == "m" else REST_POSE_WITHIN_RAD):
            displaced[name] = position
    if not displaced:
        return None
    places = ", ".join(f"{x} at {y:+.2g} {joints[x].unit}" for x, y in displaced.items())
    if displaced.keys() & holding:
        raise Fault(
            "displaced",
            f"The robot is holding the pose that a run left it in: {places}.",
            "Support the robot, and switch the servos' power off and on, so that they go limp. "
            "Then put it in its rest pose for the preflight.",
        )
    names = tuple(displaced)
    problem = f"The robot isn't in its rest pose: {places}."
    if not displaced.keys() <= set(robot.integrated_actuators):
        fix = (
            "Put the robot in its rest pose. If it is in that pose already, set the sensor's zero "
            "in its device, so that it reads 0 there."
        )
        return Finding("offset", "sensor", names, 0.0, problem, fix, fixable=False)
    if len(names) == 1:
        return finding(robot, WiringMistake("offset", "servo", names, displaced[names[0]]))
    # One wrong zero is plausible. With several, the robot is far more likely out of pose.
    fix = (
        "Hold the robot in its rest pose until the servos switch their torque on. If it already "
        "was in its rest pose, run `sim2wire calibrate` again."
    )
    return Finding("offset", "servo", names, 0.0, problem, fix, fixable=False)


def _has_a_known_pose(robot: Robot, name: str) -> bool:
    """Whether a joint channel is absolute, and its position matters. A wheel's doesn't."""
    if name in robot.integrated_actuators:
        return robot.actuators[name].kind == "position"
    return robot.joint_channels[name].absolute and not robot.joint_channels[name].speed_only
