"""Give a model its rest pose, its base and its floor."""

from collections.abc import Mapping

import mujoco
import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from sim2wire.envs.robot.model import kind_of
from sim2wire.scaffold.names import unique_name
from sim2wire.spec.errors import InputError, suggest

HINGE, SLIDE, FREE = (getattr(mujoco.mjtJoint, f"mjJNT_{x}") for x in ("HINGE", "SLIDE", "FREE"))
_PLANE = mujoco.mjtGeom.mjGEOM_PLANE
_FAR_M = 100.0
_NEAR_MISS_FRACTION = 0.1  # Of its range.


def data_at(model: mujoco.MjModel, qpos: NDArray[np.float64] | None = None) -> mujoco.MjData:
    data = mujoco.MjData(model)
    data.qpos[:] = model.qpos0 if qpos is None else qpos
    mujoco.mj_fwdPosition(model, data)
    return data


def moving_joints(model: mujoco.MjModel) -> list[int]:
    """Hinges and slides, less those that merely follow another."""
    followers = model.eq_obj1id[model.eq_type == mujoco.mjtEq.mjEQ_JOINT]
    single = np.flatnonzero(np.isin(model.jnt_type, [int(HINGE), int(SLIDE)]))
    return [int(each) for each in single if each not in followers]


def root_of(model: mujoco.MjModel) -> int:
    """The body at the root of the tree with most joints."""
    return int(np.bincount(model.body_rootid[model.jnt_bodyid[moving_joints(model)]]).argmax())


def has_floating_base(model: mujoco.MjModel) -> bool:
    first = model.body_jntadr[root_of(model)]
    return bool(first >= 0 and model.jnt_type[first] == FREE)


def looks_mobile(model: mujoco.MjModel) -> bool:
    """A URDF seldom says. A base with several limbs or wheels probably is."""
    bodies = model.jnt_bodyid[moving_joints(model)]
    return int((model.body_weldid[model.body_parentid[bodies]] == 0).sum()) > 1


def set_base(spec: mujoco.MjSpec, *, floating: bool) -> None:
    model = spec.compile()
    root = spec.bodies[root_of(model)]
    if floating == has_floating_base(model):
        return
    if root.joints and floating:
        raise InputError(f"The body '{root.name}' is on a joint, so it can't float.")
    for key in list(spec.keys):
        spec.delete(key)
    if floating:
        root.add_freejoint(name=unique_name("base", [joint.name for joint in spec.joints]))
    else:
        spec.delete(root.joints[0])


def choose_rest_pose(model: mujoco.MjModel, given: Mapping[str, float]) -> NDArray[np.float64]:
    """As drawn, unless a joint can't be there. A floating robot stands as in its first keyframe."""
    qpos: NDArray[np.float64] = model.qpos0.copy()
    home = model.key_qpos[0] if model.nkey else None
    if home is not None and has_floating_base(model):
        qpos[:] = home
    joints = {model.joint(each).name: model.joint(each) for each in moving_joints(model)}
    for name in given.keys() - joints.keys():
        raise InputError(f"--rest: the model has no joint '{name}'; {suggest(name, joints)}")
    for name, joint in joints.items():
        address, (low, high) = joint.qposadr[0], joint.range if joint.limited else (-np.inf, np.inf)
        if name in given and not low <= given[name] <= high:
            raise InputError(
                f"--rest: {name} moves from {low:g} to {high:g}, not to {given[name]:g}."
            )
        options = given.get(name), qpos[address], None if home is None else home[address]
        usable = (each for each in options if each is not None and low <= each <= high)
        nearest = np.clip(qpos[address], low, high)
        just_missed = abs(nearest - qpos[address]) < _NEAR_MISS_FRACTION * (high - low)
        qpos[address] = next(usable, nearest if just_missed else sum(joint.range) / 2)
    for equality in map(model.equality, np.flatnonzero(model.eq_type == mujoco.mjtEq.mjEQ_JOINT)):
        if equality.obj2id[0] >= 0:
            follower, leader = model.jnt_qposadr[[equality.obj1id[0], equality.obj2id[0]]]
            moved = np.polyval(equality.data[4::-1], qpos[leader] - model.qpos0[leader])
            qpos[follower] = model.qpos0[follower] + moved
    return qpos


