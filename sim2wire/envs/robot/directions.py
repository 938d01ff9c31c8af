"""Describe the positive direction of each actuator and sensor, in words for the operator.

The model's x is ahead, its y is to the left, and its z is up.
"""

import mujoco
import numpy as np
from numpy.typing import NDArray

from sim2wire.envs.robot.model import RobotModel
from sim2wire.spec.channels import ANGULAR_VELOCITY
from sim2wire.spec.robot import Robot

_SIDES = ("its front", "its back"), ("its left", "its right"), ("above", "below")


def actuator_directions(robot: Robot, robot_model: RobotModel) -> dict[str, str]:
    """Describe each actuator's positive direction. It is "" unless it drives a single joint."""
    model, data = robot_model.model, _at_rest(robot_model.model)
    directions = dict.fromkeys(robot.actuators, "")
    for name, actuator in zip(robot.actuators, robot_model.actuator_ids, strict=True):
        if model.actuator_trntype[actuator] == mujoco.mjtTrn.mjTRN_JOINT:
            joint = model.actuator_trnid[actuator, 0]
            axis = data.xaxis[joint] * model.actuator_gear[actuator, 0]
            directions[name] = _in_words(axis, turns=_is_hinge(model, joint))
    return directions


def sensor_directions(robot: Robot, robot_model: RobotModel) -> dict[str, str]:
    """Describe the movement that increases each channel's reading."""
    model, data = robot_model.model, _at_rest(robot_model.model)
    directions = {}
    for name, encoder in robot.joint_channels.items():
        joint = model.joint(encoder.joint).id
        directions[name] = _in_words(data.xaxis[joint], turns=_is_hinge(model, joint))
    for name, channel in robot.sensor_channels.items():
        if channel.site and channel.axis is not None:
            axis = data.site(channel.site).xmat.reshape(3, 3)[:, channel.axis]
            directions[name] = _in_words(axis, turns=channel.quantity == ANGULAR_VELOCITY)
    return directions


def _at_rest(model: mujoco.MjModel) -> mujoco.MjData:
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    return data


def _is_hinge(model: mujoco.MjModel, joint: int) -> bool:
    return bool(model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_HINGE)


def _in_words(axis: NDArray[np.float64], *, turns: bool) -> str:
    nearest = int(np.abs(axis).argmax())
    side = _SIDES[nearest][int(axis[nearest] < 0)]
    if turns:
        return f"anticlockwise, seen from {side}"
    return {"above": "upward", "below": "downward"}.get(side, f"toward {side}")
