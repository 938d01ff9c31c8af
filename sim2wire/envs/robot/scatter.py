"""Convert a task's `scatter` values for a free or ball joint into `qpos` and `qvel` columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import mujoco
import torch
from torch import Tensor

from sim2wire.envs.state import Scatter
from sim2wire.spec.errors import InputError

_FREE, _BALL = int(mujoco.mjtJoint.mjJNT_FREE), int(mujoco.mjtJoint.mjJNT_BALL)
_SIZES = {_FREE: (7, 6), _BALL: (4, 3)}
_EXPECTED = {
    _FREE: "a free joint, so scatter must give it a position of 3 values (x, y, z) or 7 (with a "
    "quaternion w, x, y, z), and a velocity of 6 (linear, then angular)",
    _BALL: "a ball joint, so scatter must give it a position of 4 values (a quaternion w, x, y, z) "
    "and a velocity of 3",
}
_XYZ, _QUATERNION = 3, 4


def joint_sizes(joint: Any) -> tuple[int, int]:
    """How many values one of a model's joints has in `qpos`, and how many in `qvel`."""
    return _SIZES.get(int(joint.type[0]), (1, 1))


def scattered_columns(
    joint: Any, position: object, velocity: object, num_envs: int
) -> tuple[Tensor, Tensor]:
    """Return a joint's `qpos` and `qvel` columns, each with a row for each environment.

    A free joint's position may leave out its quaternion.
    """
    kind, (position_size, velocity_size) = int(joint.type[0]), joint_sizes(joint)
    if isinstance(velocity, int | float) and velocity == 0:
        velocity = [0] * velocity_size
    qpos, qvel = _columns(position, num_envs), _columns(velocity, num_envs)
    allowed = (_XYZ, position_size) if kind == _FREE else (position_size,)
    if qpos.shape[1] not in allowed or qvel.shape[1] != velocity_size:
        raise InputError(f"'{joint.name}' is {_EXPECTED[kind]}, each as a list.")
    if qpos.shape[1] == position_size:
        place, quaternion = qpos.split([position_size - _QUATERNION, _QUATERNION], dim=1)
        length = quaternion.norm(dim=1, keepdim=True)
        if not (length > 0).all():
            raise InputError(
                f"scatter gave '{joint.name}' a quaternion of 0, which is not a rotation. For no "
                "rotation, use 1, 0, 0, 0."
            )
        qpos = torch.cat([place, quaternion / length], dim=1)
    return qpos, qvel


def from_version_1(joints: Mapping[str, Any], scatter: Scatter) -> Scatter:
    """Expand a single value for a free or ball joint into the full list.

    A training run in the first format may contain such a task.py. Its single value sets the joint's
    first coordinate, and the others keep their defaults.
    """
    migrated = dict(scatter)
    for name, (position, velocity) in scatter.items():
        is_one_value = not isinstance(position, Sequence) and torch.as_tensor(position).ndim < 2
        if name in joints and is_one_value and (speeds := joint_sizes(joints[name])[1]) > 1:
            positions: list[Any] = [position, *joints[name].qpos0[1:].tolist()]
            velocities: list[Any] = [velocity, *[0] * (speeds - 1)]
            migrated[name] = positions, velocities
    return migrated


def _columns(values: object, num_envs: int) -> Tensor:
    """Convert a list of numbers and tensors, or a 2-D tensor, to a row for each environment.

    Any other input gives a tensor with no columns, which the caller reports as an error.
    """
    if isinstance(values, list | tuple) and values:
        return torch.stack([torch.as_tensor(x).float().expand(num_envs) for x in values], dim=1)
    if isinstance(values, Tensor) and values.ndim == 2:
        return values.float().expand(num_envs, -1)
    return torch.zeros(num_envs, 0)
