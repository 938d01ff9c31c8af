"""The table of a robot's limits.

The guard stops a robot run at these limits. Training ends an episode at those on the robot's
motion. The policy's graph and the servo driver keep their commands within them.
"""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sim2wire.spec.channels import FLOAT32_MAX
from sim2wire.spec.robot import Robot

MISSED_WINDOW_TICKS = 100
"""Missed ticks are counted over a sliding window of this many ticks."""
DRIVEN_FRACTION = 0.05
"""An actuator counts as driven when its command is more than this fraction of its range from idle.
"""
_ROUNDING_COUNTS = 2


class SpeedLimit(NamedTuple):
    """How fast an encoder may move. For many encoders at once, the numbers may be arrays."""

    max_speed: Any
    """In the encoder's unit per second."""
    rounding: Any
    """How much rounding to whole counts may add to the distance between two readings."""

    def is_exceeded(self, change: Any, elapsed_s: Any) -> Any:
        return abs(change) > self.max_speed * elapsed_s + self.rounding


class CommandLimit(NamedTuple):
    """The limits on one actuator's command, in the actuator's unit."""

    low: float
    high: float
    step: float
    """How far the command may change in one tick."""
    lead: float = math.inf
    """How far a position goal may be from its measured position."""
    is_position: bool = False


class StuckLimit(NamedTuple):
    """How long a group of sensor channels may keep exactly the same readings."""

    sensor: str | None
    """None if the group is all of the robot's encoders."""
    channels: tuple[str, ...]
    seconds: float


@dataclass(frozen=True)
class Limits:
    """A robot's limits on timing, readings and commands. Build it with `Limits.of(robot)`.

    A driver checks its device's own limits, such as a servo's temperature.
    """

    period_s: float
    silence_s: float
    """The watchdog's timeout: how long the robot may go without a reading or a command."""
    commands: dict[str, CommandLimit]
    missed_ticks: int = MISSED_WINDOW_TICKS
    readings: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The range of each sensor channel."""
    speeds: dict[str, SpeedLimit] = field(default_factory=dict)
    tilts_rad: dict[str, float] = field(default_factory=dict)
    """How far from upright each sensor that has a tilt limit may lean."""
    stuck_encoders: tuple[StuckLimit, ...] = ()
    """Limits for joint channels. Only the time during which an actuator is driven counts."""
    frozen_sensors: tuple[StuckLimit, ...] = ()
    """Limits for sensors that always have noise. They apply even when no actuator is driven."""

    @classmethod
    def of(cls, robot: Robot) -> "Limits":
        encoders, sensors = robot.joint_channels, robot.sensors
        stuck_encoders = [
            StuckLimit(name, (name,), encoder.frozen_s)
            for name, encoder in encoders.items()
            if encoder.frozen_s
        ]
        if encoders:
            stuck_encoders.append(StuckLimit(None, tuple(encoders), robot.guard.frozen_s))
        return cls(
            period_s=robot.period_s,
            silence_s=robot.watchdog_timeout_s,
            commands={name: _command_limit(robot, name) for name in robot.actuators},
            missed_ticks=robot.guard.missed_ticks,
            readings={name: channel.range for name, channel in robot.sensor_channels.items()},
            speeds={
                name: SpeedLimit(encoder.max_speed, _ROUNDING_COUNTS * encoder.resolution)
                for name, encoder in encoders.items()
            },
            tilts_rad={
                name: each.tilt_limit_rad for name, each in sensors.items() if each.tilt_limit_rad
            },
            stuck_encoders=tuple(stuck_encoders),
            frozen_sensors=tuple(
                StuckLimit(name, tuple(sensor.channels(name)), sensor.frozen_limit_s)
                for name, sensor in sensors.items()
                if sensor.frozen_limit_s
            ),
        )

    @property
    def steps_per_tick(self) -> list[float]:
        """How far each actuator's command may change in one tick."""
        return [limit.step for limit in self.commands.values()]

    @property
    def consecutive_misses_to_stop(self) -> int:
        """The watchdog times out after this many consecutive ticks without a reading."""
        return max(math.ceil(round(self.silence_s / self.period_s, 6)) - 1, 1)


def _command_limit(robot: Robot, name: str) -> CommandLimit:
    actuator = robot.actuators[name]
    is_position = actuator.kind == "position"
    step = actuator.max_rate * robot.period_s if actuator.max_rate else FLOAT32_MAX
    lead = robot.driver_of(name).max_lead(name) if is_position else math.inf
    return CommandLimit(*actuator.range, step, lead, is_position)
