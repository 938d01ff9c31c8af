"""Keep the zeros of a robot's incremental encoders from one run to the next.

An incremental encoder counts from wherever it was when its device was reset. If each run zeroed it
again, a joint that the last run had displaced would be taken to be in its rest pose, and the
joint's safe range would shift by that much.

So each run stores its zeros, and where it left the joints. The next run reuses the zeros if the
device hasn't reset. If it has, and a joint was left displaced, the operator must put the robot back
in its rest pose and say so.
"""

import hashlib
import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import Field

from sim2wire._util.files import read_json, write_atomically
from sim2wire._util.user_folders import state_folder
from sim2wire.hardware.device import (
    CLOCK_MODULUS,
    MICROSECONDS,
    Reading,
    Status,
    read_with_retries,
)
from sim2wire.runtime.arming.zeroing import Zeros
from sim2wire.runtime.clock import Ticker, clock_for
from sim2wire.runtime.connection import Connection
from sim2wire.spec.calibration import SensorCorrection
from sim2wire.spec.channels import COUNTER_MODULUS, wrap
from sim2wire.spec.differences import join_first_few
from sim2wire.spec.errors import Fault, InputError
from sim2wire.spec.policy_file.metadata import Metadata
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
_RETURN_TO_REST = (
    "Put the robot in its rest pose. Then confirm that at a terminal, or pass --at-rest."
)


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


