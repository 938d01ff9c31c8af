"""What every simulated device has: time, a line each way, periods and planted faults. No I/O."""

import math
import random
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from sim2wire.hardware.device import MICROSECONDS, describe_robot
from sim2wire.hardware.mock.faults import COMMON_FAULTS, SENSOR_FAULTS, Faults, FaultyPins
from sim2wire.hardware.mock.line import SimulatedLine, microseconds
from sim2wire.hardware.mock.plant import Plant
from sim2wire.spec.calibration import JointCalibration
from sim2wire.spec.robot import Robot

if TYPE_CHECKING:
    from sim2wire.hardware.mock.pacing import Lockstep


class PeriodTrace(NamedTuple):
    """A control period as the device saw it: the sensors at its start, the outputs at its end."""

    armed: bool
    command: list[float]
    sensors: list[float]
    reading: int | None
    """The number of the reading that gave `sensors`, if the host asked for one."""


class _Event(NamedTuple):
    time_us: int
    action: Callable[[], object]
    ends_a_fault: bool = False


PlannedFaults = list[tuple[float | None, Callable[[], object]]]
"""Faults: the seconds after arming at which each comes, or None, and what it does."""


class SimulatedDevice:
    """Its time, in microseconds from when it was made, moves only in `run_until`."""

    is_told_of_arming: ClassVar[bool] = True
    """If not, its timed faults count from when another of the robot's devices is armed."""

    def __init__(
        self, plant: Plant, *, lockstep: bool, faults: Faults, seed: int, wiring_id: int = 0
    ) -> None:
        """`wiring_id` is 0 unless a wiring fault is planted. It gives a miswired mock its own
        identity, so that it never uses the calibration or the preflight pass of a healthy one."""
        self.description, self.lockstep = describe_robot(plant.robot), lockstep
        self.on_period: Callable[[PeriodTrace], None] = lambda _: None
        self.now_us = 0
        self.asked_us = 0
        """In lockstep, when it was last asked for a reading."""
        self.reading_is_due = False
        """In lockstep, the robot's first device has been asked for one since."""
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
        """The keys of `faults` that it can act on, as the device that has `robot`'s channels."""
        on_this_device = {x for x in SENSOR_FAULTS if getattr(faults, x) in robot.sensor_channels}
        return COMMON_FAULTS | on_this_device

    def split_requests(self, data: bytes) -> list[Any]:
        """Cut the host's bytes into whole requests, and keep any rest for the next call.

        Planted faults then strike each request by itself.
        """
        raise NotImplementedError

    def receive(self, request: Any) -> None:
        """Put one of the host's requests on the line to the device, at the present time."""
        raise NotImplementedError

    def answer_in_lockstep(self, request: Any, pacer: "Lockstep") -> bytes:
        """Take a request, move time on until it is answered or overdue, and return the output."""
        raise NotImplementedError

    def accepts_baud(self, baud: int) -> bool:
        """Whether it can understand a host that has set its port to this baud rate."""
        return True

    def calibration(self) -> dict[str, JointCalibration]:
        """How each of its integrated actuators is really mounted."""
        return {}

    @property
    def armed(self) -> bool:
        raise NotImplementedError

    @property
    def status(self) -> str:
        """How it last stopped."""
        raise NotImplementedError

    @property
    def next_event_us(self) -> int:
        lines = self._inbound.next_due_us, self._outbound.next_due_us
        events = (event.time_us for event in self._events)
        return math.ceil(min(self._overdue_us, self._watchdog_due_us(), *lines, *events))

    def period(self) -> PeriodTrace:
        channels = zip(self.description.sensors, self._sensed, strict=True)
        sensors = [value * (channel.resolution or 1) for channel, value in channels]
        return PeriodTrace(self.armed, self._applied(), sensors, self._reading_number)

    def take_output(self) -> bytes:
        """The bytes that have reached the host since the last call."""
        output, self._output = self._output, b""
        return output

    def run_until(self, time_us: int) -> None:
        while (due_us := self.next_event_us) <= time_us:
            self._move_to(due_us)
            self._do_what_is_due()
        self._move_to(time_us)

    def _watchdog_due_us(self) -> float:
        raise NotImplementedError

    def _act_on(self, arrived: bytes) -> None:
        """Run the watchdog, and deal with these bytes, if there are any."""
        raise NotImplementedError

    def _sense(self) -> list[float]:
        raise NotImplementedError

    def _applied(self) -> list[float]:
        raise NotImplementedError

    def _own_faults(self) -> PlannedFaults:
        raise NotImplementedError

    @property
    def _overdue_us(self) -> int:
        """The host's readings mark the periods. Half a period after one was due, we mark it."""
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
        # Unarmed, a host may read flat out to time the link, which should make no periods.
        if self.armed or self.now_us - self._period_start_us >= self.description.period_us // 2:
            self._end_period(self.now_us)

    def _end_period(self, next_start_us: int) -> None:
        self._plant.end_period()
        self.on_period(self.period())
        self._period_start_us = next_start_us
        self._sensed, self._reading_number = self._sense(), None

    def schedule_faults(self) -> None:
        """Start the clock of the faults that are planned for some time after arming."""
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
        set_fault(True)
        if self._faults.lasts_s is not None:
            end_us = self.now_us + microseconds(self._faults.lasts_s)
            self._events.append(_Event(end_us, lambda: set_fault(False), ends_a_fault=True))

    def _set_unplugged(self, unplugged: bool) -> None:
        self.plugged_in = not unplugged
