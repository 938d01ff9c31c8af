"""Serve simulated devices on their ports."""

import os
import select
import time
from collections.abc import Mapping

from sim2wire.hardware.mock.device import SimulatedDevice
from sim2wire.hardware.mock.pacing import pace
from sim2wire.hardware.mock.ports import MockPort, Pty
from sim2wire.spec.interrupts import StopRequest

_STOP_POLL_S = 0.05
_TRANSMIT_BUFFER_BYTES = 65_536


class _ServedDevice:
    """Carries bytes between one simulated device and its port."""

    def __init__(
        self, device: SimulatedDevice, port: MockPort, all_devices: list[SimulatedDevice]
    ) -> None:
        self.port = port
        self.outgoing = b""
        self.plugged_in = True
        self.pacing = pace(device, all_devices)
        self._device = device

    def turn(self, readable: bool, now_s: float) -> None:
        """Pass the host's bytes to the device, advance its time, and send its output."""
        data = self.port.read() if readable else b""
        self.outgoing += self.pacing.exchange(data if data and self._baud_matches() else b"", now_s)
        if self._device.plugged_in != self.plugged_in:
            self.plugged_in = self._device.plugged_in
            (self.port.plug_in if self.plugged_in else self.port.unplug)()
        self.outgoing = self._transmit() if self.plugged_in and self.outgoing else b""

    def _baud_matches(self) -> bool:
        """Whether the device can understand bytes at the baud rate that the host has set."""
        baud = self.port.host_baud() if isinstance(self.port, Pty) else None
        return baud is None or self._device.accepts_baud(baud)

    def _transmit(self) -> bytes:
        """Send what the port accepts, and return the rest. As on a UART, unread bytes get lost."""
        try:
            return self.outgoing[os.write(self.port.fileno(), self.outgoing) :]
        except BlockingIOError:
            return self.outgoing[-_TRANSMIT_BUFFER_BYTES:]
        except OSError:
            return b""  # No host is connected.


def serve(ports: Mapping[SimulatedDevice, MockPort], stop: StopRequest) -> None:
    """Serve each device on its port until a stop is requested. The ports must be plugged in."""
    served = [_ServedDevice(device, port, list(ports)) for device, port in ports.items()]
    start_s = time.monotonic()
    while not stop.requested:
        due_s = start_s + min(each.pacing.next_due_s for each in served)
        wait_s = min(max(due_s - time.monotonic(), 0.0), _STOP_POLL_S)
        watched = [each.port for each in served if each.plugged_in]
        sending = [each.port for each in served if each.outgoing]
        readable, _, _ = select.select(watched, sending, [], wait_s)
        for each in served:
            each.turn(each.port in readable, time.monotonic() - start_s)
    for device in ports:
        if device.armed:  # Run on, so that the trace shows the watchdog stopping the robot.
            timing = device.description
            device.run_until(device.now_us + timing.watchdog_us + 2 * timing.period_us)
