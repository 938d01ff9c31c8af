"""Decide how each joint is driven, and give the model the actuators that it lacks."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import mujoco
import numpy as np

from sim2wire.envs.robot.model import kind_of
from sim2wire.hardware.servo_bus.config import ServoModel
from sim2wire.scaffold.names import RESERVED, plain_name, unique_name
from sim2wire.scaffold.rest_pose import HINGE, data_at, has_floating_base, moving_joints, root_of
from sim2wire.spec.channels import GRAVITY
from sim2wire.spec.errors import InputError

DRIVES = ("position", "velocity", "torque", "voltage")
SUPPLY_V = 12
_FULL_EFFORT_AT = {"rad": 0.17, "m": 0.01}  # How far from its goal a servo gives all that it has.
_DEFAULT_SPEED = {"rad": 6.0, "m": 0.3}
_WHEEL_SPEED_RAD_S = 25.0
_MOTOR_TIME_CONSTANT_S = 0.04  # How long a geared motor takes to reach its speed, with no load.
_HARD_STOP_MARGIN = {"rad": 0.05, "m": 0.002}
_MAX_LEG_RAD = 0.8
_MAX_SERVO_RAD = 2.85
_FORCE_UNIT = {"rad": "Nm", "m": "N"}


class Motor(NamedTuple):
    name: str
    joint: str
    joint_unit: str
    travel: tuple[float, float] | None
    kind: str
    unit: str
    range: tuple[float, float]
    top_speed: float


def fit_motors(
    spec: mujoco.MjSpec, drive: str | None, servo: ServoModel | None, speeds: Mapping[str, float]
) -> tuple[list[Motor], list[str]]:
    """One for each joint that the model drives or, if it drives none, for each joint. And advice.

    They are in the order of the joints. The model's own are kept, unless `drive` or `servo` asks
    for another kind.
    """
    model, advice = spec.compile(), []
    own: dict[int, mujoco.MjsActuator] = {}
    for actuator in list(spec.actuators):
        joint = int(model.actuator_trnid[actuator.id, 0])
        on_a_joint = actuator.trntype == mujoco.mjtTrn.mjTRN_JOINT and joint in moving_joints(model)
        if on_a_joint and joint not in own:
            own[joint] = actuator
        else:
            advice.append(
                f"The actuator on {actuator.target!r} is not the one motor of a hinge or a slide, "
                "so it is left out."
            )
    joints = [
        x for x in moving_joints(model) if model.body_rootid[model.jnt_bodyid[x]] == root_of(model)
    ]
    driven = sorted(own) or joints
    if passive := [repr(model.joint(x).name) for x in joints if x not in driven]:
        advice.append(
            f"Nothing drives or reads {', '.join(passive)}; add any sensor that yours has."
        )
    kept = {
        joint: each
        for joint, each in own.items()
        if _is_usable(model, each.id) and _is_as_asked(kind_of(model, each.id), drive, servo)
    }
    kinds = {joint: kind_of(model, each.id) for joint, each in kept.items()}
    efforts = {joint: _stall_effort(model, joint, own.get(joint)) for joint in driven}
    for sensor in [x for x in spec.sensors if x.objtype == mujoco.mjtObj.mjOBJ_ACTUATOR]:
        spec.delete(sensor)  # They go by names that are about to change.
    for actuator in [x for x in spec.actuators if x not in kept.values()]:
        spec.delete(actuator)
    for actuator in kept.values():
        actuator.name = ""

    motors: list[Motor] = []
    for index in driven:
        joint, unit = spec.joints[index], "rad" if model.jnt_type[index] == HINGE else "m"
        name = unique_name(
            plain_name(joint.name, "joint"), [*RESERVED, *(each.name for each in motors)]
        )
        travel = tuple(model.jnt_range[index].tolist()) if model.jnt_limited[index] else None
        usual = _DEFAULT_SPEED[unit] if travel or unit == "m" else _WHEEL_SPEED_RAD_S
        speed = servo.top_speed if servo else min(speeds.get(joint.name) or usual, 5 * usual)
        if servo and unit == "m":
            raise InputError(
                f"The joint {joint.name!r} slides, which a bus servo can't; omit --servos."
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
            "The motors in model.xml are guesses from the joints' limits and loads; put in the "
            "figures of yours."
        )
    return motors, advice


def _is_usable(model: mujoco.MjModel, actuator: int) -> bool:
    geared = kind_of(model, actuator) != "effort" and model.actuator_gear[actuator, 0] != 1
    integrates = model.actuator_dyntype[actuator] == mujoco.mjtDyn.mjDYN_INTEGRATOR
    return bool(model.actuator_ctrlnum[actuator] == 1 and not geared and not integrates)


def _is_as_asked(kind: str, drive: str | None, servo: ServoModel | None) -> bool:
    wanted = "position" if servo else {"torque": "effort"}.get(drive or "", drive)
    return wanted in (None, kind)


def _stall_effort(model: mujoco.MjModel, joint: int, own: mujoco.MjsActuator | None) -> float:
    """As the model limits it, or else thrice what holding up all that it moves would take."""
    if own is not None and any(own.forcerange):
        return float(np.abs(own.forcerange).max() * abs(own.gear[0]))
    if own is not None and any(own.ctrlrange) and kind_of(model, own.id) == "effort":
        return float(np.abs(own.ctrlrange).max() * abs(own.gear[0] * own.gainprm[0]))
    if model.jnt_actfrclimited[joint]:
        return float(np.abs(model.jnt_actfrcrange[joint]).max())
    body, data = model.jnt_bodyid[joint], data_at(model)
    mass = model.body_subtreemass[body]
    if has_floating_base(model):
        mass = max(mass, model.body_subtreemass[root_of(model)] / 4)
    lever_m = max(np.linalg.norm(data.subtree_com[body] - data.xanchor[joint]), 0.03)
    return float(f"{3 * GRAVITY * mass * (lever_m if model.jnt_type[joint] == HINGE else 1):.2g}")


def _keep_actuator(
    motor: Motor, actuator: mujoco.MjsActuator, effort: float, *, on_a_bus: bool
) -> Motor:
    actuator.name = motor.name
    if on_a_bus and not any(actuator.forcerange):
        actuator.forcerange, actuator.forcelimited = [-effort, effort], True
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
    actuator = spec.add_actuator(
        name=motor.name, target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT
    )
    if spec.option.integrator == mujoco.mjtIntegrator.mjINT_EULER:  # A stiff motor upsets it.
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    # The model's defaults may have been meant for another kind.
    actuator.set_to_motor()
    actuator.gear[0], actuator.ctrlrange, actuator.ctrllimited = 1, [0, 0], False
    actuator.forcerange, actuator.forcelimited, actuator.inheritrange = [-effort, effort], True, 0
    back_emf, unit = effort / motor.top_speed, motor.joint_unit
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
            actuator.gainprm[0], actuator.biasprm[2] = effort / SUPPLY_V, -back_emf
            actuator.biastype = mujoco.mjtBias.mjBIAS_AFFINE
            return motor._replace(kind="effort", unit="V", range=_symmetric(SUPPLY_V))
    return motor._replace(kind="effort", unit=_FORCE_UNIT[unit], range=_symmetric(effort))


def _symmetric(limit: float) -> tuple[float, float]:
    return -limit, limit


def _position_range(motor: Motor, *, legs: bool, on_a_bus: bool) -> tuple[float, float]:
    """A little short of each hard stop, against which a servo would stall."""
    inset, (low, high) = _HARD_STOP_MARGIN[motor.joint_unit], motor.travel or _symmetric(math.pi)
    limit = _MAX_LEG_RAD if legs else _MAX_SERVO_RAD if on_a_bus else math.inf
    low, high = max(low + inset, motor.range[0], -limit), min(high - inset, motor.range[1], limit)
    return min(low, 0), max(high, 0)
