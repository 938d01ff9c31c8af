"""The guard: the safety checks between a device and a policy, in both directions.

The guard never changes a command. It either lets a tick through or ends the run. It does no I/O and
reads no clock.
"""

import math
from collections import deque
from collections.abc import Sequence

from sim2wire.hardware.device import Status, as_float32
from sim2wire.runtime.guard.stuck_sensors import FrozenSensorCheck, StuckSensorCheck
from sim2wire.runtime.guard.tilt import TiltCheck
from sim2wire.spec.channels import FLOAT32_MAX
from sim2wire.spec.errors import LINK_ADVICE, Fault
from sim2wire.spec.limits import MISSED_WINDOW_TICKS, Limits
from sim2wire.spec.names import ELAPSED
from sim2wire.spec.robot import applied_input, change_input

_CLOCK_WINDOW_TICKS = 100
_CLOCK_TOLERANCE = 0.1  # The fraction by which the device's clock may run fast or slow.
# Rounding to float32 may add this fraction of the largest command to a step.
_ROUNDING_FRACTION = 1e-6
_EXPORT_AGAIN = "Export the policy again."


def check_status(status: Status) -> None:
    """Raise a Fault unless the device says that it is still armed."""
    if status is Status.ARMED:
        return
    if status is Status.BOOTED:
        raise Fault("reset", "The device restarted.", "Check its power supply.")
    if status is Status.WATCHDOG:
        problem = "The device's watchdog tripped: commands came late or not at all."
        raise Fault("watchdog", problem, LINK_ADVICE)
    raise Fault(
        "device",
        "The device stopped unexpectedly.",
        "Check that no other program has its port open.",
    )


