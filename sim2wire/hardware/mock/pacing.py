"""The two ways to advance a mock's time: by the computer's clock, or by requests. No I/O.

In both, `exchange` takes the host's bytes and the real seconds since the start, and returns the
device's bytes. `next_due_s` is when to call it again if the host sends nothing.
"""

import math
from collections.abc import Sequence

from sim2wire.hardware.device import MICROSECONDS
from sim2wire.hardware.mock.device import SimulatedDevice
from sim2wire.hardware.mock.line import microseconds

_HOST_TIMEOUT_S = 2.0
"""A lockstep mock treats the host as gone after this much real time without a request."""
_RETRY_US = 100_000
"""In lockstep, a reply to anything other than a reading is overdue after this long."""


class RealTime:
    """Keeps a device's time equal to real time."""

    def __init__(self, device: SimulatedDevice) -> None:
        self._device = device

    @property
    def next_due_s(self) -> float:
        return float(self._device.next_event_us / MICROSECONDS)

    def exchange(self, data: bytes, now_s: float) -> bytes:
        self._device.run_until(microseconds(now_s))
        for request in self._device.split_requests(data):
            self._device.receive(request)
        return self._device.take_output()


class Lockstep:
    """Advances a device's time by one period for each reading, however long that really takes.

    If a reply is lost, the device's time advances to the host's timeout, and the device reports
    that no reply is coming. So the host never has to wait in real time.
    """

    def __init__(
        self, device: SimulatedDevice, all_devices: Sequence[SimulatedDevice] = ()
    ) -> None:
        """`all_devices` share one plant and one time. They are in the order of the host's reads."""
        self._device, self._first = device, (*all_devices, device)[0]
        self._others = [each for each in all_devices if each is not device]
        self._period_us = device.description.period_us
        self._next_read_us = self._period_us
        self._last_request_s = 0.0

    @property
    def next_due_s(self) -> float:
        """When to advance time without a request, so that the watchdog trips if the host dies."""
        waiting = self._device.armed or not self._device.plugged_in
        return self._last_request_s + _HOST_TIMEOUT_S if waiting else math.inf

    def exchange(self, data: bytes, now_s: float) -> bytes:
        device = self._device
        if now_s >= self.next_due_s:
            self._last_request_s = now_s
            silence_us = max(microseconds(_HOST_TIMEOUT_S), device.description.watchdog_us)
            self.run_until(device.now_us + silence_us + 2 * self._period_us)
        output = b""
        for request in device.split_requests(data):
            self._last_request_s = now_s
            output += device.answer_in_lockstep(request, self)
        return output + device.take_output()

    def run_until(self, time_us: int) -> None:
        """Advance the time of all the robot's devices."""
        # Go a period at a time, so that no device moves the shared plant far past the moment when
        # another device's watchdog should trip.
        while self._others and self._device.now_us + self._period_us < time_us:
            self.run_until(self._device.now_us + self._period_us)
        for device in (self._device, *self._others):
            device.run_until(time_us)

    def start_request(self, *, is_reading: bool) -> int:
        """Advance time to when the host sends this request. Return when its reply is overdue."""
        if not is_reading:
            return self._device.now_us + _RETRY_US
        device = self._device
        # Within a tick, the other devices are read straight after the first. If each of them waited
        # a period, the first reading would be stale.
        follows, device.reading_is_due = device.reading_is_due, False
        self.run_until(device.now_us if follows else max(self._next_read_us, device.now_us))
        if device is self._first:
            for other in self._others:
                other.reading_is_due = True
        device.last_read_request_us, self._next_read_us = (
            device.now_us,
            device.now_us + self._period_us,
        )
        return self._next_read_us


def pace(
    device: SimulatedDevice, all_devices: Sequence[SimulatedDevice] = ()
) -> RealTime | Lockstep:
    """Choose how a device's time advances, according to its `lockstep` flag."""
    return Lockstep(device, all_devices) if device.lockstep else RealTime(device)
