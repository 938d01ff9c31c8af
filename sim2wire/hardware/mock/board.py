"""A simulated board in time: bytes in, bytes out, with a plant moving behind it. No I/O."""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

from sim2wire.hardware import messages
from sim2wire.hardware.device import MICROSECONDS, Status, describe_robot
from sim2wire.hardware.framing import Deframer
from sim2wire.hardware.mock.firmware import Firmware
from sim2wire.hardware.mock.plant import Plant
from sim2wire.spec.errors import InputError

_LOCKSTEP_PATIENCE_S = 2.0
"""A lockstep board whose host is silent for this long lets its watchdog run out."""


class Period(NamedTuple):
    """A control period as the board saw it: the sensors at its start, the outputs at its end."""

    armed: bool
    command: list[float]
    sensors: list[float]


class Board:
    """Every method takes the seconds since the board was made, so tests can set the time."""

    def __init__(self, plant: Plant, *, lockstep: bool = False) -> None:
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
        self._plant = plant
        self.on_period: Callable[[Period], None] = lambda _: None
        self._period_us = self.description.period_us
        self._now_us = 0
        self._period_start_us = 0
        self._last_heard_s = 0.0
        self.reset()

    def reset(self) -> None:
        """Restart the firmware, as a brown-out or the reset button does."""
        self._deframer = Deframer()
        self.firmware = Firmware(self.description, self._plant)
        self._sensed = self.firmware.sense()

    def receive(self, data: bytes, now_s: float) -> bytes:
        """Take bytes from the host, and return the bytes to send back."""
        self.pass_time(now_s)
        replies = []
        for request in messages.parse(self._deframer.feed(data)):
            self._last_heard_s = now_s
            if request.kind == messages.Kind.READ and not self.firmware.repeats_last(request):
                self._before_reading()
            was_armed = self._armed
            replies.append(self.firmware.handle(request, self._now_us))
            if self.description.lockstep and was_armed and not self._armed:
                self._step_a_period()  # So that the trace shows the stop.
        return b"".join(reply.to_frame() for reply in replies if reply)

    def pass_time(self, now_s: float) -> None:
        if self.description.lockstep:
            while now_s >= self.next_event_s:
                self._step_a_period()
            return
        now_us = round(now_s * MICROSECONDS)
        while now_us >= self._overdue_us:
            self._advance_to(self._overdue_us)
            self._end_period(self._period_start_us + self._period_us)
        self._advance_to(now_us)

    @property
    def next_event_s(self) -> float:
        """When `pass_time` next has something to do."""
        if self.description.lockstep:
            return self._last_heard_s + _LOCKSTEP_PATIENCE_S if self._armed else math.inf
        return min(self._overdue_us, self.firmware.watchdog_due_us) / MICROSECONDS

    @property
    def _armed(self) -> bool:
        return self.firmware.status is Status.ARMED

    @property
    def _overdue_us(self) -> int:
        """The host's readings mark the periods. Half a period after one was due, we mark it."""
        return self._period_start_us + self._period_us * 3 // 2

    def _before_reading(self) -> None:
        if self.description.lockstep:
            self._step_a_period()
        elif self._now_us - self._period_start_us >= self._period_us // 2:
            self._end_period(self._now_us)

    def _step_a_period(self) -> None:
        self._advance_to(self._now_us + self._period_us)
        self._end_period(self._now_us)

    def _advance_to(self, time_us: int) -> None:
        while self._now_us < time_us:
            stop_us = int(min(time_us, self.firmware.watchdog_due_us))
            self._plant.advance((stop_us - self._now_us) / MICROSECONDS)
            self._now_us = stop_us
            self.firmware.check_watchdog(stop_us)

    def _end_period(self, next_start_us: int) -> None:
        self._plant.end_period()
        channels = zip(self.description.sensors, self._sensed, strict=True)
        sensors = [value * (channel.resolution or 1) for channel, value in channels]
        self.on_period(Period(self._armed, self.firmware.applied, sensors))
        self._sensed = self.firmware.sense()
        self._period_start_us = next_start_us
