"""The host's side of the wire protocol."""

import dataclasses
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from sim2wire.hardware.device import (
    LOCKSTEP_REPLY_S,
    NUMBER_MODULUS,
    Device,
    DeviceDescription,
    Reading,
    Status,
)
from sim2wire.hardware.link import Link, arrivals
from sim2wire.hardware.mcu import messages
from sim2wire.hardware.mcu.framing import Deframer
from sim2wire.hardware.mcu.messages import REPLY, Kind, Message
from sim2wire.spec.errors import Fault, InputError

T = TypeVar("T")

_RETRY_S = 0.1
_QUIET_S = 0.03
"""How long the host listens before it sends its first HELLO."""
# Opening the port resets an Uno for up to 3 s. The last, longer waits allow for a slow link.
_HELLO_WAITS_S = [_RETRY_S] * 35 + [0.5] * 3
_ATTEMPTS = 10
_STOP_ATTEMPTS = 5
_NO_TOKEN = 0
"""Arming returns a token that each command must carry. A device never accepts this one."""


class Microcontroller(Device):
    """A microcontroller on a link. The constructor does the handshake, which also disarms it."""

    def __init__(
        self,
        link: Link,
        now_s: Callable[[], float] = time.monotonic,
        on_text: Callable[[str], None] = lambda text: None,
    ) -> None:
        self._link, self._on_text = link, on_text
        self._now_s = now_s
        self._deframer = Deframer()
        self._sequence = 0
        self._token = _NO_TOKEN
        self._last_number: int | None = None
        self._reads_unanswered = 0
        self._asked_s = self._received_s = 0.0
        self._retry_s = _RETRY_S
        self._description = self._handshake()
        self._codec = messages.TickCodec(self._description)

    @property
    def damaged_frames(self) -> int:
        return self._deframer.damaged

    def describe(self) -> DeviceDescription:
        return self._description

    def read(self, timeout_s: float) -> Reading | None:
        self._reads_unanswered += 1
        payload = self._request(Kind.READ, b"", timeout_s)
        if payload is None:
            return None
        reading = self._decode(self._codec.decode_reading, payload, self._received_s)
        if reading.status is Status.EMERGENCY_STOP:
            raise Fault(
                "emergency-stop",
                "The emergency stop was pressed.",
                "When it is safe, release it and run again.",
            )
        if self._last_number is not None:
            # The device numbers its readings, so the number can't advance by more than the requests
            # that were sent. Any other change means that the device has restarted.
            taken = (reading.number - self._last_number) % NUMBER_MODULUS
            if not 0 < taken <= self._reads_unanswered:
                raise Fault(
                    "reset",
                    "The device restarted, so its encoders have lost their zeros.",
                    "Check its power supply.",
                )
        self._last_number, self._reads_unanswered = reading.number, 0
        return reading

    def send_dummy_command(self, reading: Reading) -> None:
        self._send(Kind.COMMAND, self._codec.encode_command(_NO_TOKEN, 0, reading.applied))

    def arm(self) -> None:
        for _ in range(_ATTEMPTS):
            # An ARM request must quote a fresh reading's number. That proves to the device that the
            # request was not delayed, and was not sent before a reset.
            if not (reading := self.read(self._retry_s)):
                continue
            if reply := self._request(
                Kind.ARM, messages.encode_number(reading.number), self._retry_s
            ):
                self._token = self._decode(messages.decode_number, reply)
                if self._token != _NO_TOKEN:
                    return
        raise Fault("link", "The device did not accept the request to arm.", "Check the cable.")

    def write(self, reading: Reading, command: Sequence[float]) -> None:
        self._send(Kind.COMMAND, self._codec.encode_command(self._token, reading.number, command))

    def halt(self) -> None:
        self._token = _NO_TOKEN
        with suppress(Fault):
            self._send(Kind.STOP, b"")

    def stop(self) -> bool:
        self._token = _NO_TOKEN
        try:
            return any(
                self._request(Kind.STOP, b"", self._retry_s) is not None
                for _ in range(_STOP_ATTEMPTS)
            )
        except Fault:
            return False

    def _say_hello(self) -> bytes:
        """Send HELLO until the device replies, and return the reply's payload.

        The port may lead to some other sketch, which could take our bytes for a command. So nothing
        is sent while unframed bytes are arriving, and a HELLO contains no text.
        """
        self._listen(_QUIET_S)
        for wait_s in _HELLO_WAITS_S:
            if self._deframer.unframed_bytes:
                self._listen(wait_s)
                continue
            self._sequence = messages.next_hello(self._sequence) - 1  # Sending adds 1.
            self._asked_s = self._now_s()
            if (reply := self._request(Kind.HELLO, b"", wait_s)) is not None:
                return reply
        if self._deframer.unframed_bytes:
            raise Fault(
                "link",
                f"No sim2wire device answers on {self._link.name}. Data keeps arriving, but it is "
                "not in sim2wire's frames.",
                "Check the baud rate, remove any Serial.print from the sketch, and run `sim2wire "
                "doctor`.",
            )
        raise self._no_answer()

    def _listen(self, seconds: float) -> None:
        """Receive for a while, and count afresh the bytes that are not in a frame."""
        self._deframer.unframed_bytes = 0
        for data in arrivals(self._link, seconds, self._now_s):
            self._replies(data)

    def _handshake(self) -> DeviceDescription:
        """Check the protocol's version, and ask the device for its identity and its channels."""
        payload = self._say_hello()
        self._retry_s = max(_RETRY_S, 2 * (self._received_s - self._asked_s))
        if payload and payload[0] != messages.VERSION:
            raise InputError(
                f"The device speaks protocol {payload[0]}, but this sim2wire speaks protocol "
                f"{messages.VERSION}. Update whichever is older: the firmware or sim2wire."
            )
        device, sensors, actuators = self._decode(messages.decode_identity, payload)
        if device.lockstep:
            self._retry_s = LOCKSTEP_REPLY_S
        channels = tuple(
            self._decode(
                messages.decode_channel,
                self._request_with_retries(Kind.CHANNEL, messages.encode_number(index)),
            )
            for index in range(sensors + actuators)
        )
        return dataclasses.replace(device, sensors=channels[:sensors], actuators=channels[sensors:])

    def _send(self, kind: Kind, payload: bytes) -> None:
        self._sequence = (self._sequence + 1) % NUMBER_MODULUS
        self._link.send(Message(kind, self._sequence, payload).to_frame())

    def _request(self, kind: Kind, payload: bytes, timeout_s: float) -> bytes | None:
        """Send a request, and return its reply's payload, or None if that doesn't come in time.

        Late replies to earlier requests are dropped.
        """
        self._send(kind, payload)
        deadline_s, wanted = self._now_s() + timeout_s, (kind | REPLY, messages.SILENCE)
        while True:
            data = self._link.receive(deadline_s - self._now_s())
            self._received_s = self._now_s()
            for answer, sequence, reply in self._replies(data):
                if sequence == self._sequence and answer in wanted:
                    return None if answer == messages.SILENCE else reply
            if self._received_s >= deadline_s:
                return None

    def _replies(self, data: bytes) -> list[Message]:
        """The messages that `data` completes. Any lines of text among them go to `on_text`."""
        found = messages.parse(self._deframer.feed(data))
        for message in found:
            if message.kind == messages.TEXT:
                self._on_text(messages.decode_text(message.payload))
        return found

    def _request_with_retries(self, kind: Kind, payload: bytes) -> bytes:
        for _ in range(_ATTEMPTS):
            if (reply := self._request(kind, payload, self._retry_s)) is not None:
                return reply
        raise self._no_answer()

    def _no_answer(self) -> Fault:
        return Fault(
            "link",
            f"No sim2wire device answers on {self._link.name}.",
            "Check the port, the baud rate, the firmware, and that no other host is connected.",
        )

    @staticmethod
    def _decode(decoder: Callable[..., T], *arguments: object) -> T:
        try:
            return decoder(*arguments)
        except messages.Malformed as error:
            raise Fault("link", f"The device sent {error}.", "Check its firmware.") from error
