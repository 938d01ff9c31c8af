"""What a policy tolerates, as `stress` and `export` store it in the policy's file."""

import math
from typing import Literal, NamedTuple

from pydantic import Field

from sim2wire.spec.channels import Range
from sim2wire.spec.limits import MISSED_WINDOW_TICKS, Limits
from sim2wire.spec.robot import Robot
from sim2wire.spec.validation import Fraction, NonNegative, Record

LOW_SUCCESS = 0.5
"""A policy that succeeds less often than this gets a warning, and no limits."""

# These three are for a format 1 file, which doesn't record the length of an episode.
_ASSUMED_EPISODE_S = 10.0
_MAX_STOPS_PER_EPISODE = 0.2
_MISSED_STEP = 0.001


class Factor(NamedTuple):
    """One way in which a real robot may differ from training."""

    unit: str
    is_multiplier: bool = False
    """True for a multiplier on the model's value. For any other factor, the lower limit is 0."""


FACTORS = {
    "delay_s": Factor("s"),
    "lag_s": Factor("s"),
    "jitter_s": Factor("s"),
    "missed": Factor("of ticks"),
    "mass": Factor("times the model's", is_multiplier=True),
    "friction": Factor("times the model's", is_multiplier=True),
    "motor_gain": Factor("times the model's", is_multiplier=True),
    "encoder_noise": Factor("rad"),
    "encoder_bias": Factor("rad"),
    "linear_encoder_noise": Factor("m"),
    "linear_encoder_bias": Factor("m"),
    "gyro_noise": Factor("rad/s"),
    "gyro_bias": Factor("rad/s"),
    "accel_noise": Factor("m/s^2"),
    "accel_bias": Factor("m/s^2"),
}


class Tolerances(Record):
    """How far each factor can differ from training before the policy starts to fail."""

    episodes: int
    """The number of episodes that were run at each level of each factor."""
    success: Fraction
    """The fraction of episodes that succeed with training's physics and a link with no loss."""
    judged_by: Literal["task", "completion"] | None = None
    """What counts as success. It is None in a format 1 file.

    It is `completion` if the task has no `success` function. An episode then succeeds if it reaches
    its end with no failure and no stop by the guard.
    """
    limits: dict[str, Range]
    """For each factor, the range in which the policy did nearly as well. Empty if it mostly fails.
    """
    success_at_limits: dict[str, tuple[Fraction | None, Fraction]] = Field(default_factory=dict)
    """The success at both ends of each limit. None for a lower end of 0, and empty in format 1."""
    episodes_at_limits: int = 0
    inputs: dict[str, Range]
    """The range of each of the policy's inputs, during episodes like those in training."""
    chatter: dict[str, NonNegative]
    """The RMS change of each command per tick, as a fraction of its range."""

    def narrowed_to_runtime_limits(self, robot: Robot) -> "Tolerances":
        """Narrow a format 1 file's limits to what the runtime allows.

        Those limits were measured without the guard and the watchdog. Newer files are unchanged.
        """
        if self.judged_by:
            return self
        maxima = {
            "delay_s": max_round_trip_s(robot),
            "jitter_s": max_jitter_s(robot),
            "missed": _max_missed_fraction(Limits.of(robot)),
        }
        limits = {
            name: (min(low, maxima.get(name, low)), min(high, maxima.get(name, high)))
            for name, (low, high) in self.limits.items()
        }
        if any(encoder.unit == "m" for encoder in robot.joint_channels.values()):
            # Format 1 used these two limits for both metres and radians, so they are ambiguous.
            limits.pop("encoder_noise", None)
            limits.pop("encoder_bias", None)
        return self.model_copy(update={"limits": limits})


def max_round_trip_s(robot: Robot) -> float:
    """Return the longest usable link delay: one period, less the 10% margin that `run` needs."""
    return 0.9 * robot.period_s


def max_jitter_s(robot: Robot) -> float:
    """Return the largest usable jitter. A tick that is over half a period late is skipped."""
    return robot.period_s / 2


def _max_missed_fraction(limits: Limits) -> float:
    """Return the highest fraction of missed ticks at which a robot is rarely stopped."""
    ticks = _ASSUMED_EPISODE_S / limits.period_s
    fraction = 0.0
    while ticks * _stops_per_tick(limits, fraction + _MISSED_STEP) <= _MAX_STOPS_PER_EPISODE:
        fraction = round(fraction + _MISSED_STEP, 3)
        if fraction >= limits.missed_ticks / MISSED_WINDOW_TICKS:
            break
    return fraction


def _stops_per_tick(limits: Limits, missed: float) -> float:
    """Return the probability that the guard or the watchdog stops the robot in one tick.

    `missed` is the probability of losing a reading, and also that of losing a command.
    """
    no_command = 1 - (1 - missed) ** 2
    by_the_watchdog = (1 - no_command) * no_command**limits.consecutive_misses_to_stop
    # The guard stops when its window already has the allowed number of misses, and another arrives.
    allowed, answered = limits.missed_ticks, MISSED_WINDOW_TICKS - limits.missed_ticks
    is_full = math.comb(MISSED_WINDOW_TICKS, allowed) * missed**allowed * (1 - missed) ** answered
    return by_the_watchdog + is_full * missed * answered / MISSED_WINDOW_TICKS
