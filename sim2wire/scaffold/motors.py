"""Decide how each joint is driven, and add the actuators that the model lacks."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import mujoco
import numpy as np

from sim2wire.envs.robot.model import actuator_kind
from sim2wire.hardware.servo_bus.servo_model import ServoModel
from sim2wire.scaffold.names import RESERVED, sanitise_name, unique_name
from sim2wire.scaffold.rest_pose import HINGE, data_at, has_floating_base, moving_joints, root_of
from sim2wire.spec.channels import GRAVITY
from sim2wire.spec.errors import InputError

DRIVES = ("position", "velocity", "torque", "voltage")
SUPPLY_V = 12
# Each dict has a value for hinges ("rad") and one for slides ("m").
_FULL_EFFORT_AT = {"rad": 0.17, "m": 0.01}  # The position error at which a servo saturates.
_DEFAULT_SPEED = {"rad": 6.0, "m": 0.3}  # Per second.
_WHEEL_SPEED_RAD_S = 25.0
_MOTOR_TIME_CONSTANT_S = 0.04  # For a geared motor with no load.
_HARD_STOP_MARGIN = {"rad": 0.05, "m": 0.002}
_MAX_LEG_RAD = 0.8  # The largest position command for a floating robot's joint.
_MAX_SERVO_RAD = 2.85  # The largest position command for a bus servo.
_FORCE_UNIT = {"rad": "Nm", "m": "N"}


class Motor(NamedTuple):
    """One driven joint, with what robot.toml needs to describe its encoder and its actuator."""

    name: str
    """The name of its channels in robot.toml."""
    joint: str
    """The joint's name in the model."""
    joint_unit: str
    travel: tuple[float, float] | None
    """The joint's limits, in `joint_unit`. None if it has none."""
    kind: str
    unit: str
    range: tuple[float, float]
    """The limits of the command, in `unit`."""
    top_speed: float
    """In `joint_unit` per second."""


def fit_motors(
    spec: mujoco.MjSpec, drive: str | None, servo: ServoModel | None, speeds: Mapping[str, float]
) -> tuple[list[Motor], list[str]]:
    """Give `spec` one actuator per driven joint. Return the motors in joint order, and advice.

    The driven joints are those that have an actuator in the model, or all of the robot's joints if
    none has. The model's own actuator is kept, unless sim2wire can't use it, or `drive` or `servo`
    asks for another kind.
    """
    model = spec.compile()
    advice = []
    own: dict[int, mujoco.MjsActuator] = {}
    for actuator in list(spec.actuators):
        joint = int(model.actuator_trnid[actuator.id, 0])
        on_a_joint = actuator.trntype == mujoco.mjtTrn.mjTRN_JOINT and joint in moving_joints(model)
        if on_a_joint and joint not in own:
            own[joint] = actuator
        else:
            advice.append(
                f"The actuator on {actuator.target!r} is left out. Only one actuator is kept for "
                "each hinge or slide joint, and none for anything else."
            )
    joints = [
        x for x in moving_joints(model) if model.body_rootid[model.jnt_bodyid[x]] == root_of(model)
    ]
    driven = sorted(own) or joints
    if passive := [repr(model.joint(x).name) for x in joints if x not in driven]:
        advice.append(
            f"These joints have no motor and no sensor in robot.toml: {', '.join(passive)}. If "
            "your robot measures one of them, add its sensor."
        )
    kept = {
        joint: each
        for joint, each in own.items()
        if _is_usable(model, each.id) and _is_as_asked(actuator_kind(model, each.id), drive, servo)
    }
    kinds = {joint: actuator_kind(model, each.id) for joint, each in kept.items()}
    efforts = {joint: _stall_effort(model, joint, own.get(joint)) for joint in driven}
    for sensor in [x for x in spec.sensors if x.objtype == mujoco.mjtObj.mjOBJ_ACTUATOR]:
        spec.delete(sensor)  # It refers to an actuator by a name that is about to change.
    for actuator in [x for x in spec.actuators if x not in kept.values()]:
        spec.delete(actuator)
    for actuator in kept.values():
        actuator.name = ""

    motors: list[Motor] = []
    for index in driven:
        joint = spec.joints[index]
        unit = "rad" if model.jnt_type[index] == HINGE else "m"
        name = unique_name(
            sanitise_name(joint.name, "joint"), [*RESERVED, *(each.name for each in motors)]
        )
        travel = tuple(model.jnt_range[index].tolist()) if model.jnt_limited[index] else None
        usual = _DEFAULT_SPEED[unit] if travel or unit == "m" else _WHEEL_SPEED_RAD_S
        speed = servo.top_speed if servo else min(speeds.get(joint.name) or usual, 5 * usual)
        if servo and unit == "m":
            raise InputError(
                f"The joint {joint.name!r} is a slide, but a bus servo can only rotate. Leave out "
                "--servos."
            )
        motor = Motor(name, joint.name, unit, travel, kinds.get(index, ""), "", (0, 0), speed)
        effort = servo.stall_nm if servo else efforts[index]
        if index in kept:
            motor = _keep_actuator(motor, kept[index], effort, on_a_bus=bool(servo))
        else:
            chosen = drive or ("position" if travel or servo else "velocity")
            motor = _add_actuator(spec, joint, motor, chosen, effort)
        if motor.kind == "position":
            motor = motor._replace(
                range=_position_range(motor, legs=has_floating_base(model), on_a_bus=bool(servo))
            )
        motors.append(motor)
    if len(kept) < len(driven) and not servo:
        advice.append(
            "The motors in model.xml are guesses from the joints' limits and loads. Replace "
            "their parameters with those of your motors."
        )
    return motors, advice


