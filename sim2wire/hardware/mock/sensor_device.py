"""A base class for the byte-level mock of a device that only answers requests for readings."""

import math

from sim2wire.hardware.mock.device import PlannedFaults, SimulatedDevice
from sim2wire.hardware.mock.faults import Faults
from sim2wire.hardware.mock.plant import Plant

_MAX_REQUEST_BYTES = 256


class SimulatedSensorDevice(SimulatedDevice):
    """The mock of a device that has no actuators, and whose requests end in `terminator`.

    A subclass only has to implement `reply`. The injected faults of the line and of the sensors all
    work. There is no lockstep mode.
    """

    terminator = b"\n"
    is_told_of_arming = False

    def __init__(
        self, plant: Plant, *, lockstep: bool, faults: Faults, seed: int, wiring_id: int = 0
    ) -> None:
        super().__init__(plant, lockstep=lockstep, faults=faults, seed=seed)
        self._sensed = self._sense()
        self._unfinished_from_host = b""
        self._unfinished_from_line = b""

    def reply(self, request: bytes) -> bytes:
        """The device's reply to a request, or empty for none. `request` has no terminator."""
        raise NotImplementedError

    def measure(self) -> list[float]:
        """Take a reading: a value for each sensor channel. Call it from `reply`."""
        self._mark_reading()
        self._sensed = self._sense()
        return self._sensed

    @property
    def armed(self) -> bool:
        return False

    @property
    def status(self) -> str:
        return "booted"

    def split_requests(self, data: bytes) -> list[bytes]:
        *requests, rest = (self._unfinished_from_host + data).split(self.terminator)
        self._unfinished_from_host = rest[-_MAX_REQUEST_BYTES:]
        return requests

    def receive(self, request: bytes) -> None:
        if self.plugged_in:
            self._inbound.send(request + self.terminator, self.now_us)
        self.run_until(self.now_us)

    def _act_on(self, arrived: bytes) -> None:
        *requests, rest = (self._unfinished_from_line + arrived).split(self.terminator)
        self._unfinished_from_line = rest[-_MAX_REQUEST_BYTES:]
        for request in requests:
            if reply := self.reply(request):
                self._outbound.send(reply, self.now_us)

    def _watchdog_due_us(self) -> float:
        return math.inf

    def _sense(self) -> list[float]:
        return list(self._pins.sense())

    def _applied(self) -> list[float]:
        return []

    def _own_faults(self) -> PlannedFaults:
        return []
