"""The host's side of the wire protocol."""

import dataclasses
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from sim2wire.hardware import messages
from sim2wire.hardware.device import Description, Reading
from sim2wire.hardware.framing import Deframer
from sim2wire.hardware.link import Link
from sim2wire.hardware.messages import NUMBER_MODULUS, REPLY, Kind, Message
from sim2wire.spec.errors import Fault, InputError

T = TypeVar("T")

_RETRY_S = 0.1
_BOOT_ATTEMPTS = 50  # Opening the port resets an Uno for up to 3 s.
_ATTEMPTS = 10
_STOP_ATTEMPTS = 5


class Microcontroller:
    """A `Device` at the far end of a link. Making one shakes hands, which also disarms it."""

    def __init__(self, link: Link, now_s: Callable[[], float] = time.monotonic) -> None:
        self._link = link
        self._now_s = now_s
        self._deframer = Deframer()
        self._sequence = 0
        self._token = 0
        self._last_number: int | None = None
        self._reads_unanswered = 0
        self._description = self._shake_hands()
        self._codec = messages.TickCodec(self._description)

    def describe(self) -> Description:
        return self._description

    def read(self, timeout_s: float) -> Reading | None:
        self._reads_unanswered += 1
        payload = self._ask(Kind.READ, b"", timeout_s)
        if payload is None:
            return None
        reading = self._decode(self._codec.decode_reading, payload)
        if self._last_number is not None:
            taken = (reading.number - self._last_number) % NUMBER_MODULUS
            if not 0 < taken <= self._reads_unanswered:
                raise Fault("reset", "The device restarted and lost its zero; check its power.")
        self._last_number, self._reads_unanswered = reading.number, 0
        return reading

    def arm(self) -> None:
        for _ in range(_ATTEMPTS):
            # Naming a fresh reading shows that this is neither late nor from before a reset.
            reading = self.read(_RETRY_S)
            reply = reading and self._ask(Kind.ARM, messages.encode_number(reading.number))
            if reply and (token := self._decode(messages.decode_number, reply)):
                self._token = token
                return
        raise Fault("link", "The device would not arm; check its emergency stop and the cable.")

    def write(self, reading: Reading, command: Sequence[float]) -> None:
        self._send(Kind.COMMAND, self._codec.encode_command(self._token, reading.number, command))

    def stop(self) -> bool:
        self._token = 0
        try:
            return any(self._ask(Kind.STOP) is not None for _ in range(_STOP_ATTEMPTS))
        except Fault:
            return False

    def _shake_hands(self) -> Description:
        payload = self._insist(Kind.HELLO, b"", _BOOT_ATTEMPTS)
        if payload and payload[0] != messages.VERSION:
            raise InputError(
                f"The device speaks protocol {payload[0]} and this sim2wire speaks "
                f"{messages.VERSION}; bring the older of the two up to date."
            )
        device, sensors, actuators = self._decode(messages.decode_identity, payload)
        channels = tuple(
            self._decode(
                messages.decode_channel,
                self._insist(Kind.CHANNEL, messages.encode_number(index), _ATTEMPTS),
            )
            for index in range(sensors + actuators)
        )
        return dataclasses.replace(device, sensors=channels[:sensors], actuators=channels[sensors:])

    def _send(self, kind: Kind, payload: bytes) -> None:
        self._sequence = (self._sequence + 1) % NUMBER_MODULUS
        self._link.send(Message(kind, self._sequence, payload).to_frame())

    def _ask(self, kind: Kind, payload: bytes = b"", timeout_s: float = _RETRY_S) -> bytes | None:
        """Send a request and return its reply. Late replies to earlier requests are dropped."""
        self._send(kind, payload)
        deadline_s = self._now_s() + timeout_s
        while True:
            data = self._link.receive(deadline_s - self._now_s())
            for reply in messages.parse(self._deframer.feed(data)):
                if reply.sequence == self._sequence and reply.kind == kind | REPLY:
                    return reply.payload
            if self._now_s() >= deadline_s:
                return None

    def _insist(self, kind: Kind, payload: bytes, attempts: int) -> bytes:
        for _ in range(attempts):
            if (reply := self._ask(kind, payload)) is not None:
                return reply
        raise Fault(
            "link",
            f"No sim2wire device answers on {self._link.name}; "
            "check the port, the baud rate and the firmware.",
        )

    @staticmethod
    def _decode(decoder: Callable[[bytes], T], payload: bytes) -> T:
        try:
            return decoder(payload)
        except messages.Malformed as error:
            raise Fault("link", f"The device sent {error}; check its firmware.") from error
