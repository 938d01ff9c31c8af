"""The checks between a device and a policy, in both directions. Pure logic: no I/O, no clock.

The guard never changes a command. It lets a tick through, or it ends the run.
"""

import math
from collections import deque
from collections.abc import Sequence

from sim2wire.hardware.device import Status, as_float32
from sim2wire.runtime.freezes import Freezes
from sim2wire.runtime.imu_guard import ImuGuard
from sim2wire.spec.channels import FLOAT32_MAX
from sim2wire.spec.errors import Fault
from sim2wire.spec.limits import Limits
from sim2wire.spec.names import ELAPSED
from sim2wire.spec.robot import Robot, applied_to, change_of

_MISS_WINDOW_TICKS = 100
_CLOCK_WINDOW_TICKS = 100
_CLOCK_TOLERANCE = 0.1
_ROUNDING_SHARE = 1e-6  # Of the largest command: what float32 may add to a step.

_NOT_ARMED = {
    Status.BOOTED: ("reset", "The device restarted; check its power."),
    Status.WATCHDOG: (
        "watchdog",
        "The device's watchdog tripped: commands came late or not at all.",
    ),
}
_STOPPED = ("device", "The device stopped; check that no other program has its port.")


def check_status(status: Status) -> None:
    if status is not Status.ARMED:
        raise Fault(*_NOT_ARMED.get(status, _STOPPED))


class Guard:
    """Each check returns quietly, or raises the Fault that ends the run."""

    def __init__(self, robot: Robot, signal_names: Sequence[str], actuators: Sequence[str]) -> None:
        column = {name: column for column, name in enumerate(signal_names)}
        self._robot, self._names, self._actuators = robot, signal_names, actuators
        self._elapsed = column[ELAPSED]
        self._sensor_limits = [
            (column[name], *_outwards(sensor.range))
            for name, sensor in robot.sensor_channels.items()
        ]
        self._speed_limits = [
            (column[change_of(name)], encoder.max_speed, 2 * encoder.resolution, name, encoder.unit)
            for name, encoder in robot.encoders.items()
        ]
        self._command_limits = []
        steps = dict(zip(robot.actuators, Limits.of(robot).steps_per_tick, strict=True))
        for name in actuators:
            actuator, applied = robot.actuators[name], column[applied_to(name)]
            low, high = _outwards(actuator.range)
            step = steps[name] + _ROUNDING_SHARE * max(-low, high)
            self._command_limits.append((low, high, applied, step, name))
            # An effort reads 0 when stopped, wherever its range lies.
            at_rest = low if actuator.kind == "position" else 0.0
            self._sensor_limits.append((applied, min(low, at_rest), max(high, at_rest)))
        self._freezes, self._imus = Freezes(robot, column), ImuGuard(robot, column)
        self._last_tick = -1
        self._missed: deque[int] = deque()
        self._clock_since_tick, self._device_elapsed_s = -1, 0.0

    def check_silence(self, tick: int) -> None:
        """No reading came in this tick."""
        silent_s = (tick + 1 - max(self._last_tick, 0)) * self._robot.period_s
        if silent_s >= self._robot.silence_limit_s:
            raise Fault("link", f"No reading came for {silent_s * 1000:.0f} ms; check the cable.")

    def check_signals(self, signals: Sequence[float]) -> None:
        elapsed_s = signals[self._elapsed]
        if not 0 < elapsed_s < 60:
            raise Fault("stale", "The device sent a reading that is no newer than the last one.")
        for column, low, high in self._sensor_limits:
            if not low <= signals[column] <= high:  # Written so that NaN fails.
                subject = f"The reading {self._names[column]}"
                raise Fault("sensor", _out_of_range(subject, signals[column], low, high))
        for column, max_speed, slack, name, unit in self._speed_limits:
            if abs(signals[column]) > max_speed * elapsed_s + slack:
                raise Fault(
                    "jump",
                    f"The reading {name} moved {signals[column]:.3g} {unit} in "
                    f"{elapsed_s * 1000:.3g} ms, past its max_speed of {max_speed:g} {unit}/s; "
                    "check the encoder's wiring.",
                )

    def check_command(self, command: Sequence[float], signals: Sequence[float]) -> None:
        for value, (low, high, applied, step, name) in zip(
            command, self._command_limits, strict=True
        ):
            if not low <= value <= high:
                subject = f"The policy's command for {name}"
                raise Fault("command", _out_of_range(subject, value, low, high))
            if abs(value - signals[applied]) > step:
                raise Fault(
                    "slew",
                    f"The policy's command for {name} went from {signals[applied]:g} to "
                    f"{value:g}, faster than its max_rate allows.",
                )

    def check_trends(self, tick: int, signals: Sequence[float], state: Sequence[float]) -> None:
        """The checks over many ticks, which can wait until the command has been sent."""
        self._missed.extend(range(max(self._last_tick + 1, tick - _MISS_WINDOW_TICKS), tick))
        self._last_tick = tick
        while self._missed and self._missed[0] <= tick - _MISS_WINDOW_TICKS:
            self._missed.popleft()
        if len(self._missed) > self._robot.guard.missed_ticks:
            raise Fault(
                "missed",
                f"{len(self._missed)} of the last {min(tick + 1, _MISS_WINDOW_TICKS)} ticks were "
                "missed; `sim2wire doctor` measures the link and this computer.",
            )
        if not math.isfinite(sum(state)):
            raise Fault("command", "The policy's state is not finite; export it again.")
        self._check_clock(tick, signals[self._elapsed])
        self._freezes.check(signals, signals[self._elapsed])
        self._imus.check(signals, state, signals[self._elapsed])

    def _check_clock(self, tick: int, elapsed_s: float) -> None:
        """Speeds are estimated by the device's clock, so a wrong one misleads the policy."""
        if self._clock_since_tick < 0:
            self._clock_since_tick = tick
            return
        self._device_elapsed_s += elapsed_s
        if (ticks := tick - self._clock_since_tick) >= _CLOCK_WINDOW_TICKS:
            pace = self._device_elapsed_s / (ticks * self._robot.period_s)
            if abs(pace - 1) > _CLOCK_TOLERANCE:
                raise Fault(
                    "clock",
                    f"The device's clock runs at {pace:.3g} times this computer's; "
                    "check that it counts microseconds.",
                )
            self._clock_since_tick, self._device_elapsed_s = tick, 0.0


def _outwards(bounds: tuple[float, float]) -> tuple[float, float]:
    """A value that sits on a limit may have been rounded to float32, to just outside it."""
    low, high = bounds
    return min(low, as_float32(low)), max(high, as_float32(high))


def _out_of_range(subject: str, value: float, low: float, high: float) -> str:
    if abs(value) <= FLOAT32_MAX:
        return f"{subject} is {value:g}, outside its range of {low:g} to {high:g}."
    return f"{subject} is {value:g}, which is not a finite number."
