"""What moves a simulated device's time: the computer's clock, or the host's requests. No I/O."""

import math
from collections.abc import Sequence

from sim2wire.hardware.device import MICROSECONDS
from sim2wire.hardware.mock.device import SimulatedDevice
from sim2wire.hardware.mock.line import microseconds

_HOST_TIMEOUT_S = 2.0
_RETRY_US = 100_000


class RealTime:
    """`exchange` takes the host's bytes and the seconds since the start, and returns ours."""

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
    """Each request for a reading comes a period after the last, and takes no real time.

    Where a real host would wait in vain, the device's time moves on, and the host is told so.
    """

    def __init__(
        self, device: SimulatedDevice, all_devices: Sequence[SimulatedDevice] = ()
    ) -> None:
        """`all_devices` share one plant and one time, in the order in which the host reads them."""
        self._device, self._first = device, (*all_devices, device)[0]
        self._others = [each for each in all_devices if each is not device]
        self._period_us = device.description.period_us
        self._next_read_us = self._period_us
        self._last_request_s = 0.0

    @property
    def next_due_s(self) -> float:
        """A host that has died or been unplugged asks for nothing, yet the watchdog must trip."""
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
        """Move the time of all the robot's devices on."""
        # By periods, so that no device gets far ahead and moves the plant past another's watchdog.
        while self._others and self._device.now_us + self._period_us < time_us:
            self.run_until(self._device.now_us + self._period_us)
        for device in (self._device, *self._others):
            device.run_until(time_us)

    def start_request(self, *, is_reading: bool) -> int:
        """Move time on to when the host sends this request. Return when its reply is overdue."""
        if not is_reading:
            return self._device.now_us + _RETRY_US
        device = self._device
        # The rest of a tick's readings follow the first at once, or that one would go stale.
        follows, device.reading_is_due = device.reading_is_due, False
        self.run_until(device.now_us if follows else max(self._next_read_us, device.now_us))
        if device is self._first:
            for other in self._others:
                other.reading_is_due = True
        device.asked_us, self._next_read_us = device.now_us, device.now_us + self._period_us
        return self._next_read_us


def pace(
    device: SimulatedDevice, all_devices: Sequence[SimulatedDevice] = ()
) -> RealTime | Lockstep:
    return Lockstep(device, all_devices) if device.lockstep else RealTime(device)
