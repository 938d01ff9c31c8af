"""The base class of every simulated device. No I/O."""

import math
import random
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from sim2wire.hardware.device import MICROSECONDS, describe_robot
from sim2wire.hardware.mock.faults import COMMON_FAULTS, SENSOR_FAULTS, Faults, FaultyPins
from sim2wire.hardware.mock.line import SimulatedLine, microseconds
from sim2wire.hardware.mock.plant import Plant
from sim2wire.spec.calibration import JointCalibration
from sim2wire.spec.robot import Robot

if TYPE_CHECKING:
    from sim2wire.hardware.mock.pacing import Lockstep


class PeriodTrace(NamedTuple):
    """One control period as the device saw it: the sensors at its start, the outputs at its end."""

    armed: bool
    command: list[float]
    sensors: list[float]
    reading: int | None
    """The number of the reading that gave `sensors`, if the host asked for one."""


class _Event(NamedTuple):
    """The start or the end of an injected fault, at a simulated time."""

    time_us: int
    action: Callable[[], object]
    ends_a_fault: bool = False


PlannedFaults = list[tuple[float | None, Callable[[], object]]]
"""For each timed fault: how many seconds after arming it starts (None for never), and its action.
"""


class SimulatedDevice:
    """A mock of one device: a clock, a serial line in each direction, and the injected faults.

    Its clock counts microseconds from its creation, and moves only in `run_until`.
    """

    is_told_of_arming = True
    """Whether the mock knows when it is armed.

    If it doesn't, its timed faults count from when another of the robot's devices is armed.
    """

    def __init__(
        self, plant: Plant, *, lockstep: bool, faults: Faults, seed: int, wiring_id: int = 0
    ) -> None:
        """`wiring_id` is 0 unless a wiring fault is injected.

        It gives a miswired mock its own identity, so that it never uses the calibration or the
        preflight pass of a healthy one.
        """
        self.description = describe_robot(plant.robot)
        self.lockstep = lockstep
        self.on_period: Callable[[PeriodTrace], None] = lambda _: None
        self.now_us = 0
        self.last_read_request_us = 0
        """In lockstep, when the host last asked this device for a reading."""
        self.reading_is_due = False
        """In lockstep, True if this tick has read the robot's first device, but not yet this one.
        """
        self.plugged_in = True
        self._plant, self._faults = plant, faults
        self._pins = FaultyPins(plant, faults)
        self._rng = random.Random(seed)
        self._inbound = SimulatedLine(faults, self._rng, to_host=False)
        self._outbound = SimulatedLine(faults, self._rng, to_host=True)
        self._output = b""
        self._events: list[_Event] = []
        self._period_start_us = 0
        self._sensed: list[float] = []
        self._reading_number: int | None = None

    @classmethod
    def supported_faults(cls, faults: Faults, robot: Robot) -> frozenset[str]:
        """The keys of `faults` that apply to this device, which has the channels of `robot`."""
        on_this_device = {x for x in SENSOR_FAULTS if getattr(faults, x) in robot.sensor_channels}
        return COMMON_FAULTS | on_this_device

    def split_requests(self, data: bytes) -> list[Any]:
        """Split the host's bytes into whole requests, and keep any remainder for the next call.

        Injected faults then affect each request separately.
        """
        raise NotImplementedError

    def receive(self, request: Any) -> None:
        """Put one of the host's requests on the line to the device, at the present time."""
        raise NotImplementedError

    def answer_in_lockstep(self, request: Any, pacer: "Lockstep") -> bytes:
        """Take a request, advance time until it is answered or overdue, and return the output."""
        raise NotImplementedError

    def accepts_baud(self, baud: int) -> bool:
        """Whether the device can understand a host whose port is set to this baud rate."""
        return True

    def calibration(self) -> dict[str, JointCalibration]:
        """How each of the device's integrated actuators is really mounted."""
        return {}

    @property
    def armed(self) -> bool:
        raise NotImplementedError

    @property
    def status(self) -> str:
        """One of `booted`, `armed`, `stopped`, `watchdog` and `emergency-stop`."""
        raise NotImplementedError

    @property
    def next_event_us(self) -> int:
        """The next time at which anything happens, unless the host sends something first."""
        lines = self._inbound.next_due_us, self._outbound.next_due_us
        events = (event.time_us for event in self._events)
        return math.ceil(min(self._overdue_us, self._watchdog_due_us(), *lines, *events))

    def period(self) -> PeriodTrace:
        """The trace of the current control period so far."""
        channels = zip(self.description.sensors, self._sensed, strict=True)
        sensors = [value * (channel.resolution or 1) for channel, value in channels]
        return PeriodTrace(self.armed, self._applied(), sensors, self._reading_number)

    def take_output(self) -> bytes:
        """The bytes that have reached the host since the last call."""
        output, self._output = self._output, b""
        return output

    def run_until(self, time_us: int) -> None:
        """Advance the clock and the plant to `time_us`, handling each event on the way."""
        while (due_us := self.next_event_us) <= time_us:
            self._move_to(due_us)
            self._do_what_is_due()
        self._move_to(time_us)

    def _watchdog_due_us(self) -> float:
        """When the watchdog will expire. Infinity if it is not running."""
        raise NotImplementedError

    def _act_on(self, arrived: bytes) -> None:
        """Check the watchdog, and handle the bytes that have arrived from the host, if any."""
        raise NotImplementedError

    def _sense(self) -> list[float]:
        raise NotImplementedError

    def _applied(self) -> list[float]:
        raise NotImplementedError

    def _own_faults(self) -> PlannedFaults:
        """The timed faults that are specific to this kind of device."""
        raise NotImplementedError

    @property
    def _overdue_us(self) -> int:
        """When to end the current period if the host doesn't ask for a reading.

        Normally each reading ends a period. If one is half a period late, the device ends the
        period itself.
        """
        return self._period_start_us + self.description.period_us * 3 // 2

    def _move_to(self, time_us: int) -> None:
        if time_us > self.now_us:
            self._plant.advance((time_us - self.now_us) / MICROSECONDS)
            self.now_us = time_us

    def _do_what_is_due(self) -> None:
        for event in [event for event in self._events if event.time_us <= self.now_us]:
            self._events.remove(event)
            event.action()
        arrived = self._inbound.take(self.now_us)
        self._act_on(arrived if self.plugged_in else b"")
        leaving = self._outbound.take(self.now_us)
        self._output += leaving if self.plugged_in else b""
        if self.now_us >= self._overdue_us:
            self._end_period(self._period_start_us + self.description.period_us)

    def _mark_reading(self) -> None:
        """Record that the host asked for a reading, which normally starts a new period."""
        # Before arming, a host may time the link by reading as fast as it can. Those readings must
        # not each count as a period.
        if self.armed or self.now_us - self._period_start_us >= self.description.period_us // 2:
            self._end_period(self.now_us)

    def _end_period(self, next_start_us: int) -> None:
        self._plant.end_period()
        self.on_period(self.period())
        self._period_start_us = next_start_us
        self._sensed, self._reading_number = self._sense(), None

    def schedule_faults(self) -> None:
        """Start the timers of the faults that occur some time after arming."""
        faults = self._faults
        self._events = [event for event in self._events if event.ends_a_fault]
        backlog_us = microseconds(faults.backlog_s)
        planned: PlannedFaults = [
            (faults.backlog_at_s, lambda: self._inbound.hold_until(self.now_us + backlog_us)),
            (faults.unplug_at_s, lambda: self._begin(self._set_unplugged)),
            (faults.sensor_at_s, lambda: self._begin(self._pins.set_failing)),
        ]
        for at_s, action in self._own_faults() + planned:
            if at_s is not None:
                self._events.append(_Event(self.now_us + microseconds(at_s), action))

    def _begin(self, set_fault: Callable[[bool], None]) -> None:
        """Switch a fault on. If `lasts_s` is set, schedule switching it off."""
        set_fault(True)
        if self._faults.lasts_s is not None:
            end_us = self.now_us + microseconds(self._faults.lasts_s)
            self._events.append(_Event(end_us, lambda: set_fault(False), ends_a_fault=True))

    def _set_unplugged(self, unplugged: bool) -> None:
        self.plugged_in = not unplugged
