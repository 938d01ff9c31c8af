"""Several devices as one. They tick together, and losing any of them stops them all."""

import dataclasses
import itertools
import time
from collections.abc import Callable, Sequence

from sim2wire.hardware.device import Device, DeviceDescription, Reading, Status
from sim2wire.spec.errors import InputError


class CompositeDevice(Device):
    """Several devices behind one `Device`, with their channels joined in order.

    A reading has the time and the number of the first device's reading.
    """

    def __init__(
        self, devices: Sequence[Device], now_s: Callable[[], float] = time.monotonic
    ) -> None:
        self._devices, self._now_s = devices, now_s
        parts = [device.describe() for device in devices]
        if len({(part.simulated, part.lockstep) for part in parts}) > 1:
            raise InputError(
                "These ports mix mocks with real devices, or lockstep mocks with real-time ones. "
                "Use the same kind on every port."
            )
        self._description = dataclasses.replace(
            parts[0],
            identity="+".join(part.identity for part in parts),
            sensors=tuple(channel for part in parts for channel in part.sensors),
            actuators=tuple(channel for part in parts for channel in part.actuators),
        )
        self._readings: list[Reading] = []

    @property
    def damaged_frames(self) -> int:
        return sum(device.damaged_frames for device in self._devices)

    def describe(self) -> DeviceDescription:
        return self._description

    def read(self, timeout_s: float) -> Reading | None:
        deadline_s = self._now_s() + timeout_s
        readings = [device.read(deadline_s - self._now_s()) for device in self._devices]
        self._readings = parts = [each for each in readings if each]
        if len(parts) < len(readings):
            return None
        return parts[0]._replace(
            status=next((x.status for x in parts if x.status is not Status.ARMED), Status.ARMED),
            sensors=[value for part in parts for value in part.sensors],
            applied=[value for part in parts for value in part.applied],
            received_s=parts[-1].received_s,
            loads=[value for part in parts for value in part.loads or [0.0] * len(part.applied)],
        )

    def send_dummy_command(self, reading: Reading) -> None:
        for device, part in zip(self._devices, self._readings, strict=True):
            device.send_dummy_command(part)

    def arm(self) -> None:
        # Read first, so that a fault in any device is raised before any device is armed.
        self.read(1.0)
        # Devices that are slow to arm go first and take turns. The quick ones go last, so that
        # their watchdogs don't expire while they wait.
        steps = {device: device.arming_steps() for device in self._devices}
        for _ in itertools.zip_longest(*filter(None, steps.values())):
            pass
        for device, own_steps in steps.items():
            if own_steps is None:
                device.arm()

    def write(self, reading: Reading, command: Sequence[float]) -> None:
        for device, part in zip(self._devices, self._readings, strict=True):
            device.write(part, command[: len(part.applied)])
            command = command[len(part.applied) :]

    def halt(self) -> None:
        for device in self._devices:
            device.halt()

    def stop(self) -> bool:
        # Tell them all to stop first. Waiting for a dead device must not delay stopping the others.
        self.halt()
        confirmations = [device.stop() for device in self._devices]
        return all(confirmations)


def as_one_device(devices: Sequence[Device]) -> Device:
    """Combine devices into one. A single device is returned as it is."""
    return CompositeDevice(devices) if len(devices) > 1 else devices[0]
