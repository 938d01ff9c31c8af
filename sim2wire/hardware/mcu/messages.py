"""The messages of the wire protocol, as docs/reference/protocol.md specifies them. No I/O.

A decoder raises `Malformed` for a payload that has the wrong length or an unknown code.
"""

import enum
import itertools
import re
import struct
from collections.abc import Sequence
from typing import Any, Final, NamedTuple

from sim2wire.hardware.device import (
    NUMBER_MODULUS,
    ChannelDescription,
    DeviceDescription,
    Reading,
    Status,
)
from sim2wire.hardware.mcu.framing import frame

VERSION = 1
MAX_SENSORS = 2048
MAX_ACTUATORS = 1024

_MAX_TEXT_BYTES = 200
_HEADER = struct.Struct("<BH")
_IDENTITY = struct.Struct("<BBIIHH")
_CHANNEL = struct.Struct("<BBfff")
_NUMBER = struct.Struct("<H")
_FLAGS = {"simulated": 1, "lockstep": 2, "never_driven": 4, "wired_as_modelled": 8}
_CHANNEL_KINDS: Final = ("value", "encoder", "effort", "position")
_SAFE_STATES: Final = ("off", "brake", "hold")


class Malformed(ValueError):
    """A payload can't be decoded. The message completes the sentence "The device sent ..."."""

    pass


class Kind(enum.IntEnum):
    """The type of a request from the host. Its reply's type is the same, with the top bit set."""

    HELLO = 1
    CHANNEL = 2
    READ = 3
    ARM = 4
    COMMAND = 5
    STOP = 6


REPLY = 0x80
TEXT = 0xFE
"""The type of a line of text for the operator, which a device may send at any time."""
SILENCE = 0xFF
"""The type of message by which a lockstep mock says that a reply will not come in time."""


class Message(NamedTuple):
    """The body of one frame. A reply has the same sequence number as its request."""

    kind: int
    sequence: int
    payload: bytes = b""

    def to_frame(self) -> bytes:
        return frame(_HEADER.pack(self.kind, self.sequence) + self.payload)

    def reply(self, payload: bytes) -> "Message":
        return Message(self.kind | REPLY, self.sequence, payload)


def next_hello(sequence: int) -> int:
    """The next sequence number whose HELLO frame has no printable ASCII or whitespace in it.

    The port may lead to some other sketch, which could take such characters for a command.
    """
    later = (number % NUMBER_MODULUS for number in itertools.count(sequence + 1))
    return next(
        x for x in later if not re.search(rb"[\t-\r -~]", Message(Kind.HELLO, x).to_frame())
    )


def parse(bodies: Sequence[bytes]) -> list[Message]:
    """Turn the bodies of frames into messages. A body that is too short for a header is dropped."""
    return [
        Message(body[0], body[1] | body[2] << 8, body[_HEADER.size :])
        for body in bodies
        if len(body) >= _HEADER.size
    ]


def _unpack(layout: struct.Struct, payload: bytes) -> tuple[Any, ...]:
    if len(payload) != layout.size:
        raise Malformed(f"a payload of {len(payload)} bytes instead of {layout.size}")
    return layout.unpack(payload)


def _pack_with_texts(fields: bytes, first: str, second: str) -> bytes:
    return fields + f"{first}\0{second}\0".encode()


def _unpack_with_texts(layout: struct.Struct, payload: bytes) -> tuple[Any, ...]:
    texts = payload[layout.size :].decode(errors="replace").split("\0")
    if len(texts) != 3 or texts[2] or not "".join(texts).isprintable():
        raise Malformed("names that are not two printable, zero-terminated strings")
    return *_unpack(layout, payload[: layout.size]), texts[0], texts[1]


def decode_text(payload: bytes) -> str:
    """Decode a TEXT payload, replacing any control character that a terminal would act on."""
    text = payload[:_MAX_TEXT_BYTES].decode(errors="replace").rstrip("\r\n")
    return "".join(each if each.isprintable() else "\ufffd" for each in text)


def encode_number(number: int) -> bytes:
    return _NUMBER.pack(number)


def decode_number(payload: bytes) -> int:
    return int(_unpack(_NUMBER, payload)[0])


def encode_identity(device: DeviceDescription) -> bytes:
    flags = sum(bit for name, bit in _FLAGS.items() if getattr(device, name))
    counts = len(device.sensors), len(device.actuators)
    fields = _IDENTITY.pack(VERSION, flags, device.period_us, device.watchdog_us, *counts)
    return _pack_with_texts(fields, device.robot, device.identity)


def decode_identity(payload: bytes) -> tuple[DeviceDescription, int, int]:
    """Return a description without channels, and how many sensors and actuators to ask about."""
    _, flags, period_us, watchdog_us, sensors, actuators, robot, identity = _unpack_with_texts(
        _IDENTITY, payload
    )
    if sensors > MAX_SENSORS or actuators > MAX_ACTUATORS:
        raise Malformed(
            f"a description with too many channels ({sensors} sensors and {actuators} actuators)"
        )
    flag_values = {name: bool(flags & bit) for name, bit in _FLAGS.items()}
    for name, is_set in flag_values.items():
        if is_set and not flag_values["simulated"]:
            raise Malformed(f"the {name} flag, which only a simulated device may set")
    device = DeviceDescription(robot, identity, period_us, watchdog_us, (), (), **flag_values)
    return device, sensors, actuators


def encode_channel(channel: ChannelDescription) -> bytes:
    codes = _CHANNEL_KINDS.index(channel.kind), _SAFE_STATES.index(channel.safe)
    fields = _CHANNEL.pack(*codes, channel.low, channel.high, channel.resolution)
    return _pack_with_texts(fields, channel.name, channel.unit)


def decode_channel(payload: bytes) -> ChannelDescription:
    kind, safe, low, high, resolution, name, unit = _unpack_with_texts(_CHANNEL, payload)
    if kind >= len(_CHANNEL_KINDS) or safe >= len(_SAFE_STATES):
        raise Malformed(
            f"a channel with an unknown kind or safe state (kind {kind}, safe state {safe})"
        )
    return ChannelDescription(
        name, _CHANNEL_KINDS[kind], unit, low, high, resolution, _SAFE_STATES[safe]
    )


class TickCodec:
    """Encodes and decodes readings and commands, whose layout depends on a device's channels."""

    def __init__(self, device: DeviceDescription) -> None:
        sensors = "".join("i" if each.kind == "encoder" else "f" for each in device.sensors)
        actuators = "f" * len(device.actuators)
        self._reading = struct.Struct(f"<HIB{sensors}{actuators}")
        self._command = struct.Struct(f"<HH{actuators}")
        self._first_applied = 3 + len(sensors)
        self._statuses = tuple(Status)

    def encode_reading(self, reading: Reading) -> bytes:
        number, time_us, status, sensors, applied, *_ = reading
        return self._reading.pack(number, time_us, status, *sensors, *applied)

    def decode_reading(self, payload: bytes, received_s: float = 0.0) -> Reading:
        fields, split = _unpack(self._reading, payload), self._first_applied
        if fields[2] >= len(self._statuses):
            raise Malformed(f"the unknown status {fields[2]}")
        status = self._statuses[fields[2]]
        return Reading(fields[0], fields[1], status, fields[3:split], fields[split:], received_s)

    def encode_command(self, token: int, reading_number: int, values: Sequence[float]) -> bytes:
        return self._command.pack(token, reading_number, *values)

    def decode_command(self, payload: bytes) -> tuple[int, int, Sequence[float]]:
        fields = _unpack(self._command, payload)
        return fields[0], fields[1], fields[2:]
