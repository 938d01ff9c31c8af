"""What a robot's task file works with: the true state of every copy, as batched tensors."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

from torch import Tensor

from sim2wire.spec.errors import InputError, suggest

Uniform = Callable[[float, float], Tensor]
"""`uniform(low, high)` draws a number for each copy that is starting an episode."""
JointValues = Tensor | float | Sequence[Tensor | float]
Scatter = Mapping[str, tuple[JointValues, JointValues]]
"""For each joint named, its position and its velocity at the start of an episode.

Those of a free or a ball joint are lists, in the order of MuJoCo's `qpos` and `qvel`.
"""
Layout = Mapping[str, Mapping[str, int | slice]]
"""For each kind of thing, the columns of each by name."""

T = TypeVar("T")


def named(kind: str, name: str, items: Mapping[str, T]) -> T:
    if name not in items:
        raise InputError(f"there is no {kind} '{name}'; {suggest(name, items)}")
    return items[name]


class Base(NamedTuple):
    """A floating base. Each vector is `[num_envs, 3]`, along the base's own axes."""

    position: Tensor
    """In the world."""
    up: Tensor
    velocity: Tensor
    angular_velocity: Tensor


class State:
    """Each value has a row for each copy, and is in SI units or the channel's own."""

    def __init__(self, layout: Layout, values: Tensor) -> None:
        self._layout, self._values = layout, values

    def __len__(self) -> int:
        return len(self._values)

    def position(self, joint: str) -> Tensor:
        """A free joint has 7 columns (x, y, z and a quaternion), and a ball joint has 4."""
        return self._find("joint", joint)

    def velocity(self, joint: str) -> Tensor:
        """A free joint has 6 columns (linear, then angular), and a ball joint has 3."""
        return self._find("joint", joint, "joint speed")

    def command(self, actuator: str) -> Tensor:
        return self._find("actuator", actuator)

    def previous_command(self, actuator: str) -> Tensor:
        return self._find("actuator", actuator, "previous command")

    def setpoint(self, name: str) -> Tensor:
        return self._find("setpoint", name)

    def point(self, site_or_body: str) -> Tensor:
        """Where it is in the world."""
        return self._find("site or body", site_or_body)

    def sensor(self, name: str) -> Tensor:
        """One of the model's own, such as a touch sensor. The robot need not have it."""
        return self._find("sensor in the model", name)

    @property
    def qpos(self) -> Tensor:
        return self._all("qpos")

    @property
    def qvel(self) -> Tensor:
        return self._all("qvel")

    @property
    def commands(self) -> Tensor:
        return self._all("commands")

    @property
    def previous_commands(self) -> Tensor:
        return self._all("previous_commands")

    @property
    def forces(self) -> Tensor:
        """Each actuator's torque or force."""
        return self._all("forces")

    @property
    def phase(self) -> Tensor:
        """The angle of the actor's clock, in rad."""
        if "phase" not in self._layout["all"]:
            raise InputError("there is no clock; set phase_s under [features] in robot.toml.")
        return self._all("phase")[:, 0]

    @cached_property
    def base(self) -> Base:
        if not (columns := self._layout["base"]):
            raise InputError("this robot has no base that floats; give it a free joint.")
        position, rotation, velocity, spin = (self._values[:, each] for each in columns.values())
        along_own_axes = (rotation.unflatten(1, (3, 3)) * velocity[:, :, None]).sum(1)
        return Base(position, rotation[:, 6:], along_own_axes, spin)

    def _all(self, field: str) -> Tensor:
        return self._values[:, self._layout["all"][field]]

    def _find(self, kind: str, name: str, table: str | None = None) -> Tensor:
        return self._values[:, named(kind, name, self._layout[table or kind])]
