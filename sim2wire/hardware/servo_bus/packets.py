"""The packet format that the makes of bus servo have in common. No I/O."""

import enum
from collections.abc import Iterable, Mapping
from typing import NamedTuple

BROADCAST = 0xFE


class Instruction(enum.IntEnum):
    PING = 0x01
    READ = 0x02
    WRITE = 0x03
    REBOOT = 0x08
    STATUS = 0x55
    SYNC_READ = 0x82
    SYNC_WRITE = 0x83
    FAST_SYNC_READ = 0x8A


class Packet(NamedTuple):
    id: int
    body: bytes
    """An instruction and its parameters, or a status."""


class Register(NamedTuple):
    """Little-endian. Feetech has a sign bit and a magnitude, and Dynamixel two's complement."""

    address: int
    size: int = 1
    signed: bool = False
    sign_bit: int = 0

    def encode(self, value: int) -> bytes:
        if self.sign_bit and value < 0:
            value = -value | 1 << self.sign_bit
        return value.to_bytes(self.size, "little", signed=self.signed)

    def decode(self, data: bytes | bytearray) -> int:
        value = int.from_bytes(data, "little", signed=self.signed)
        sign = self.sign_bit and 1 << self.sign_bit
        return -(value ^ sign) if value & sign else value

    @property
    def span(self) -> slice:
        return slice(self.address, self.address + self.size)


class Codec:
    header: bytes
    """Then come an id, a length, a body and a check, which the length counts too."""
    length_bytes: int
    """An address, and a size, take as many."""
    checksum_bytes: int
    status_prefix: bytes
    max_body_bytes: int

    def checksum(self, data: bytes) -> bytes:
        raise NotImplementedError

    def stuff(self, body: bytes) -> bytes:
        return body

    def unstuff(self, body: bytes) -> bytes:
        return body

    def encode(self, servo_id: int, body: bytes) -> bytes:
        body = self.stuff(body)
        data = self.header + bytes([servo_id]) + self.number(len(body) + self.checksum_bytes) + body
        return data + self.checksum(data)

    def number(self, value: int) -> bytes:
        return value.to_bytes(self.length_bytes, "little")

    def status(self, servo_id: int, error: int, data: bytes = b"") -> bytes:
        return self.encode(servo_id, self.status_prefix + bytes([error]) + data)

    def sync_read(self, ids: Iterable[int], address: int, size: int) -> bytes:
        start = bytes([Instruction.SYNC_READ]) + self.number(address) + self.number(size)
        return self.encode(BROADCAST, start + bytes(ids))

    def sync_write(self, address: int, values: Mapping[int, bytes]) -> bytes:
        size = len(next(iter(values.values())))
        start = bytes([Instruction.SYNC_WRITE]) + self.number(address) + self.number(size)
        return self.encode(BROADCAST, start + b"".join(bytes([k]) + v for k, v in values.items()))

    @property
    def silence(self) -> bytes:
        """From a lockstep mock alone: by its time, no more replies will come."""
        return self.status(BROADCAST, 0)

    def split(self, data: bytes) -> tuple[list[Packet], bytes, int]:
        """Return the sound packets, what may be the start of another, and how many were damaged."""
        packets: list[Packet] = []
        damaged = done = 0
        header, checksum_bytes = self.header, self.checksum_bytes
        id_at = len(header)
        body_at = id_at + 1 + self.length_bytes
        while (start := data.find(header, done)) >= 0:
            length = int.from_bytes(data[start + id_at + 1 : start + body_at], "little")
            end = start + body_at + length
            if start + body_at > len(data):
                return packets, data[start:], damaged
            done = start + 1
            if data[start + id_at] == 0xFF:  # No id, but a stray byte before a Feetech header.
                continue
            plausible = checksum_bytes < length <= self.max_body_bytes + checksum_bytes
            if plausible and end > len(data):
                return packets, data[start:], damaged
            body_end = end - checksum_bytes
            if plausible and self.checksum(data[start:body_end]) == data[body_end:end]:
                body = self.unstuff(data[start + body_at : body_end])
                packets.append(Packet(data[start + id_at], body))
                done = end
            else:
                damaged += 1
        return packets, data[max(done, len(data) - id_at + 1) :], damaged
