"""A base class for the byte-level mock of a device whose requests are lines of text."""

import math
from collections.abc import Sequence

from sim2wire.hardware.device import CLOCK_MODULUS, MICROSECONDS, Status
from sim2wire.hardware.mock.counters import Counters
from sim2wire.hardware.mock.device import PlannedFaults, SimulatedDevice
from sim2wire.hardware.mock.faults import Faults
from sim2wire.hardware.mock.plant import Plant
from sim2wire.spec.robot import Robot

_MAX_REQUEST_BYTES = 256


class SimulatedTextDevice(SimulatedDevice):
    """The mock of a device that only speaks when asked, and whose requests end in `terminator`.

    A subclass implements `reply`, and calls `measure`, `arm`, `drive` and `stop` from there. The
    injected faults of the line and of the sensors all work, and so does a reset. There is no
    lockstep mode.
    """

    terminator = b"\n"

    def __init__(
        self, plant: Plant, *, lockstep: bool, faults: Faults, seed: int, wiring_id: int = 0
    ) -> None:
        super().__init__(plant, lockstep=lockstep, faults=faults, seed=seed)
        self.wiring_id = wiring_id
        """0 unless a wiring fault is injected. Make it part of the mock's serial number."""
        self.is_told_of_arming = bool(self.description.actuators)
        self._unfinished_from_host = b""
        self._unfinished_from_line = b""
        self._watchdog_us = math.inf
        self._last_command_us = 0
        self.reset()
        self._sensed = self._sense()

    @classmethod
    def supported_faults(cls, faults: Faults, robot: Robot) -> frozenset[str]:
        supported = super().supported_faults(faults, robot)
        return supported | {"reset_at_s"} if robot.actuators and not faults.servo else supported

    def reply(self, request: bytes) -> bytes:
        """The device's reply to a request, or empty for none. `request` has no terminator."""
        raise NotImplementedError

    def measure(self) -> list[float]:
        """Take a reading: a value for each sensor channel, in whole counts for a joint."""
        self._mark_reading()
        self._sensed = self._sense()
        return self._sensed

    def arm(self, watchdog_s: float) -> None:
        """Obey `drive`, until `stop` is called or no command has come for `watchdog_s`."""
        self.device_status = Status.ARMED
        self._watchdog_us, self._last_command_us = watchdog_s * MICROSECONDS, self.now_us
        self.schedule_faults()

    def drive(self, command: Sequence[float]) -> None:
        """Apply a value to each actuator, if the device is armed."""
        if self.armed:
            self._command, self._last_command_us = list(command), self.now_us
            self._pins.drive(command)

    def stop(self) -> None:
        """Disarm, and put each actuator in its safe state."""
        if self.armed:
            self._disarm(Status.STOPPED)

    def reset(self) -> None:
        """Restart, as after a brown-out. The clock and incremental encoders start from 0."""
        self._booted_us = self.now_us
        self._counters = Counters(self.description, self._pins)
        self._disarm(Status.BOOTED)

    @property
    def time_us(self) -> int:
        """The time by the device's own clock."""
        return (self.now_us - self._booted_us) % CLOCK_MODULUS

    @property
    def applied(self) -> list[float]:
        """The command that each actuator is applying."""
        return self._command or list(self._pins.at_rest())

    @property
    def armed(self) -> bool:
        return self.device_status is Status.ARMED

    @property
    def status(self) -> str:
        return self.device_status.name.lower()

    def split_requests(self, data: bytes) -> list[bytes]:
        *requests, rest = (self._unfinished_from_host + data).split(self.terminator)
        self._unfinished_from_host = rest[-_MAX_REQUEST_BYTES:]
        return requests

    def receive(self, request: bytes) -> None:
        if self.plugged_in:
            self._inbound.send(request + self.terminator, self.now_us)
        self.run_until(self.now_us)

    def _disarm(self, status: Status) -> None:
        self.device_status = status
        self._command = []
        self._pins.drive(None)

    def _act_on(self, arrived: bytes) -> None:
        if self.now_us >= self._watchdog_due_us():
            self._disarm(Status.WATCHDOG)
        *requests, rest = (self._unfinished_from_line + arrived).split(self.terminator)
        self._unfinished_from_line = rest[-_MAX_REQUEST_BYTES:]
        for request in requests:
            if reply := self.reply(request):
                self._outbound.send(reply, self.now_us)

    def _watchdog_due_us(self) -> float:
        return self._last_command_us + self._watchdog_us if self.armed else math.inf

    def _sense(self) -> list[float]:
        return self._counters.sense()

    def _applied(self) -> list[float]:
        return self.applied

    def _own_faults(self) -> PlannedFaults:
        return [(self._faults.reset_at_s, self.reset)]
