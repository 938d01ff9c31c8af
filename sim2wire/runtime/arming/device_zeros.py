"""The zeros of one device's incremental encoders, and the record that keeps them between runs."""

import hashlib
import logging
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import Field

from sim2wire._util.files import read_json, write_atomically
from sim2wire._util.user_folders import state_folder
from sim2wire.hardware.device import (
    CLOCK_MODULUS,
    MICROSECONDS,
    Device,
    Reading,
    Status,
    read_with_retries,
)
from sim2wire.runtime.arming.zeroing import Zeros
from sim2wire.runtime.clock import Ticker, clock_for
from sim2wire.spec.calibration import Calibration, SensorCorrection
from sim2wire.spec.channels import COUNTER_MODULUS, JointChannel, wrap
from sim2wire.spec.errors import Fault, InputError
from sim2wire.spec.robot import BOARD, Robot
from sim2wire.spec.validation import Record, validate

_log = logging.getLogger(__name__)
# If the reading number has advanced by no more than this since the last run, the device hasn't
# reset.
_MAX_UNSEEN_READINGS = 64
# Otherwise, its clock must agree with the host's, to within this fraction of the time since the
# last run plus `_CLOCK_ERROR_S`.
_CLOCK_ERROR_FRACTION = 0.01
_CLOCK_ERROR_S = 2.0
_MAX_COMPARABLE_S = 6000  # After longer than this, a clock that restarted might agree by chance.
_SPEED_WINDOW_S = 0.1  # How long the joints' speeds are measured for, after a run.
_COASTING_S = 1.0  # A joint that is still moving is assumed to coast for this long.


class _LastRun(Record):
    """The record that the last run on this device stored."""

    format: Literal[1] = 1
    zeros: Zeros
    """The encoders' zeros, in the device's own counts, before any calibration."""
    displaced: dict[str, float | None]
    """How far each joint was left from its rest pose, or None if that isn't known."""
    offsets: Zeros = Field(default_factory=dict)
    """How far each joint that was left nearly at rest was from it, in the device's own counts."""
    reading_number: int = 0
    device_time_us: int = 0
    host_time_s: float = 0.0
    """This and the two fields above describe one reading. They reveal a later reset."""


