"""A simulated board in time: its line, its firmware and the plant that moves behind it. No I/O."""

import dataclasses
import math
import random
from collections.abc import Callable
from typing import NamedTuple

from sim2wire.hardware import messages
from sim2wire.hardware.device import CLOCK_MODULUS, MICROSECONDS, Status, describe_robot
from sim2wire.hardware.framing import Deframer
from sim2wire.hardware.messages import Kind, Message
from sim2wire.hardware.mock.faults import Faults, FaultyPins
from sim2wire.hardware.mock.firmware import Firmware
from sim2wire.hardware.mock.line import Line, microseconds
from sim2wire.hardware.mock.plant import Plant
from sim2wire.spec.errors import InputError

_CHATTER = b"rst:0x1 (POWERON_RESET)\r\nboot: ready\r\n\0\xf8\x80"
_BEFORE_WRAP_US = 3 * MICROSECONDS


class Period(NamedTuple):
    """A control period as the board saw it: the sensors at its start, the outputs at its end."""

    armed: bool
    command: list[float]
    sensors: list[float]
    reading: int | None
    """The number of the reading that gave `sensors`, if the host asked for one."""


class _Event(NamedTuple):
    time_us: int
    action: Callable[[], object]
    ends_a_fault: bool = False


class Board:
    """Its time, in microseconds from when it was made, moves only in `run_until`."""

    def __init__(
        self, plant: Plant, *, lockstep: bool = False, faults: Faults | None = None, seed: int = 0
    ) -> None:
        robot = plant.robot
        if (
            len(robot.sensors) > messages.MAX_SENSORS
            or len(robot.actuators) > messages.MAX_ACTUATORS
        ):
            raise InputError(
                f"{robot.name} has more channels than the wire protocol carries: "
                f"{messages.MAX_SENSORS} sensors and {messages.MAX_ACTUATORS} actuators."
            )
        self.description = dataclasses.replace(
            describe_robot(robot), identity=f"mock:{robot.name}", simulated=True, lockstep=lockstep
        )
        self.on_period: Callable[[Period], None] = lambda _: None
        self.now_us = 0
        self.plugged_in = True
        self._plant, self._faults = plant, faults or Faults()
        self._pins = FaultyPins(plant, self._faults)
        rng = random.Random(seed)
        self._inbound = Line(self._faults, rng, to_host=False)
        self._outbound = Line(self._faults, rng, to_host=True)
        self._output = b""
        self._events: list[_Event] = []
        self._emergency_stop = False
        self._period_start_us = 0
        self._reading_number: int | None = None
        self.reset()
        self._begin_period()

    @property
    def armed(self) -> bool:
        return self.firmware.status is Status.ARMED

    @property
    def next_event_us(self) -> int:
        due_us = min(
            self._overdue_us,
            self._inbound.next_due_us,
            self._outbound.next_due_us,
            (self.firmware.watchdog_due_us - self._clock_origin_us) / (1 + self._faults.drift),
            *(event.time_us for event in self._events),
        )
        return math.ceil(due_us)

    def reset(self, boot_s: float = 0.0) -> None:
        """Restart the firmware, as a brown-out does. It hears nothing until it has booted."""
        self.firmware = Firmware(self.description, self._pins, near_wrap=self._faults.near_wrap)
        self.firmware.set_emergency_stop(self._emergency_stop)
        self._deframer = Deframer()
        self._booted_us = self.now_us + microseconds(boot_s)
        self._clock_origin_us = self._faults.near_wrap * (CLOCK_MODULUS - _BEFORE_WRAP_US)
        self._clock_origin_us -= round(self.now_us * (1 + self._faults.drift))
        if self._faults.chatter:
            self._outbound.put(_CHATTER, self.now_us)

    def hear(self, request: Message) -> None:
        """The host sends a frame now."""
        if request[:2] == (Kind.HELLO, 1):  # A pty has no DTR, but this shows a port being opened.
            if self._faults.reset_on_open_s:
                self.reset(self._faults.reset_on_open_s)
            elif self._faults.chatter:
                self._outbound.put(_CHATTER, self.now_us)
        if self.plugged_in:
            self._inbound.send(request.to_frame(), self.now_us)
        self.run_until(self.now_us)

    def take_output(self) -> bytes:
        """The bytes that have reached the host since the last call."""
        output, self._output = self._output, b""
        return output

    def run_until(self, time_us: int) -> None:
        while (due_us := self.next_event_us) <= time_us:
            self._move_to(due_us)
            self._do_what_is_due()
        self._move_to(time_us)

    @property
    def _overdue_us(self) -> int:
        """The host's readings mark the periods. Half a period after one was due, we mark it."""
        return self._period_start_us + self.description.period_us * 3 // 2

    @property
    def _device_us(self) -> int:
        return self._clock_origin_us + math.ceil(self.now_us * (1 + self._faults.drift))

    def _move_to(self, time_us: int) -> None:
        if time_us > self.now_us:
            self._plant.advance((time_us - self.now_us) / MICROSECONDS)
            self.now_us = time_us

    def _do_what_is_due(self) -> None:
        due = [event for event in self._events if event.time_us <= self.now_us]
        for event in due:
            self._events.remove(event)
            event.action()
        self.firmware.check_watchdog(self._device_us)
        arrived = self._inbound.take(self.now_us)
        if self.plugged_in and self.now_us >= self._booted_us:
            for request in messages.parse(self._deframer.feed(arrived)):
                self._handle(request)
        leaving = self._outbound.take(self.now_us)
        self._output += leaving if self.plugged_in else b""
        if self.now_us >= self._overdue_us:
            self._end_period(self._period_start_us + self.description.period_us)

    def _handle(self, request: Message) -> None:
        is_reading = request.kind == Kind.READ and not self.firmware.repeats_last(request)
        # Unarmed, a host may read flat out to time the link, which should make no periods.
        well_spaced = self.now_us - self._period_start_us >= self.description.period_us // 2
        if is_reading and (self.armed or well_spaced):
            self._end_period(self.now_us)
        was_armed = self.armed
        if reply := self.firmware.handle(request, self._device_us):
            self._outbound.send(reply.to_frame(), self.now_us)
            if is_reading and (reading := self.firmware.last_reading):
                self._sensed, self._reading_number = list(reading.sensors), reading.number
        if self.armed and not was_armed:
            self._schedule_faults()

    def _begin_period(self) -> None:
        self._sensed = self.firmware.sense()
        self._reading_number = None

    def _end_period(self, next_start_us: int) -> None:
        self._plant.end_period()
        channels = zip(self.description.sensors, self._sensed, strict=True)
        sensors = [value * (channel.resolution or 1) for channel, value in channels]
        self.on_period(Period(self.armed, self.firmware.applied, sensors, self._reading_number))
        self._period_start_us = next_start_us
        self._begin_period()

    def _schedule_faults(self) -> None:
        faults = self._faults
        self._events = [event for event in self._events if event.ends_a_fault]
        backlog_us = microseconds(faults.backlog_s)
        for at_s, action in [
            (faults.reset_at_s, self.reset),
            (faults.backlog_at_s, lambda: self._inbound.hold_until(self.now_us + backlog_us)),
            (faults.unplug_at_s, lambda: self._begin(self._set_unplugged)),
            (faults.emergency_stop_at_s, lambda: self._begin(self._set_emergency_stop)),
            (faults.sensor_at_s, lambda: self._begin(self._pins.set_failing)),
        ]:
            if at_s is not None:
                self._events.append(_Event(self.now_us + microseconds(at_s), action))

    def _begin(self, set_fault: Callable[[bool], None]) -> None:
        set_fault(True)
        if self._faults.lasts_s is not None:
            end_us = self.now_us + microseconds(self._faults.lasts_s)
            self._events.append(_Event(end_us, lambda: set_fault(False), ends_a_fault=True))

    def _set_unplugged(self, unplugged: bool) -> None:
        self.plugged_in = not unplugged

    def _set_emergency_stop(self, pressed: bool) -> None:
        self._emergency_stop = pressed
        self.firmware.set_emergency_stop(pressed)