class Guard:
    """Checks each tick against the robot's limits.

    A failed check raises the Fault that ends the run.
    """

    def __init__(
        self,
        limits: Limits,
        signal_names: Sequence[str],
        actuators: Sequence[str],
        state_names: Sequence[str] = (),
    ) -> None:
        column = {name: column for column, name in enumerate(signal_names)}
        self._limits = limits
        self._elapsed = column[ELAPSED]
        self._sensor_limits = [
            (column[name], *_widen_for_float32(bounds), name)
            for name, bounds in limits.readings.items()
        ]
        self._speed_limits = [
            (column[change_input(name)], limit.is_exceeded, name)
            for name, limit in limits.speeds.items()
        ]
        self._command_limits = []
        for name in actuators:
            limit, applied = limits.commands[name], column[applied_input(name)]
            low, high = _widen_for_float32((limit.low, limit.high))
            step = limit.step + _ROUNDING_FRACTION * max(-low, high)
            self._command_limits.append((low, high, applied, step, name))
            if not limit.is_position:  # An effort reads 0 when stopped, wherever its range lies.
                low, high = min(low, 0.0), max(high, 0.0)
            self._sensor_limits.append((applied, low, high, applied_input(name)))
        self._stuck = StuckSensorCheck(limits, column)
        self._frozen = FrozenSensorCheck(limits, column)
        self._tilt = TiltCheck(limits, state_names)
        self._last_tick = -1
        self._missed: deque[int] = deque()
        self._clock_since_tick, self._device_elapsed_s = -1, 0.0

    def check_silence(self, tick: int) -> None:
        """Call this when a tick gets no reading. It fails after too many such ticks in a row."""
        missed = tick - max(self._last_tick, 0)
        if missed >= self._limits.consecutive_misses_to_stop:
            silent_ms = (missed + 1) * self._limits.period_s * 1000
            raise Fault(
                "link", f"The device sent no reading for {silent_ms:.0f} ms.", "Check the cable."
            )

    def check_signals(self, signals: Sequence[float]) -> None:
        """Check that a reading is new, in range, and within each joint's speed limit."""
        elapsed_s = signals[self._elapsed]
        if not 0 < elapsed_s < 60:
            problem = "The device sent a reading that is no newer than the last one."
            raise Fault("stale", problem, "Check its firmware's clock.")
        for column, low, high, name in self._sensor_limits:
            if not low <= signals[column] <= high:  # Written so that NaN fails.
                raise _bad_reading(name, signals[column], low, high)
        for column, is_exceeded, name in self._speed_limits:
            if is_exceeded(signals[column], elapsed_s):
                raise Fault(
                    "jump",
                    f"The reading {name} moved by {signals[column]:.3g} in {elapsed_s * 1000:.3g} "
                    "ms, which is faster than its max_speed of "
                    f"{self._limits.speeds[name].max_speed:g} per second.",
                    "Check the encoder's wiring.",
                    channel=name,
                )

    def check_command(self, command: Sequence[float], signals: Sequence[float]) -> None:
        """Check that a command is in range, and that it changes no faster than `max_rate`."""
        for value, (low, high, applied, step, name) in zip(
            command, self._command_limits, strict=True
        ):
            if not low <= value <= high:
                problem = _out_of_range(f"The command for {name}", value, low, high)
                raise Fault("command", problem, _EXPORT_AGAIN)
            if abs(value - signals[applied]) > step:
                raise Fault(
                    "slew",
                    f"The command for {name} went from {signals[applied]:g} to {value:g}, faster "
                    "than its max_rate allows.",
                    _EXPORT_AGAIN,
                )

    def check_trends(self, tick: int, signals: Sequence[float], state: Sequence[float]) -> None:
        """Run the checks that can wait until the command has been sent."""
        self._missed.extend(range(max(self._last_tick + 1, tick - MISSED_WINDOW_TICKS), tick))
        self._last_tick = tick
        while self._missed and self._missed[0] <= tick - MISSED_WINDOW_TICKS:
            self._missed.popleft()
        if len(self._missed) > self._limits.missed_ticks:
            raise Fault(
                "missed",
                f"{len(self._missed)} of the last {min(tick + 1, MISSED_WINDOW_TICKS)} control "
                "ticks were missed.",
                LINK_ADVICE,
            )
        if not math.isfinite(sum(state)):
            raise Fault("command", "The policy's state is not finite.", _EXPORT_AGAIN)
        self._check_clock(tick, signals[self._elapsed])
        self._stuck.check(signals, signals[self._elapsed])
        self._frozen.check(signals, signals[self._elapsed])
        self._tilt.check(state)

    def _check_clock(self, tick: int, elapsed_s: float) -> None:
        """Compare the device's clock with the host's. A wrong one gives the policy wrong speeds."""
        if self._clock_since_tick < 0:
            self._clock_since_tick = tick
            return
        self._device_elapsed_s += elapsed_s
        if (ticks := tick - self._clock_since_tick) >= _CLOCK_WINDOW_TICKS:
            pace = self._device_elapsed_s / (ticks * self._limits.period_s)
            if abs(pace - 1) > _CLOCK_TOLERANCE:
                raise Fault(
                    "clock",
                    f"The device's clock runs {pace:.3g} times as fast as this computer's.",
                    "Check that the firmware counts time in microseconds.",
                )
            self._clock_since_tick, self._device_elapsed_s = tick, 0.0


def _widen_for_float32(bounds: tuple[float, float]) -> tuple[float, float]:
    """Widen a range, so that a value on its limit still passes after rounding to float32."""
    low, high = bounds
    return min(low, as_float32(low)), max(high, as_float32(high))


def _bad_reading(name: str, value: float, low: float, high: float) -> Fault:
    fix = "Move the robot back into its range, and check that sensor's sign and scale."
    if not abs(value) <= FLOAT32_MAX:
        fix = "Check that sensor, and the firmware."
    problem = _out_of_range(f"The reading {name}", value, low, high)
    return Fault("sensor", problem, fix, channel=name)


def _out_of_range(subject: str, value: float, low: float, high: float) -> str:
    if abs(value) <= FLOAT32_MAX:
        return f"{subject} is {value:g}, outside its range of {low:g} to {high:g}."
    return f"{subject} is {value:g}, which is not a finite number."
