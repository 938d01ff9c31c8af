"""Turns a bug in a plug-in's driver into a Fault, so that every device is still stopped."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from numbers import Integral, Real

from sim2wire.hardware.device import (
    CLOCK_MODULUS,
    MICROSECONDS,
    Device,
    DeviceDescription,
    Reading,
    Status,
)
from sim2wire.spec.channels import wrap
from sim2wire.spec.errors import Fault, Sim2WireError, one_line

_log = logging.getLogger(__name__)
# Between two readings, a running device's clock may fall behind the host's by this fraction of the
# interval, plus `_CLOCK_ERROR_S`.
_CLOCK_ERROR_FRACTION = 0.02
_CLOCK_ERROR_S = 0.1


class CheckedDevice(Device):
    """Wraps the device of a plug-in's driver, and checks what it returns and raises."""

    def __init__(self, name: str, open_device: Callable[[], Device]) -> None:
        """`name` is the device's name in robot.toml."""
        self._name = name
        self._last: Reading | None = None
        self._has_restarted = False
        with self._errors_as_faults("open"):
            self.unchecked = open_device()
            self._description = self.unchecked.describe()
        self._has_counters = any(
            each.kind == "encoder" and not each.absolute for each in self._description.sensors
        )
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
            asked_s = time.monotonic()
            # An earlier device may have used up the tick's time.
            reading = self.unchecked.read(max(timeout_s, 0.0))
            if reading is None:
                return None
            received_s = reading.received_s or time.monotonic()
            reading = reading._replace(status=Status(reading.status), received_s=received_s)
            self._check(reading)
            # After a restart, the counts are from another zero. So every later reading fails too.
            self._has_restarted = self._has_restarted or self._shows_a_restart(reading, asked_s)
            if self._has_restarted:
                raise Fault(
                    "reset", f"The device {self._name} restarted.", "Check its power supply."
                )
            self._last = reading
            return reading

    def _shows_a_restart(self, reading: Reading, asked_s: float) -> bool:
        if self._last is None or reading.status is not Status.BOOTED:
            return False
        if self._last.status is not Status.BOOTED:
            return True
        # The device has never been armed, so only its clock can show a restart.
        waited_s = asked_s - self._last.received_s
        expected_us = self._last.time_us + round(waited_s * MICROSECONDS)
        behind_s = wrap(expected_us - reading.time_us, CLOCK_MODULUS) / MICROSECONDS
        return self._has_counters and behind_s > _CLOCK_ERROR_S + _CLOCK_ERROR_FRACTION * waited_s

    def _check(self, reading: Reading) -> None:
        sensors, actuators = self._description.sensors, self._description.actuators
        if (len(reading.sensors), len(reading.applied)) != (len(sensors), len(actuators)):
            raise self._fault("gave a reading that doesn't have one value for each channel")
        if self._last and reading.number == self._last.number:
            raise self._fault("gave two readings with the same number")
        values = [*reading.sensors, *reading.applied, *reading.loads]
        if not (
            all(isinstance(each, Integral) for each in (reading.number, reading.time_us))
            and all(isinstance(each, Real) for each in values)
        ):
            raise self._fault("gave a reading with a field of the wrong type")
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
