"""Turns a bug in a plug-in's driver into a Fault, so that every device is still stopped."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from sim2wire.hardware.device import Device, DeviceDescription, Reading, Status
from sim2wire.spec.errors import Fault, Sim2WireError, one_line

_log = logging.getLogger(__name__)


class CheckedDevice(Device):
    """Wraps the device of a plug-in's driver, and checks what it returns and raises."""

    def __init__(self, name: str, open_device: Callable[[], Device]) -> None:
        """`name` is the device's name in robot.toml."""
        self._name = name
        self._last_number: int | None = None
        with self._errors_as_faults("open"):
            self.unchecked = open_device()
            self._description = self.unchecked.describe()
        # Calibrations, zeros and preflight passes are found by it, and must not be shared.
        if not self._description.identity:
            raise self._fault("gave no identity, such as a serial number")

    @property
    def damaged_frames(self) -> int:
        return self.unchecked.damaged_frames

    def describe(self) -> DeviceDescription:
        return self._description

    def read(self, timeout_s: float) -> Reading | None:
        with self._errors_as_faults("read"):
            # An earlier device may have used up the tick's time.
            reading = self.unchecked.read(max(timeout_s, 0.0))
            if reading is None:
                return None
            self._check(reading)
            self._last_number = reading.number
            received_s = reading.received_s or time.monotonic()
            return reading._replace(status=Status(reading.status), received_s=received_s)

    def _check(self, reading: Reading) -> None:
        sensors, actuators = self._description.sensors, self._description.actuators
        if (len(reading.sensors), len(reading.applied)) != (len(sensors), len(actuators)):
            raise self._fault("gave a reading that doesn't have one value for each channel")
        if reading.number == self._last_number:
            raise self._fault("gave two readings with the same number")
        for channel, value in zip(sensors, reading.sensors, strict=True):
            if channel.kind == "encoder" and not float(value).is_integer():
                raise self._fault(f"gave {value:g} for {channel.name}, which must be whole counts")

    def send_dummy_command(self, reading: Reading) -> None:
        with self._errors_as_faults("send_dummy_command"):
            self.unchecked.send_dummy_command(reading)

    def arm(self) -> None:
        with self._errors_as_faults("arm"):
            self.unchecked.arm()

    def arming_steps(self) -> Iterator[None] | None:
        with self._errors_as_faults("arming_steps"):
            steps = self.unchecked.arming_steps()
        return steps and self._checked_steps(steps)

    def _checked_steps(self, steps: Iterator[None]) -> Iterator[None]:
        with self._errors_as_faults("arming_steps"):
            yield from steps

    def write(self, reading: Reading, command: Sequence[float]) -> None:
        with self._errors_as_faults("write"):
            self.unchecked.write(reading, command)

    def halt(self) -> None:
        with suppress(Exception):  # `stop` always follows, and reports a failure.
            self.unchecked.halt()

    def stop(self) -> bool:
        try:
            with self._errors_as_faults("stop"):
                return self.unchecked.stop()
        except Sim2WireError as error:
            _log.warning("%s", error)
            return False

    @contextmanager
    def _errors_as_faults(self, method: str) -> Iterator[None]:
        try:
            yield
        except Sim2WireError:
            raise
        except Exception as error:  # A plug-in's code may raise anything.
            reason = f"{type(error).__name__}: {one_line(error)}"
            raise self._fault(f"failed in `{method}` ({reason})") from error

    def _fault(self, problem: str) -> Fault:
        return Fault(
            "device",
            f"The driver of the device {self._name} {problem}.",
            "Check the device's port and cable. If they are fine, tell the driver's author.",
        )
