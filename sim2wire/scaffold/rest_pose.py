"""Give a model its rest pose, its base and its floor."""

from collections.abc import Mapping

import mujoco
import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from sim2wire.envs.robot.model import actuator_kind
from sim2wire.scaffold.names import unique_name
from sim2wire.spec.errors import InputError, suggest

HINGE, SLIDE, FREE = (getattr(mujoco.mjtJoint, f"mjJNT_{x}") for x in ("HINGE", "SLIDE", "FREE"))
_PLANE = mujoco.mjtGeom.mjGEOM_PLANE
_FAR_M = 100.0  # The largest distance to the floor that is measured.
# A joint that is outside its limits rests at the nearer limit if it is within this fraction of its
# range from it. Otherwise it rests in the middle of its range.
_NEAR_MISS_FRACTION = 0.1


def data_at(model: mujoco.MjModel, qpos: NDArray[np.float64] | None = None) -> mujoco.MjData:
    """Return MuJoCo data with positions computed for `qpos`, or for the model's default pose."""
    data = mujoco.MjData(model)
    data.qpos[:] = model.qpos0 if qpos is None else qpos
    mujoco.mj_fwdPosition(model, data)
    return data


def moving_joints(model: mujoco.MjModel) -> list[int]:
    """Return the ids of the hinge and slide joints, except those that follow another joint."""
    followers = model.eq_obj1id[model.eq_type == mujoco.mjtEq.mjEQ_JOINT]
    single = np.flatnonzero(np.isin(model.jnt_type, [int(HINGE), int(SLIDE)]))
    return [int(each) for each in single if each not in followers]


def root_of(model: mujoco.MjModel) -> int:
    """Return the id of the robot's base: the root body of the tree with the most joints."""
    return int(np.bincount(model.body_rootid[model.jnt_bodyid[moving_joints(model)]]).argmax())


def has_floating_base(model: mujoco.MjModel) -> bool:
    """Whether the robot's base is on a free joint."""
    first = model.body_jntadr[root_of(model)]
    return bool(first >= 0 and model.jnt_type[first] == FREE)


def looks_mobile(model: mujoco.MjModel) -> bool:
    """Guess whether a robot is mobile: it is if its base has several limbs or wheels.

    A URDF seldom says whether its base is fixed.
    """
    bodies = model.jnt_bodyid[moving_joints(model)]
    return int((model.body_weldid[model.body_parentid[bodies]] == 0).sum()) > 1


def set_base(spec: mujoco.MjSpec, *, floating: bool) -> None:
    """Make the robot's base floating or fixed, by adding or removing its free joint."""
    model = spec.compile()
    root = spec.bodies[root_of(model)]
    if floating == has_floating_base(model):
        return
    if root.joints and floating:
        raise InputError(
            f"The body '{root.name}' is attached by a joint, so it can't be a floating base."
        )
    for key in list(spec.keys):
        spec.delete(key)
    if floating:
        root.add_freejoint(name=unique_name("base", [joint.name for joint in spec.joints]))
    else:
        spec.delete(root.joints[0])


