"""What a robot's task.py works with: the true state of every environment, as batched tensors."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

from torch import Tensor

from sim2wire.spec.errors import InputError, suggest

Uniform = Callable[[float, float], Tensor]
"""`uniform(low, high)` draws a number for each environment that is starting an episode."""
JointValues = Tensor | float | Sequence[Tensor | float]
Scatter = Mapping[str, tuple[JointValues, JointValues]]
"""Maps a joint's name to its position and velocity at the start of an episode.

For a free or ball joint, both are lists, in the order of MuJoCo's `qpos` and `qvel`.
"""
Layout = Mapping[str, Mapping[str, int | slice]]
"""Where each value is in a `State`: a category such as "joint", then a name, gives the columns."""

T = TypeVar("T")


def named(kind: str, name: str, items: Mapping[str, T]) -> T:
    """Return `items[name]`, or raise an InputError that suggests the closest name."""
    if name not in items:
        raise InputError(f"there is no {kind} '{name}'; {suggest(name, items)}")
    return items[name]


class Base(NamedTuple):
    """The state of a robot's floating base.

    Each field has the shape `[num_envs, 3]`. All except `position` are along the base's own axes.
    """

    position: Tensor
    """In world coordinates, in m."""
    up: Tensor
    """The unit vector that points straight up. It is (0, 0, 1) when the base is level."""
    velocity: Tensor
    angular_velocity: Tensor


class State:
    """The true state of the simulation, which the functions in task.py receive.

    Each value has a row for each environment. Commands and setpoints are in their units from
    robot.toml, and other values are in SI units.
    """

    def __init__(self, layout: Layout, values: Tensor) -> None:
        self._layout = layout
        self._values = values

    def __len__(self) -> int:
        return len(self._values)

    def position(self, joint: str) -> Tensor:
        """A joint's position. A free joint has 7 columns (x, y, z, quaternion), a ball joint 4."""
        return self._find("joint", joint)

    def velocity(self, joint: str) -> Tensor:
        """A joint's velocity. A free joint has 6 columns (linear, then angular), a ball joint 3."""
        return self._find("joint", joint, "joint speed")

    def command(self, actuator: str) -> Tensor:
        """The command that the policy gave an actuator on this tick."""
        return self._find("actuator", actuator)

    def previous_command(self, actuator: str) -> Tensor:
        """The command that the actuator applied on the previous tick."""
        return self._find("actuator", actuator, "previous command")

    def setpoint(self, name: str) -> Tensor:
        """A setpoint's value. A vector setpoint has a column for each axis."""
        return self._find("setpoint", name)

    def point(self, site_or_body: str) -> Tensor:
        """The position of a site or a body in world coordinates, with the shape `[num_envs, 3]`."""
        return self._find("site or body", site_or_body)

    def sensor(self, name: str) -> Tensor:
        """The value of a sensor in the MuJoCo model. The real robot doesn't need to have it."""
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
            raise InputError(
                "there is no clock for state.phase to read. Set phase_s under [features] in "
                "robot.toml."
            )
        return self._all("phase")[:, 0]

    @cached_property
    def base(self) -> Base:
        """The state of the robot's floating base, which is the body that has its free joint."""
        if not (columns := self._layout["base"]):
            raise InputError(
                "this robot has no floating base for state.base to read. Give its main body a "
                "free joint in the model."
            )
        position, rotation, velocity, spin = (self._values[:, each] for each in columns.values())
        along_own_axes = (rotation.unflatten(1, (3, 3)) * velocity[:, :, None]).sum(1)
        return Base(position, rotation[:, 6:], along_own_axes, spin)

    def _all(self, field: str) -> Tensor:
        return self._values[:, self._layout["all"][field]]

    def _find(self, kind: str, name: str, table: str | None = None) -> Tensor:
        return self._values[:, named(kind, name, self._layout[table or kind])]
