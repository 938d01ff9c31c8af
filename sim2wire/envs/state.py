"""What a robot's task file works with: the true state of every copy, as batched tensors."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from torch import Tensor

from sim2wire.spec.errors import InputError, suggest

Uniform = Callable[[float, float], Tensor]
"""`uniform(low, high)` draws a number for each copy that is starting an episode."""
Scatter = Mapping[str, tuple[Tensor, Tensor]]
"""For each joint named, its position and its velocity at the start of an episode."""

T = TypeVar("T")


def named(kind: str, name: str, items: Mapping[str, T]) -> T:
    if name not in items:
        raise InputError(f"there is no {kind} '{name}'; {suggest(name, items)}")
    return items[name]


class State:
    """Each method returns one value for each copy, in SI units or the actuator's own."""

    def __init__(
        self,
        joints: Mapping[str, tuple[int, int]],
        actuators: Mapping[str, int],
        qpos: Tensor,
        qvel: Tensor,
        command: Tensor,
        previous_command: Tensor,
    ) -> None:
        self.qpos, self.qvel = qpos, qvel
        self._joints, self._actuators = joints, actuators
        self._command, self._previous_command = command, previous_command

    def position(self, joint: str) -> Tensor:
        return self.qpos[:, named("joint", joint, self._joints)[0]]

    def velocity(self, joint: str) -> Tensor:
        return self.qvel[:, named("joint", joint, self._joints)[1]]

    def command(self, actuator: str) -> Tensor:
        return self._command[:, named("actuator", actuator, self._actuators)]

    def previous_command(self, actuator: str) -> Tensor:
        return self._previous_command[:, named("actuator", actuator, self._actuators)]
