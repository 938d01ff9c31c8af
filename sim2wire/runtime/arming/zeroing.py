"""Wait until the robot is still, and measure the zeros of its sensors."""

import logging

from sim2wire.hardware.device import Device
from sim2wire.runtime.clock import Clock, Ticker
from sim2wire.spec.differences import join_first_few
from sim2wire.spec.errors import Fault
from sim2wire.spec.interrupts import StopRequest
from sim2wire.spec.robot import Robot
from sim2wire.spec.sensor import RestCheck, RestWindow

_log = logging.getLogger(__name__)
_MAX_RATE_HZ = 200  # Fast enough to see any swing. It also limits the window's size.
_MAX_SILENCE_S = 0.5  # Nothing is armed, so a few lost readings in a row do no harm.
_FIRST_NOTICE_S = 3.0
_NOTICE_EVERY_S = 15.0

Zeros = dict[str, float]
"""What each sensor channel reads in the rest pose: an encoder's count, or a gyro's bias."""


def zero_at_rest(device: Device, robot: Robot, clock: Clock, stop: StopRequest) -> Zeros | None:
    """Wait until the robot is still, and return its zeros. Return None if a stop is requested.

    Each sensor's `RestCheck` decides what counts as still. An absolute channel has a zero of 0, and
    needs no check. Raises a Fault if the robot isn't still in time.
    """
    known = {name: 0.0 for name, each in robot.joint_channels.items() if each.absolute}
    description = device.describe()
    columns = {channel.name: column for column, channel in enumerate(description.sensors)}
    period_s = robot.period_s if description.lockstep else max(robot.period_s, 1 / _MAX_RATE_HZ)
    length = max(round(robot.start.still_s / period_s), 1) + 1
    window = RestWindow(length, period_s, robot.start.tilt)
    checks: list[tuple[RestCheck, list[int]]] = []
    for name, sensor in robot.sensors.items():
        channels = sensor.channels(name)
        if not channels.keys() <= known.keys() and (check := sensor.rest_check(name, window)):
            checks.append((check, [columns[channel] for channel in channels]))
    if not checks:
        return known
    upright = any(sensor.tilt_limit_rad for sensor in robot.sensors.values())
    _log.info("Waiting for %s to be %s.", robot.name, "upright and still" if upright else "still")
    ticker = Ticker(clock, period_s)
    last_reading_s = 0.0
    num_readings = 0
    problems = ["too few readings arrived"]
    next_notice_s = robot.start.still_s + _FIRST_NOTICE_S

    while (now_s := ticker.wait() * period_s) <= robot.start.still_s + robot.start.timeout_s:
        if stop.requested:
            return None
        reading = device.read(ticker.reply_timeout_s())
        if reading is None:
            if now_s - last_reading_s >= max(robot.watchdog_timeout_s, _MAX_SILENCE_S):
                raise Fault(
                    "link",
                    "The device's readings don't arrive within one control period.",
                    "Check the cable and the baud rate.",
                )
            continue
        last_reading_s = now_s
        num_readings += 1
        for check, own_columns in checks:
            check.add([reading.sensors[column] for column in own_columns])
        if num_readings >= length and not (
            problems := [x for each, _ in checks if (x := each.problem())]
        ):
            return known | {name: zero for each, _ in checks for name, zero in each.zeros().items()}
        if now_s >= next_notice_s:
            _log.info("Still waiting: %s.", join_first_few(problems))
            next_notice_s += _NOTICE_EVERY_S
    raise Fault(
        "not-still",
        f"The robot did not come to rest in {robot.start.timeout_s:g} s: "
        f"{join_first_few(problems)}.",
        "Let the robot settle, and run again.",
    )
