"""Measure how fast a link and a policy can run together, without arming the device."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from sim2wire.hardware.device import Device, Reading
from sim2wire.runtime.policy import Policy
from sim2wire.spec.errors import Fault
from sim2wire.spec.limits import MISSED_WINDOW_TICKS

_TIMEOUT_S = 0.25
_MAX_DURATION_S = 2.0
_HEADROOM = 1.1  # A period must be this many times as long as a slow tick.
# Only a few round trips are timed, so this fraction of them may be lost by chance.
_LOSS_ALLOWANCE = 0.1


@dataclass(frozen=True)
class LinkSpeed:
    """The measured timing of a link, and the control rate that it allows."""

    round_trip_s: float
    """The median time from sending a command and a request to receiving the reading."""
    slow_round_trip_s: float
    """The 75th percentile of that time."""
    inference_s: float
    lost: float
    """The fraction of requests that got no reading."""
    highest_rate_hz: float


def measure(
    device: Device, policy: Policy | None, trips: int, now_s: Callable[[], float] = time.monotonic
) -> LinkSpeed:
    """Time up to `trips` round trips, and the policy's inference if there is a policy."""
    times_s: list[float] = []
    reading: Reading | None = None
    asked = 0
    give_up_s = now_s() + _MAX_DURATION_S
    while asked < trips and now_s() < give_up_s:
        began_s = now_s()
        if reading:
            device.send_dummy_command(reading)
        asked += 1
        if reading := device.read(_TIMEOUT_S):
            times_s.append(now_s() - began_s)
    if len(times_s) < 2:
        raise Fault(
            "link",
            "The device completed the handshake, but it sends no reading within 250 ms.",
            "Check its firmware.",
        )
    times_s.sort()
    median_s, slow_s = times_s[len(times_s) // 2], times_s[len(times_s) * 3 // 4]
    inference_s = policy.stepper().inference_s if policy else 0.0
    highest_rate_hz = 1 / max(_HEADROOM * (slow_s + inference_s), 1e-6)
    return LinkSpeed(median_s, slow_s, inference_s, 1 - len(times_s) / asked, highest_rate_hz)


def tolerance_problem(speed: LinkSpeed, limits: Mapping[str, tuple[float, float]]) -> str | None:
    """Describe how the link is worse than the policy tolerated in simulation, or return None."""
    delay_s = speed.round_trip_s + speed.inference_s
    measured = {
        "delay_s": ("delay, with the policy's inference time,", delay_s, 1000, " ms"),
        "jitter_s": ("jitter", speed.slow_round_trip_s - speed.round_trip_s, 1000, " ms"),
        "missed": ("fraction of lost readings", speed.lost - _LOSS_ALLOWANCE, 100, "%"),
    }
    for factor, (what, value, scale, unit) in measured.items():
        if factor in limits and value > (most := limits[factor][1]):
            shown = speed.lost if factor == "missed" else value
            return (
                f"The link's {what} is {shown * scale:.3g}{unit}, but the policy tolerates only "
                f"{most * scale:.3g}{unit}."
            )
    return None


def speed_problem(speed: LinkSpeed, rate_hz: float, missed_ticks: int) -> str | None:
    """Describe why the link is too slow for `rate_hz` or loses too much, or return None."""
    if speed.lost > (allowed := missed_ticks / MISSED_WINDOW_TICKS):
        return f"{speed.lost:.0%} of readings are lost, but the guard allows only {allowed:.0%}."
    if speed.highest_rate_hz >= rate_hz:
        return None
    return (
        f"A round trip takes {speed.slow_round_trip_s * 1000:.3g} ms, and the policy takes "
        f"{speed.inference_s * 1000:.2g} ms. That allows at most {speed.highest_rate_hz:.0f} Hz, "
        f"but the policy needs {rate_hz:g} Hz."
    )