class StoredZeros:
    """Chooses the zeros for a run, and stores them for the next one.

    Call `for_preflight` or `for_policy` before arming, and `finish` after the last stop. The
    `resting` parameter is what the sensors read now, with the robot still.
    """

    def __init__(self, metadata: Metadata, connection: Connection, *, at_rest: bool) -> None:
        """`at_rest` declares that the robot is in its rest pose now, so no record is read."""
        self._robot = robot = metadata.robot
        self._connection = connection
        self._returns_to_rest = metadata.preflight.returns_to_rest if metadata.preflight else []
        self._encoders = {
            name: encoder
            for name, encoder in robot.joint_channels.items()
            if not (encoder.absolute or encoder.speed_only)
        }
        self._zeros: Zeros = {}
        self._displaced: dict[str, float | None] = {}
        """The joints that have no zero and may be out of the rest pose, with their distances."""
        self._offsets: Zeros = {}
        """For the other joints with no zero: how far from rest they were left, in counts."""
        if self._encoders:
            assert connection.corrected_device
            self._board = connection.corrected_device
            self._channels = [each.name for each in self._board.describe().sensors]
            self._first_reading = read_with_retries(self._board)
            if not at_rest:
                self._restore()

    @property
    def positions(self) -> dict[str, float]:
        """The position of each joint that has a stored zero, at the time of connecting."""
        return {name: self._position(name, self._first_reading) for name in self._zeros}

    @property
    def doubt(self) -> Fault | None:
        """The Fault that prevents zeroing because the robot may be displaced, or None."""
        if not self._displaced:
            return None
        places = [
            f"the position of {name} is unknown"
            if distance is None
            else f"{name} is {self._format_distance(name, distance)} from its rest pose"
            for name, distance in self._displaced.items()
        ]
        problem = (
            "The robot may not be in its rest pose, and its encoders' zeros are lost, as happens "
            "when the microcontroller resets. According to the last run, "
            f"{join_first_few(places)}."
        )
        return Fault("displaced", problem, _RETURN_TO_REST)

    def confirm_at_rest(self) -> None:
        """Forget the last run, because the operator says that the robot is in its rest pose."""
        self._zeros, self._displaced, self._offsets = {}, {}, {}

    def distrust(self, names: Iterable[str]) -> None:
        """Discard the zeros of encoders that may have miscounted. Their joints may be anywhere."""
        for name in self._zeros.keys() & names:
            del self._zeros[name]
            self._displaced[name] = None

    def for_dry_run(self, resting: Zeros) -> Zeros:
        """Return the zeros for a dry run, which goes ahead even if the robot may be displaced.

        Trusted zeros are stored as for any run, because the operator may move the joints by hand.
        """
        return resting | self._zeros if self.doubt else self._keep(resting)

    def for_preflight(self, resting: Zeros) -> Zeros:
        """Return the zeros to use.

        Raises a Fault if a zero is in doubt or a joint is out of range.
        """
        if doubt := self.doubt:
            raise doubt
        for name, distance in self._distances(resting).items():
            low, high = self._encoders[name].range
            if not low <= distance <= high:
                place = f"{name} is {self._format_distance(name, distance)} from its rest pose"
                problem = f"The joint {place}, which is outside its range of {low:g} to {high:g}."
                fix = (
                    "Move the joint back by hand. If it is in its rest pose already, pass "
                    "--at-rest."
                )
                raise Fault("displaced", problem, fix, channel=name)
        return self._keep(resting)

    def for_policy(self, resting: Zeros) -> Zeros:
        """Return the zeros for a policy's run, with the checks of `for_preflight`.

        A joint that returns to rest by itself is zeroed again, in case its encoder slipped.
        """
        for name, distance in self._distances(resting).items():
            if name not in self._returns_to_rest:
                continue
            if abs(distance) > self._encoders[name].still_within:
                problem = (
                    f"The joint {name} should return to its rest pose by itself, but it is "
                    f"{self._format_distance(name, distance)} from there."
                )
                fix = (
                    "Check that the joint moves freely. If it is in its rest pose already, pass "
                    "--at-rest."
                )
                raise Fault("displaced", problem, fix, channel=name)
            del self._zeros[name]
        return self.for_preflight(resting)

    def finish(self, fault: Fault | None) -> None:
        """Store where the joints were left.

        Nothing is stored if the device is lost or has reset.
        """
        if not (self._zeros or self._displaced) or (fault and fault.cause in ("reset", "link")):
            return
        if fault and fault.cause in ("jump", "frozen"):
            self.distrust([fault.channel] if fault.channel else self._encoders)
        displaced, offsets = dict(self._displaced), dict(self._offsets)
        with suppress(Fault):
            first, last = self._watch()
            for name in self._zeros:
                encoder, position = self._encoders[name], self._position(name, last)
                moved = position - self._position(name, first)
                farthest = abs(position) + abs(moved) * _COASTING_S / _SPEED_WINDOW_S
                if farthest > encoder.still_within:
                    displaced[name] = position
                else:  # Without this offset, the zero could drift a little with every run.
                    offsets[name] = position / encoder.resolution
            self._save(last, displaced, offsets)

    def _keep(self, resting: Zeros) -> Zeros:
        """Give a zero to each encoder that has none, store the zeros, and return all of them."""
        if self._encoders:
            found = {x: resting[x] - self._offsets.pop(x, 0) for x in self._encoders}
            self._zeros = found | self._zeros
            # Mark every position as unknown, in case this process is killed before `finish`.
            self._save(read_with_retries(self._board), dict.fromkeys(self._encoders), {})
        return resting | self._zeros

    def _restore(self) -> None:
        """Load the zeros that are still valid, and find which other joints may be displaced."""
        if self._board.describe().never_driven:
            return
        last_run = self._load()
        if last_run and self._has_not_reset_since(last_run):
            known = last_run.zeros.keys() & self._encoders.keys()
            self._zeros = {name: round(last_run.zeros[name] * self._scale(name)) for name in known}
        lost = [x for x in self._encoders if x not in (*self._zeros, *self._returns_to_rest)]
        displaced = last_run.displaced if last_run else self._displaced_since_reset()
        self._displaced = {name: displaced[name] for name in lost if name in displaced}
        offsets = last_run.offsets if last_run else {}
        self._offsets = {x: round(offsets[x] * self._scale(x)) for x in lost if x in offsets}

    def _has_not_reset_since(self, last_run: _LastRun) -> bool:
        """Whether the device has certainly kept running since the last run.

        Its status isn't enough: it may have reset, and then been armed by another program.
        """
        reading = self._first_reading
        if reading.status is Status.BOOTED or not self._are_on_the_first_device():
            return False
        if self._board.describe().lockstep:  # Its clock stands still between runs.
            return True
        if 0 < reading.number - last_run.reading_number <= _MAX_UNSEEN_READINGS:
            return True
        elapsed_s = time.time() - last_run.host_time_s
        expected_us = last_run.device_time_us + round(elapsed_s * MICROSECONDS)
        error_s = abs(wrap(reading.time_us - expected_us, CLOCK_MODULUS)) / MICROSECONDS
        allowed_s = _CLOCK_ERROR_S + _CLOCK_ERROR_FRACTION * elapsed_s
        return 0 <= elapsed_s <= _MAX_COMPARABLE_S and error_s <= allowed_s

    def _are_on_the_first_device(self) -> bool:
        """Whether all the incremental encoders are on the first device.

        A combined reading has the first device's number and clock, so it can't show that another
        device has reset.
        """
        parts = self._robot.split_by_device().values()
        first = next(part for part in parts if not part.integrated_actuators)
        return self._encoders.keys() <= first.joint_channels.keys()

    def _displaced_since_reset(self) -> dict[str, float | None]:
        """The joints that have moved since the device's reset. Used when there is no record."""
        if self._first_reading.status is Status.BOOTED:
            return {}
        counts = dict(zip(self._channels, self._first_reading.sensors, strict=True))
        moved = {name: self._distance(name, counts[name], 0) for name in self._encoders}
        return {x: y for x, y in moved.items() if abs(y) > self._encoders[x].still_within}

    def _watch(self) -> tuple[Reading, Reading]:
        """Return two readings, `_SPEED_WINDOW_S` apart."""
        first = last = read_with_retries(self._board)
        ticker = Ticker(clock_for(self._board.describe()), self._robot.period_s)
        while ticker.wait() * ticker.period_s < _SPEED_WINDOW_S:
            last = self._board.read(ticker.reply_timeout_s()) or last
        return first, last

    def _distances(self, resting: Zeros) -> dict[str, float]:
        return {x: self._distance(x, resting[x], zero) for x, zero in self._zeros.items()}

    def _position(self, name: str, reading: Reading) -> float:
        counts = reading.sensors[self._channels.index(name)]
        return self._distance(name, counts, self._zeros[name])

    def _distance(self, name: str, counts: float, zero: float) -> float:
        """How far `counts` is from `zero`, in the encoder's unit."""
        encoder = self._encoders[name]
        return wrap(wrap(int(counts - zero), COUNTER_MODULUS), encoder.modulus) * encoder.resolution

    def _format_distance(self, name: str, distance: float) -> str:
        return f"{distance:.2g} {self._encoders[name].unit}"

    def _scale(self, name: str) -> float:
        corrections = self._connection.calibration.board
        return (corrections.sensors if corrections else {}).get(
            name, SensorCorrection()
        ).scale or 1.0

    def _path(self) -> Path:
        identity = self._board.describe().identity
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
            zeros={name: zero / self._scale(name) for name, zero in self._zeros.items()},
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
