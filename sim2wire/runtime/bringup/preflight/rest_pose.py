"""The check that a robot's bus servos are in the rest pose, before a preflight moves them."""

from sim2wire.runtime.bringup.preflight.device_rig import DeviceRig
from sim2wire.runtime.bringup.preflight.findings import Finding, finding
from sim2wire.runtime.bringup.preflight.mistakes import WiringMistake
from sim2wire.spec.errors import Fault
from sim2wire.spec.robot import Robot

REST_POSE_WITHIN_RAD = 0.25


def check_rest_pose(robot: Robot, rig: DeviceRig, holding: tuple[str, ...]) -> Finding | None:
    """Return a Finding if any position servo is far from its rest pose, or else None.

    `holding` names the servos whose torque is on. If one of those is out of pose, this raises a
    Fault instead: a run left it there, so its angle says nothing about its zero.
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
            "Support the robot, and switch the servos' power off and on, so that they go limp. "
            "Then put it in its rest pose for the preflight.",
        )
    names = tuple(displaced)
    if len(names) == 1:
        return finding(robot, WiringMistake("offset", "servo", names, displaced[names[0]]))
    # One wrong zero is plausible. With several, the robot is far more likely out of pose.
    problem = f"The robot isn't in its rest pose: {places}."
    fix = (
        "Hold the robot in its rest pose until the servos switch their torque on. If it already "
        "was in its rest pose, run `sim2wire calibrate` again."
    )
    return Finding("offset", "servo", names, 0.0, problem, fix, fixable=False)
