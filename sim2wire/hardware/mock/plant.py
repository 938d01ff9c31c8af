"""The interface to the *plant*: the simulated physics behind a mock."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from sim2wire.spec.robot import Robot


@dataclass
class Episode:
    """How the robot performed while it was driven, judged from the plant's true state."""

    score: float | None = 0.0
    """The total reward. None if the task has setpoints that the plant was not given."""
    ticks: int = 0
    finished: bool = False
    success: bool | None = None
    """None if the task defines no success."""
    held_s: float | None = None
    """How long the task's `success` had been true without a break when the episode ended."""
    error: float | None = None
    """The mean of the task's `error` over the last `hold_s`, if it defines one."""


class Pins(Protocol):
    """What firmware can do to a robot: read its sensors and drive its actuators."""

    def sense(self) -> Sequence[float]:
        """Each sensor's value, in the robot's order. An encoder's is in whole counts."""

    def drive(self, command: Sequence[float] | None) -> None:
        """Apply `command` from now on. If it is None, put each actuator in its safe state."""

    def at_rest(self) -> Sequence[float]:
        """What each actuator reports in its safe state: 0, or a position actuator's position."""


class Plant(Pins, Protocol):
    """A simulated robot that a mock can sense and drive."""

    robot: Robot
    episodes: list[Episode]

    def advance(self, seconds: float) -> None:
        """Advance simulated time."""

    def end_period(self) -> None:
        """End a control period and score it. A plant that only moves in whole steps steps here."""


class ServoPlant(Plant, Protocol):
    """A plant whose actuators can be switched on and off one by one, as bus servos can."""

    def apply(self, command: Sequence[float | None], *, driven: bool) -> None:
        """Apply a command. None makes a servo limp, and puts any other actuator in its safe state.

        An episode lasts for as long as `driven` is True.
        """

    def loads(self) -> Sequence[float]:
        """Each actuator's force, as a fraction of its limit."""