class DeviceZeros:
    """The zeros of one device's encoders. Each device has its own, because each resets alone."""

    def __init__(
        self,
        name: str,
        robot: Robot,
        device: Device,
        calibration: Calibration,
        returns_to_rest: Sequence[str],
    ) -> None:
        """`robot` is the part of the robot that is on the device called `name`."""
        self._name, self._robot, self._device = name, robot, device
        self._corrections = calibration.board.sensors if calibration.board else {}
        self._returns_to_rest = returns_to_rest
        self._encoders = incremental_encoders(robot)
        self._channels = [each.name for each in device.describe().sensors]
        self._first_reading = read_with_retries(device)
        self.zeros: Zeros = {}
        self.displaced: dict[str, float | None] = {}
        """The joints that have no zero and may be out of the rest pose, with their distances."""
        self._offsets: Zeros = {}
        """For the other joints with no zero: how far from rest they were left, in counts."""

    @property
    def positions(self) -> dict[str, float]:
        """The position of each joint that has a stored zero, at the time of connecting."""
        return {name: self._position(name, self._first_reading) for name in self.zeros}

    def forget(self) -> None:
        """Discard all that the last run stored."""
        self.zeros, self.displaced, self._offsets = {}, {}, {}

    def distrust(self, names: Iterable[str]) -> None:
        """Discard the zeros of encoders that may have miscounted. Their joints may be anywhere."""
        for name in self.zeros.keys() & names:
            del self.zeros[name]
            self.displaced[name] = None

    def finish(self, fault: Fault | None) -> None:
        """Store where the joints were left."""
        if not (self.zeros or self.displaced):
            return
        if fault and self._name != BOARD and fault.cause in ("reset", "link", "device"):
            # Unlike our firmware, a plug-in's device may not show later that it has restarted.
            self.distrust(self._encoders)
            self._save(self._first_reading, self.displaced, {})
            return
        if fault and fault.cause in ("reset", "link"):
            return  # The record from `keep` stands, and says that the positions are unknown.
        if fault and fault.cause in ("jump", "frozen"):
            self.distrust([fault.channel] if fault.channel else self._encoders)
        displaced, offsets = dict(self.displaced), dict(self._offsets)
        with suppress(Fault):
            first, last = self._watch()
            for name in self.zeros:
                encoder, position = self._encoders[name], self._position(name, last)
                moved = position - self._position(name, first)
                farthest = abs(position) + abs(moved) * _COASTING_S / _SPEED_WINDOW_S
                if farthest > encoder.still_within:
                    displaced[name] = position
                else:  # Without this offset, the zero could drift a little with every run.
                    offsets[name] = position / encoder.resolution
            self._save(last, displaced, offsets)

    def keep(self, resting: Zeros) -> Zeros:
        """Give a zero to each encoder that has none, store the zeros, and return them."""
        found = {x: resting[x] - self._offsets.pop(x, 0) for x in self._encoders}
        self.zeros = found | self.zeros
        # Mark every position as unknown, in case this process is killed before `finish`.
        self._save(read_with_retries(self._device), dict.fromkeys(self._encoders), {})
        return self.zeros

    def restore(self) -> None:
        """Load the zeros that are still valid, and find which other joints may be displaced."""
        if self._device.describe().never_driven:
            return
        last_run = self._load()
        if last_run and self._has_not_reset_since(last_run):
            known = last_run.zeros.keys() & self._encoders.keys()
            self.zeros = {name: round(last_run.zeros[name] * self._scale(name)) for name in known}
        lost = [x for x in self._encoders if x not in (*self.zeros, *self._returns_to_rest)]
        displaced = last_run.displaced if last_run else self._displaced_since_reset()
        self.displaced = {name: displaced[name] for name in lost if name in displaced}
        offsets = last_run.offsets if last_run else {}
        self._offsets = {x: round(offsets[x] * self._scale(x)) for x in lost if x in offsets}

    def _has_not_reset_since(self, last_run: _LastRun) -> bool:
        """Whether the device has certainly kept running since the last run.

        Its status isn't enough: it may have reset, and then been armed by another program.
        """
        reading = self._first_reading
        if reading.status is Status.BOOTED:
            return False
        if self._device.describe().lockstep:  # Its clock stands still between runs.
            return True
        if 0 < reading.number - last_run.reading_number <= _MAX_UNSEEN_READINGS:
            return True
        elapsed_s = time.time() - last_run.host_time_s
        expected_us = last_run.device_time_us + round(elapsed_s * MICROSECONDS)
        error_s = abs(wrap(reading.time_us - expected_us, CLOCK_MODULUS)) / MICROSECONDS
        allowed_s = _CLOCK_ERROR_S + _CLOCK_ERROR_FRACTION * elapsed_s
        return 0 <= elapsed_s <= _MAX_COMPARABLE_S and error_s <= allowed_s

    def _displaced_since_reset(self) -> dict[str, float | None]:
        """The joints that have moved since the device's reset. Used when there is no record."""
        if self._first_reading.status is Status.BOOTED:
            return {}
        counts = dict(zip(self._channels, self._first_reading.sensors, strict=True))
        moved = {name: self._distance(name, counts[name], 0) for name in self._encoders}
        return {x: y for x, y in moved.items() if abs(y) > self._encoders[x].still_within}

    def _watch(self) -> tuple[Reading, Reading]:
        """Return two readings, `_SPEED_WINDOW_S` apart."""
        first = last = read_with_retries(self._device)
        ticker = Ticker(clock_for(self._device.describe()), self._robot.period_s)
        while ticker.wait() * ticker.period_s < _SPEED_WINDOW_S:
            last = self._device.read(ticker.reply_timeout_s()) or last
        return first, last

    def distances(self, resting: Zeros) -> dict[str, float]:
        """How far from its rest pose each joint with a zero is, if the sensors read `resting`."""
        return {x: self._distance(x, resting[x], zero) for x, zero in self.zeros.items()}

    def _position(self, name: str, reading: Reading) -> float:
        counts = reading.sensors[self._channels.index(name)]
        return self._distance(name, counts, self.zeros[name])

    def _distance(self, name: str, counts: float, zero: float) -> float:
        """How far `counts` is from `zero`, in the encoder's unit."""
        encoder = self._encoders[name]
        return wrap(wrap(int(counts - zero), COUNTER_MODULUS), encoder.modulus) * encoder.resolution

    def _scale(self, name: str) -> float:
        return self._corrections.get(name, SensorCorrection()).scale or 1.0

    def _path(self) -> Path:
        identity = self._device.describe().identity
        if self._name != BOARD:  # Devices from different makers may have the same serial number.
            identity = f"{self._name}:{identity}"
        return (
            state_folder() / "zeros" / f"{hashlib.sha256(identity.encode()).hexdigest():.32}.json"
        )

    def _load(self) -> _LastRun | None:
        try:
            path = self._path()
            return validate(_LastRun, read_json(path), str(path)) if path.exists() else None
        except OSError:
            return None
        except InputError:  # A damaged record says nothing of where the joints are.
            return _LastRun(zeros={}, displaced=dict.fromkeys(self._encoders))

    def _save(self, reading: Reading, displaced: dict[str, float | None], offsets: Zeros) -> None:
        last_run = _LastRun(
            zeros={name: zero / self._scale(name) for name, zero in self.zeros.items()},
            displaced=displaced,
            offsets={name: offset / self._scale(name) for name, offset in offsets.items()},
            reading_number=reading.number,
            device_time_us=reading.time_us,
            host_time_s=time.time(),
        )
        try:
            write_atomically(self._path(), last_run.model_dump_json().encode(), shared=True)
        except OSError as error:
            _log.warning(
                "Can't store the encoders' zeros in %s (%s). Put the robot back in its rest pose "
                "before its next run.",
                error.filename,
                error.strerror,
            )


def incremental_encoders(robot: Robot) -> dict[str, JointChannel]:
    """The joint channels whose position matters, and is only known once they have a zero."""
    return {
        x: each
        for x, each in robot.joint_channels.items()
        if not (each.absolute or each.speed_only)
    }
