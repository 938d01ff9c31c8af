"""The device's side of the wire protocol, as real firmware implements it. No I/O and no clock."""

import math
from collections.abc import Sequence

from sim2wire.hardware.device import (
    CLOCK_MODULUS,
    NUMBER_MODULUS,
    DeviceDescription,
    Reading,
    Status,
)
from sim2wire.hardware.mcu import messages
from sim2wire.hardware.mcu.messages import Kind, Message
from sim2wire.hardware.mock.counters import Counters
from sim2wire.hardware.mock.plant import Pins
from sim2wire.spec.channels import COUNTER_MODULUS

_FRESH_PERIODS = 2
"""A command is dropped if the reading that it responds to is more than this many periods old."""


class SimulatedFirmware:
    """The firmware's state from one reset to the next. It boots disarmed, with encoders at zero."""

    status: Status

    def __init__(
        self, description: DeviceDescription, pins: Pins, *, near_wrap: bool = False
    ) -> None:
        """With `near_wrap`, the encoders and the reading number start just before they wrap."""
        self.description = description
        self._pins = pins
        self._codec = messages.TickCodec(description)
        first_count = COUNTER_MODULUS // 2 - 2 if near_wrap else 0
        self._counters = Counters(description, pins, first_count)
        self._token = 0
        self._last_request: tuple[int, int] | None = None
        self._reading_number = NUMBER_MODULUS - 100 if near_wrap else 0
        self._emergency_stop = False
        self.last_reading: Reading | None = None
        self._unanswered_since_us: int | None = None
        self._last_command_us = 0
        self._command_applied: list[float] = []
        self._disarm(Status.BOOTED)

    @property
    def watchdog_due_us(self) -> float:
        armed = self.status is Status.ARMED
        return self._last_command_us + self.description.watchdog_us if armed else math.inf

    def check_watchdog(self, now_us: int) -> None:
        if now_us >= self.watchdog_due_us:
            self._disarm(Status.WATCHDOG)

    def sense(self) -> list[float]:
        return self._counters.sense()

    @property
    def applied(self) -> list[float]:
        return self._command_applied or list(self._pins.at_rest())

    def set_emergency_stop(self, pressed: bool) -> None:
        self._emergency_stop = pressed
        if pressed:
            self._disarm(Status.EMERGENCY_STOP)

    def repeats_last(self, request: Message) -> bool:
        """Whether a request is a duplicate of the previous one. A duplicate is ignored."""
        return self._last_request == (request.kind, request.sequence)

    def handle(self, request: Message, now_us: int) -> Message | None:
        """Act on a request, and return the reply if it has one."""
        self.check_watchdog(now_us)
        if self.repeats_last(request):
            return None
        self._last_request = request.kind, request.sequence
        try:
            payload = self._answer(request, now_us)
        except messages.Malformed:
            return None
        return None if payload is None else request.reply(payload)

    def _answer(self, request: Message, now_us: int) -> bytes | None:
        if request.payload and request.kind in (Kind.HELLO, Kind.READ, Kind.STOP):
            return None
        match request.kind:
            case Kind.HELLO:
                self._stop()  # A new host doesn't know what the previous one left running.
                if self.status is Status.EMERGENCY_STOP and not self._emergency_stop:
                    self.status = Status.STOPPED
                return messages.encode_identity(self.description)
            case Kind.CHANNEL:
                channels = self.description.sensors + self.description.actuators
                index = messages.decode_number(request.payload)
                return messages.encode_channel(channels[index]) if index < len(channels) else None
            case Kind.READ:
                return self._codec.encode_reading(self._read(now_us))
            case Kind.ARM:
                token = self._arm(messages.decode_number(request.payload), now_us)
                return messages.encode_number(token)
            case Kind.COMMAND:
                self._command(*self._codec.decode_command(request.payload), now_us)
            case Kind.STOP:
                self._stop()
                return b""
        return None

    def _read(self, now_us: int) -> Reading:
        self._reading_number = (self._reading_number + 1) % NUMBER_MODULUS
        self._unanswered_since_us = now_us
        time_us = now_us % CLOCK_MODULUS
        reading = Reading(self._reading_number, time_us, self.status, self.sense(), self.applied)
        self.last_reading = reading
        return reading

    def _answers_latest_reading(self, number: int, now_us: int, within_us: int) -> bool:
        """Whether a request that quotes this reading's number may be accepted.

        The reading must be the latest, and no older than `within_us`. Each reading can be used only
        once, and a True result uses it up.
        """
        since_us = self._unanswered_since_us
        if since_us is None or number != self._reading_number or now_us - since_us > within_us:
            return False
        self._unanswered_since_us = None
        return True

    def _arm(self, reading_number: int, now_us: int) -> int:
        """Return a fresh token, or 0 to refuse."""
        fresh = self._answers_latest_reading(reading_number, now_us, self.description.watchdog_us)
        if self.status is Status.EMERGENCY_STOP or not fresh:
            return 0
        self._disarm(Status.STOPPED)
        self._token = self._token % (NUMBER_MODULUS - 1) + 1
        self.status, self._last_command_us = Status.ARMED, now_us
        return self._token

    def _command(self, token: int, number: int, values: Sequence[float], now_us: int) -> None:
        fresh_us = _FRESH_PERIODS * self.description.period_us
        if (
            self.status is Status.ARMED
            and token == self._token
            and all(map(math.isfinite, values))  # A clamp would let NaN through.
            and self._answers_latest_reading(number, now_us, fresh_us)
        ):
            limits = zip(self.description.actuators, values, strict=True)
            self._command_applied = [min(max(value, each.low), each.high) for each, value in limits]
            self._pins.drive(self._command_applied)
            self._last_command_us = now_us

    def _stop(self) -> None:
        if self.status is Status.ARMED:
            self._disarm(Status.STOPPED)

    def _disarm(self, status: Status) -> None:
        self.status = status
        self._command_applied = []
        self._pins.drive(None)
