"""The check that a robot's bus servos are in the rest pose, before a preflight moves them."""

from sim2wire.runtime.bringup.preflight.device_rig import DeviceRig
from sim2wire.runtime.bringup.preflight.findings import Finding, finding
from sim2wire.runtime.bringup.preflight.mistakes import WiringMistake
from sim2wire.spec.errors import Fault
from sim2wire.spec.robot import Robot

REST_POSE_WITHIN_RAD = 0.25


def check_rest_pose(robot: Robot, rig: DeviceRig, holding: tuple[str, ...]) -> Finding | None:
    """`holding` names the servos that have torque. Raises a Fault if one of those is out of pose.

    Such a servo is where a run left it, so its angle says nothing about its zero.
    """
    positioned = [
        name for name in robot.integrated_actuators if robot.actuators[name].kind == "position"
    ]
    angles = rig.read_channels() if positioned else {}
    displaced = {x: angles[x] for x in positioned if abs(angles[x]) > REST_POSE_WITHIN_RAD}
    if not displaced:
        return None
    places = ", ".join(f"{name} at {angle:+.2g} rad" for name, angle in displaced.items())
    if displaced.keys() & holding:
        raise Fault(
            "displaced",
            f"The robot is holding the pose that a run left it in: {places}.",
            "Support it, and switch the servos' power off and on, so that they go limp. Then put "
            "it in its rest pose for the preflight.",
        )
    names = tuple(displaced)
    if len(names) == 1:
        return finding(robot, WiringMistake("offset", "servo", names, displaced[names[0]]))
    # One wrong zero happens. Several at once are far more likely a robot that is lying so.
    problem = f"The robot isn't in its rest pose: {places}."
    fix = "Hold it there until it stiffens. If it was there, calibrate it again."
    return Finding("offset", "servo", names, 0.0, problem, fix, fixable=False)
