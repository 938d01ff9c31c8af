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

# For the limits of a format 1 file, which doesn't say how long an episode is.
_ASSUMED_EPISODE_S = 10.0
_MAX_STOPS_PER_EPISODE = 0.2
_MISSED_STEP = 0.001


class Factor(NamedTuple):
    """One way in which a real robot may differ from training."""

    unit: str
    scales_the_model: bool = False
    """If so, it has a lower limit as well as an upper one. The others start at 0."""


FACTORS = {
    "delay_s": Factor("s"),
    "lag_s": Factor("s"),
    "jitter_s": Factor("s"),
    "missed": Factor("of ticks"),
    "mass": Factor("times the model's", scales_the_model=True),
    "friction": Factor("times the model's", scales_the_model=True),
    "motor_gain": Factor("times the model's", scales_the_model=True),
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
    episodes: int
    """At each level of each factor."""
    success: Fraction
    """The share of episodes that succeed with physics as in training, on a link with no loss."""
    judged_by: Literal["task", "completion"] | None = None
    """`completion` if the task defines no success. Then `success` is the share of episodes that
    last to the end, with no stop by the guard and no failure. Format 1 doesn't say."""
    limits: dict[str, Range]
    """The levels of each factor within which it did nearly as well. Empty if it mostly fails."""
    success_at_limits: dict[str, tuple[Fraction | None, Fraction]] = Field(default_factory=dict)
    """Measured at each end of each of `limits`, but for a lower end of 0. Format 1 has none."""
    episodes_at_limits: int = 0
    inputs: dict[str, Range]
    """What the policy was given, over episodes like those of training."""
    chatter: dict[str, NonNegative]
    """Each command's RMS change in a tick, as a share of its range."""

    def within_reach(self, robot: Robot) -> "Tolerances":
        """Narrow the limits of a format 1 file, which were found without the runtime's rules."""
        if self.judged_by:
            return self
        maxima = {
            "delay_s": longest_round_trip_s(robot),
            "jitter_s": most_jitter_s(robot),
            "missed": _max_missed_fraction(Limits.of(robot)),
        }
        limits = {
            name: (min(low, maxima.get(name, low)), min(high, maxima.get(name, high)))
            for name, (low, high) in self.limits.items()
        }
        if any(encoder.unit == "m" for encoder in robot.joint_channels.values()):
            # Those two figures stood for metres and radians at once.
            limits.pop("encoder_noise", None)
            limits.pop("encoder_bias", None)
        return self.model_copy(update={"limits": limits})


def longest_round_trip_s(robot: Robot) -> float:
    """A reading must come within its own tick, and `run` wants a tenth of the period to spare."""
    return 0.9 * robot.period_s


def most_jitter_s(robot: Robot) -> float:
    """A tick that is over half a period late is skipped."""
    return robot.period_s / 2


def _max_missed_fraction(limits: Limits) -> float:
    """The highest share of missed ticks at which the guard and the watchdog seldom stop a run."""
    ticks, fraction = _ASSUMED_EPISODE_S / limits.period_s, 0.0
    while ticks * _stops_per_tick(limits, fraction + _MISSED_STEP) <= _MAX_STOPS_PER_EPISODE:
        fraction = round(fraction + _MISSED_STEP, 3)
        if fraction >= limits.missed_ticks / MISSED_WINDOW_TICKS:
            break
    return fraction


def _stops_per_tick(limits: Limits, missed: float) -> float:
    """If each tick is missed with this probability, and each command is lost with it too."""
    no_command = 1 - (1 - missed) ** 2
    by_the_watchdog = (1 - no_command) * no_command**limits.max_consecutive_misses
    # The guard's window holds as many misses as it allows, and another one comes in.
    allowed, answered = limits.missed_ticks, MISSED_WINDOW_TICKS - limits.missed_ticks
    is_full = math.comb(MISSED_WINDOW_TICKS, allowed) * missed**allowed * (1 - missed) ** answered
    return by_the_watchdog + is_full * missed * answered / MISSED_WINDOW_TICKS