def choose_rest_pose(model: mujoco.MjModel, given: Mapping[str, float]) -> NDArray[np.float64]:
    """Return the `qpos` of the rest pose.

    Each joint takes the first of these positions that is within its limits: the one in `given`, the
    model's default, or the one in the first keyframe. For a floating robot, the first keyframe
    comes before the default.
    """
    qpos: NDArray[np.float64] = model.qpos0.copy()
    home = model.key_qpos[0] if model.nkey else None
    if home is not None and has_floating_base(model):
        qpos[:] = home
    joints = {model.joint(each).name: model.joint(each) for each in moving_joints(model)}
    for name in given.keys() - joints.keys():
        raise InputError(f"--rest: the model has no joint '{name}'; {suggest(name, joints)}")
    for name, joint in joints.items():
        address = joint.qposadr[0]
        low, high = joint.range if joint.limited else (-np.inf, np.inf)
        if name in given and not low <= given[name] <= high:
            raise InputError(
                f"--rest: {name} moves from {low:g} to {high:g}, so it can't rest at "
                f"{given[name]:g}."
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
    """Edit `spec` so that every joint reads 0 in the pose `qpos`.

    Returns the joints whose zero has moved, each with its position in `qpos`.
    """
    model = spec.compile()
    drawn, wanted = data_at(model), data_at(model, qpos)
    if not np.array_equal(qpos, model.qpos0):
        for body in spec.bodies[1:]:
            (at, turn), (to, new_turn) = (_in_parent(model, x, body.id) for x in (drawn, wanted))
            own = Rotation.from_quat(body.quat, scalar_first=True)  # It may be inside a <frame>.
            body.pos += (own * turn.inv()).apply(to - at)
            body.quat = (own * turn.inv() * new_turn).as_quat(scalar_first=True)
        for joint in spec.joints:
            index = joint.id
            body = model.jnt_bodyid[index]
            rotation = wanted.xmat[body].reshape(3, 3)
            if joint.type in (HINGE, SLIDE):
                joint.axis = wanted.xaxis[index] @ rotation
            if joint.type == HINGE:
                joint.pos = (wanted.xanchor[index] - wanted.xpos[body]) @ rotation
    single = [joint for joint in spec.joints if joint.type in (HINGE, SLIDE)]
    angles = {joint.name: float(qpos[model.jnt_qposadr[joint.id]]) for joint in single}
    for joint in single:
        if model.jnt_limited[joint.id]:
            joint.range = joint.range - angles[joint.name]
        if joint.stiffness.any():
            joint.springref -= angles[joint.name]
        joint.ref = 0
    for actuator in spec.actuators:
        if actuator_kind(model, actuator.id) == "position" and any(actuator.ctrlrange):
            actuator.ctrlrange -= angles.get(actuator.target, 0) * actuator.gear[0]
            actuator.inheritrange = 0
    for equality in spec.equalities:
        if equality.type == mujoco.mjtEq.mjEQ_JOINT and equality.name2:
            equality.data[0] = 0  # The offset is now part of the follower's zero.
    for key in list(spec.keys):
        spec.delete(key)
    # A fixed tendon's length is a sum of angles, and has shifted with them.
    shifts = wanted.ten_length - data_at(spec.compile()).ten_length
    for tendon, shift, limited in zip(spec.tendons, shifts, model.tendon_limited, strict=True):
        if limited:
            tendon.range = tendon.range - shift
        tendon.springlength = model.tendon_lengthspring[tendon.id] - shift
    return {name: angle for name, angle in angles.items() if angle}


def _in_parent(
    model: mujoco.MjModel, data: mujoco.MjData, body: int
) -> tuple[NDArray[np.float64], Rotation]:
    """Return a body's position and rotation in its parent's frame."""
    parent = model.body_parentid[body]
    outer, inner = (Rotation.from_quat(data.xquat[x], scalar_first=True) for x in (parent, body))
    return outer.inv().apply(data.xpos[body] - data.xpos[parent]), outer.inv() * inner


def add_floor(spec: mujoco.MjSpec) -> None:
    """Add a floor if the model has none, and stand a floating robot on it.

    A fixed robot gets no new floor if its moving parts would touch it, as when it hangs below its
    base.
    """
    had_one = any(geom.type == _PLANE for geom in spec.geoms)
    if not had_one:
        spec.worldbody.add_geom(type=_PLANE, size=[0, 0, 0.05], rgba=[0.85, 0.85, 0.82, 1])
    model = spec.compile()
    data = data_at(model)
    root = root_of(model)
    floor = next(geom for geom in spec.geoms if geom.type == _PLANE)
    bodies = model.geom_bodyid
    moving = (model.body_rootid[bodies] == root) & (model.body_weldid[bodies] > 0)
    solid = np.flatnonzero(moving & ((model.geom_contype | model.geom_conaffinity) > 0))
    gaps = [mujoco.mj_geomDistance(model, data, floor.id, x, _FAR_M, None) for x in solid]
    if has_floating_base(model):
        if not gaps:
            raise InputError(
                "This model has no collision shapes, so it would fall through the floor. Add "
                "some, or use --base fixed."
            )
        spec.bodies[root].pos[2] -= min(gaps)
    elif not had_one and min(gaps, default=0) <= 0:
        spec.delete(floor)


def exclude_overlaps(spec: mujoco.MjSpec) -> None:
    """Turn off collisions between links that overlap at rest, which would jam their joints."""
    model = spec.compile()
    pairs = {tuple(sorted(model.geom_bodyid[each.geom])) for each in data_at(model).contact}
    for first, second in sorted(pairs):
        if first and model.body_rootid[first] == model.body_rootid[second]:
            spec.add_exclude(bodyname1=model.body(first).name, bodyname2=model.body(second).name)