def _is_usable(model: mujoco.MjModel, actuator: int) -> bool:
    """Whether an actuator can be kept: it takes one command, which directly sets its target."""
    geared = actuator_kind(model, actuator) != "effort" and model.actuator_gear[actuator, 0] != 1
    integrates = model.actuator_dyntype[actuator] == mujoco.mjtDyn.mjDYN_INTEGRATOR
    return bool(model.actuator_ctrlnum[actuator] == 1 and not geared and not integrates)


def _is_as_asked(kind: str, drive: str | None, servo: ServoModel | None) -> bool:
    wanted = "position" if servo else {"torque": "effort"}.get(drive or "", drive)
    return wanted in (None, kind)


def _stall_effort(model: mujoco.MjModel, joint: int, own: mujoco.MjsActuator | None) -> float:
    """Return the most torque (Nm) or force (N) that a joint's motor can give.

    This is the model's own limit, if it has one. Otherwise it is three times what the joint needs
    to hold its load against gravity.
    """
    if own is not None and any(own.forcerange):
        return float(np.abs(own.forcerange).max() * abs(own.gear[0]))
    if own is not None and any(own.ctrlrange) and actuator_kind(model, own.id) == "effort":
        return float(np.abs(own.ctrlrange).max() * abs(own.gear[0] * own.gainprm[0]))
    if model.jnt_actfrclimited[joint]:
        return float(np.abs(model.jnt_actfrcrange[joint]).max())
    body = model.jnt_bodyid[joint]
    data = data_at(model)
    mass = model.body_subtreemass[body]
    if has_floating_base(model):
        mass = max(mass, model.body_subtreemass[root_of(model)] / 4)
    lever_m = max(np.linalg.norm(data.subtree_com[body] - data.xanchor[joint]), 0.03)
    return float(f"{3 * GRAVITY * mass * (lever_m if model.jnt_type[joint] == HINGE else 1):.2g}")


def _keep_actuator(
    motor: Motor, actuator: mujoco.MjsActuator, effort: float, *, on_a_bus: bool
) -> Motor:
    """Adapt one of the model's own actuators, and return `motor` with its unit and range."""
    actuator.name = motor.name
    if on_a_bus and not any(actuator.forcerange):
        actuator.forcerange = [-effort, effort]
        actuator.forcelimited = True
    strength = abs(actuator.gear[0] * actuator.gainprm[0])
    unit, limit = {
        "position": (motor.joint_unit, math.inf),
        "velocity": (f"{motor.joint_unit}/s", motor.top_speed),
        "effort": (_FORCE_UNIT[motor.joint_unit] if strength == 1 else "", effort / strength),
    }[motor.kind]
    low, high = actuator.ctrlrange.tolist() if any(actuator.ctrlrange) else (-limit, limit)
    return motor._replace(unit=unit, range=(low, high))


def _add_actuator(
    spec: mujoco.MjSpec, joint: mujoco.MjsJoint, motor: Motor, drive: str, effort: float
) -> Motor:
    """Add an actuator of the kind `drive`, and return `motor` with its kind, unit and range."""
    actuator = spec.add_actuator(
        name=motor.name, target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT
    )
    # The Euler integrator can be unstable with a stiff motor.
    if spec.option.integrator == mujoco.mjtIntegrator.mjINT_EULER:
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    # Reset the actuator, because the model's defaults may be meant for another kind.
    actuator.set_to_motor()
    actuator.gear[0] = 1
    actuator.ctrlrange = [0, 0]
    actuator.ctrllimited = False
    actuator.forcerange = [-effort, effort]
    actuator.forcelimited = True
    actuator.inheritrange = 0
    back_emf = effort / motor.top_speed
    unit = motor.joint_unit
    joint.armature = max(joint.armature, _MOTOR_TIME_CONSTANT_S * back_emf)
    match drive:
        case "position":
            actuator.set_to_position(kp=effort / _FULL_EFFORT_AT[unit])
            joint.damping[0] = max(joint.damping[0], back_emf)
            return motor._replace(kind="position", unit=unit, range=(-math.inf, math.inf))
        case "velocity":
            actuator.set_to_velocity(kv=3 * back_emf)
            return motor._replace(kind=drive, unit=f"{unit}/s", range=_symmetric(motor.top_speed))
        case "voltage":
            actuator.gainprm[0] = effort / SUPPLY_V
            actuator.biasprm[2] = -back_emf
            actuator.biastype = mujoco.mjtBias.mjBIAS_AFFINE
            return motor._replace(kind="effort", unit="V", range=_symmetric(SUPPLY_V))
    return motor._replace(kind="effort", unit=_FORCE_UNIT[unit], range=_symmetric(effort))


def _symmetric(limit: float) -> tuple[float, float]:
    return -limit, limit


def _position_range(motor: Motor, *, legs: bool, on_a_bus: bool) -> tuple[float, float]:
    """Return the range of position commands. It avoids hard stops, where a servo would stall."""
    margin = _HARD_STOP_MARGIN[motor.joint_unit]
    low, high = motor.travel or _symmetric(math.pi)
    limit = _MAX_LEG_RAD if legs else _MAX_SERVO_RAD if on_a_bus else math.inf
    low = max(low + margin, motor.range[0], -limit)
    high = min(high - margin, motor.range[1], limit)
    return min(low, 0), max(high, 0)