def rezero_at(spec: mujoco.MjSpec, qpos: NDArray[np.float64]) -> dict[str, float]:
    """Make `qpos` the pose in which every joint reads 0. Return the angles that were not 0."""
    model = spec.compile()
    drawn, wanted = data_at(model), data_at(model, qpos)
    if not np.array_equal(qpos, model.qpos0):
        for body in spec.bodies[1:]:
            (at, turn), (to, new_turn) = (_in_parent(model, x, body.id) for x in (drawn, wanted))
            own = Rotation.from_quat(body.quat, scalar_first=True)  # It may lie in a <frame>.
            body.pos += (own * turn.inv()).apply(to - at)
            body.quat = (own * turn.inv() * new_turn).as_quat(scalar_first=True)
        for joint in spec.joints:
            body, index = model.jnt_bodyid[joint.id], joint.id
            rotation = wanted.xmat[body].reshape(3, 3)
            if joint.type in (HINGE, SLIDE):
                joint.axis = wanted.xaxis[index] @ rotation
            if joint.type == HINGE:
                joint.pos = (wanted.xanchor[index] - wanted.xpos[body]) @ rotation
    single = [joint for joint in spec.joints if joint.type in (HINGE, SLIDE)]
    angles = {joint.name: float(qpos[model.jnt_qposadr[joint.id]]) for joint in single}
    for joint in single:
        joint.range = joint.range - angles[joint.name] * model.jnt_limited[joint.id]
        joint.ref, joint.springref = 0, joint.springref - angles[joint.name] * joint.stiffness.any()
    for actuator in spec.actuators:
        if kind_of(model, actuator.id) == "position" and any(actuator.ctrlrange):
            actuator.ctrlrange -= angles.get(actuator.target, 0) * actuator.gear[0]
            actuator.inheritrange = 0
    for equality in spec.equalities:
        if equality.type == mujoco.mjtEq.mjEQ_JOINT and equality.name2:
            equality.data[0] = 0  # The follower is drawn where it follows to.
    for key in list(spec.keys):
        spec.delete(key)
    # A fixed tendon's length is a sum of angles, and has shifted with them.
    shifts = wanted.ten_length - data_at(spec.compile()).ten_length
    for tendon, shift, limited in zip(spec.tendons, shifts, model.tendon_limited, strict=True):
        tendon.range = tendon.range - shift * limited
        tendon.springlength = model.tendon_lengthspring[tendon.id] - shift
    return {name: angle for name, angle in angles.items() if angle}


def _in_parent(
    model: mujoco.MjModel, data: mujoco.MjData, body: int
) -> tuple[NDArray[np.float64], Rotation]:
    parent = model.body_parentid[body]
    outer, inner = (Rotation.from_quat(data.xquat[x], scalar_first=True) for x in (parent, body))
    return outer.inv().apply(data.xpos[body] - data.xpos[parent]), outer.inv() * inner


def add_floor(spec: mujoco.MjSpec) -> None:
    """Stand a floating robot on it. A fixed one gets a desk, unless it hangs below its base."""
    had_one = any(geom.type == _PLANE for geom in spec.geoms)
    if not had_one:
        spec.worldbody.add_geom(type=_PLANE, size=[0, 0, 0.05], rgba=[0.85, 0.85, 0.82, 1])
    model = spec.compile()
    data, root = data_at(model), root_of(model)
    floor = next(geom for geom in spec.geoms if geom.type == _PLANE)
    bodies = model.geom_bodyid
    moving = (model.body_rootid[bodies] == root) & (model.body_weldid[bodies] > 0)
    solid = np.flatnonzero(moving & ((model.geom_contype | model.geom_conaffinity) > 0))
    gaps = [mujoco.mj_geomDistance(model, data, floor.id, x, _FAR_M, None) for x in solid]
    if has_floating_base(model):
        if not gaps:
            raise InputError("No part of this model collides, so it would fall through the floor.")
        spec.bodies[root].pos[2] -= min(gaps)
    elif not had_one and min(gaps, default=0) <= 0:
        spec.delete(floor)


def exclude_overlaps(spec: mujoco.MjSpec) -> None:
    """Neighbouring links often overlap as drawn, and would jam their joint."""
    model = spec.compile()
    pairs = {tuple(sorted(model.geom_bodyid[each.geom])) for each in data_at(model).contact}
    for first, second in sorted(pairs):
        if first and model.body_rootid[first] == model.body_rootid[second]:
            spec.add_exclude(bodyname1=model.body(first).name, bodyname2=model.body(second).name)
