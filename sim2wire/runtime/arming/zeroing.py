"""Wait for the robot to rest, and find what each incremental encoder and each gyro reads there."""

import logging
import math
import statistics
from collections import deque
from collections.abc import Sequence

import numpy as np

from sim2wire.hardware.device import Device
from sim2wire.runtime.clock import Clock, Ticker
from sim2wire.spec.channels import COUNTER_MODULUS, GRAVITY, Encoder, Imu, wrap
from sim2wire.spec.differences import join_first_few
from sim2wire.spec.errors import Fault
from sim2wire.spec.interrupts import StopRequest
from sim2wire.spec.robot import Robot

_log = logging.getLogger(__name__)
_FASTEST_HZ = 200  # Enough to see any swing, and it bounds the window's size.
_LONGEST_SILENCE_S = 0.5  # Nothing is armed, so a few lost readings in a row do no harm.
_FIRST_NOTICE_S, _NOTICE_EVERY_S = 3.0, 15.0

Zeros = dict[str, float]
"""What each sensor channel reads in the rest pose: an encoder's count, or a gyro's bias."""


class _EncoderAtRest:
    """The whole window must be still, since a swing pauses at each end. Its middle is the zero, so
    what little swing is left cancels out."""

    def __init__(self, name: str, encoder: Encoder, columns: dict[str, int], length: int) -> None:
        self._name, self._encoder, self._column = name, encoder, columns[name]
        self._window = deque[int](maxlen=length)

    def add(self, sensors: Sequence[float]) -> None:
        # Unwrap, in case the counter wraps right where the joint rests.
        counts = int(sensors[self._column])
        last = self._window[-1] if self._window else counts
        self._window.append(last + wrap(counts - last, COUNTER_MODULUS))

    def problem(self) -> str | None:
        span = (max(self._window) - min(self._window)) * self._encoder.resolution
        return _movement(self._name, span, self._encoder.still_within, self._encoder.unit)

    def zeros(self) -> Zeros:
        return {self._name: (max(self._window) + min(self._window)) // 2}


class _ImuAtRest:
    def __init__(
        self,
        name: str,
        imu: Imu,
        tilt: float,
        period_s: float,
        columns: dict[str, int],
        length: int,
    ) -> None:
        self._name, self._imu, self._tilt, self._period_s = name, imu, tilt, period_s
        self._windows = {each: deque[float](maxlen=length) for each in imu.channels(name)}
        self._columns = columns

    def add(self, sensors: Sequence[float]) -> None:
        for name, window in self._windows.items():
            if not math.isfinite(value := sensors[self._columns[name]]):
                raise Fault(
                    "sensor", f"The reading {name} is {value}.", "Check the firmware.", channel=name
                )
            window.append(value)

    def problem(self) -> str | None:
        windows = list(self._windows.values())
        for name, window in list(self._windows.items())[:3]:
            span = max(window) - min(window)
            if movement := _movement(name, span, self._imu.still_within, "rad/s"):
                return movement
        size = statistics.fmean(map(math.hypot, *windows[3:]))
        if not 0.8 < size / GRAVITY < 1.2:
            raise Fault(
                "sensor",
                f"At rest the accelerometer of {self._name} reads {size:.3g}, where gravity is "
                f"{GRAVITY} m/s^2.",
                "Check its scale in the firmware.",
                channel=self._name,
            )
        if self._imu.max_tilt and statistics.fmean(windows[5]) < size * math.cos(self._tilt):
            return f"{self._name} is not upright"
        return None

    def zeros(self) -> Zeros:
        """A hand drifts, and the turning that the accelerometer saw is no bias of the gyro's."""
        readings = np.array(list(self._windows.values())).T
        gyro, up = readings[:, :3].mean(0), readings[:, 3:].mean(0)
        drift = np.polyfit(np.arange(len(readings)) * self._period_s, readings[:, 3:], 1)[0]
        return dict(
            zip(self._windows, (gyro - np.cross(drift, up) / (up @ up)).tolist(), strict=False)
        )


def _movement(name: str, span: float, still_within: float, unit: str) -> str | None:
    if span <= still_within:
        return None
    return f"{name} is moving over {span:.2g} {unit}, and its still_within is {still_within:g}"


def zero_at_rest(device: Device, robot: Robot, clock: Clock, stop: StopRequest) -> Zeros | None:
    """Wait until the robot is still and return its zeros, or None if told to stop."""
    known = dict.fromkeys(robot.servos, 0.0)  # Their calibration has zeroed them.
    description = device.describe()
    columns = {channel.name: column for column, channel in enumerate(description.sensors)}
    period_s = robot.period_s if description.lockstep else max(robot.period_s, 1 / _FASTEST_HZ)
    length = max(round(robot.start.still_s / period_s), 1) + 1
    watches: list[_EncoderAtRest | _ImuAtRest] = [
        *(_EncoderAtRest(*x, columns, length) for x in robot.encoders.items() if x[0] not in known),
        *(
            _ImuAtRest(*each, robot.start.tilt, period_s, columns, length)
            for each in robot.imus.items()
        ),
    ]
    if not watches:
        return known
    upright = any(imu.max_tilt for imu in robot.imus.values())
    _log.info("Waiting for %s to be %s.", robot.name, "upright and still" if upright else "still")
    ticker, heard_s, heard, problems = Ticker(clock, period_s), 0.0, 0, ["too few readings came"]
    next_notice_s = robot.start.still_s + _FIRST_NOTICE_S

    while (now_s := ticker.wait() * period_s) <= robot.start.still_s + robot.start.timeout_s:
        if stop.requested:
            return None
        reading = device.read(ticker.patience_s())
        if reading is None:
            if now_s - heard_s >= max(robot.watchdog_timeout_s, _LONGEST_SILENCE_S):
                raise Fault(
                    "link",
                    "No reading comes within a period.",
                    "Check the cable and the baud rate.",
                )
            continue
        heard_s, heard = now_s, heard + 1
        for watch in watches:
            watch.add(reading.sensors)
        if heard >= length and not (problems := [x for each in watches if (x := each.problem())]):
            return known | {name: zero for each in watches for name, zero in each.zeros().items()}
        if now_s >= next_notice_s:
            _log.info("Still waiting: %s.", join_first_few(problems))
            next_notice_s += _NOTICE_EVERY_S
    raise Fault(
        "not-still",
        f"The robot did not come to rest in {robot.start.timeout_s:g} s: "
        f"{join_first_few(problems)}.",
        "Let it settle, and run again.",
    )
