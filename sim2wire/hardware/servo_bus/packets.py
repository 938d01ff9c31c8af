"""The packet format that the makes of bus servo have in common. No I/O."""

import enum
from collections.abc import Iterable, Mapping
from typing import NamedTuple

BROADCAST = 0xFE
"""The id that addresses every servo."""


class Instruction(enum.IntEnum):
    """The first byte of a request's body. Not every make has all of these."""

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
    """An instruction and its parameters, or a servo's reply."""


class Register(NamedTuple):
    """A little-endian value in a servo's register table.

    A negative value is stored in two's complement if `signed` is set. If `sign_bit` is set instead,
    it is stored as a magnitude, with that bit as the sign.
    """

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
    """Encodes and decodes the packets of one make.

    A packet is a header, an id, a length, a body and a checksum. The length counts the body and the
    checksum.
    """

    header: bytes
    length_bytes: int
    """The width of the length field. A register's address and size have the same width."""
    checksum_bytes: int
    status_prefix: bytes
    """What the body of a reply starts with, before the error byte."""
    max_body_bytes: int

    def checksum(self, data: bytes) -> bytes:
        """The checksum of a packet. `data` is everything before it, including the header."""
        raise NotImplementedError

    def stuff(self, body: bytes) -> bytes:
        """Escape whatever in a body would look like a header."""
        return body

    def unstuff(self, body: bytes) -> bytes:
        return body

    def encode(self, servo_id: int, body: bytes) -> bytes:
        body = self.stuff(body)
        data = self.header + bytes([servo_id]) + self.number(len(body) + self.checksum_bytes) + body
        return data + self.checksum(data)

    def number(self, value: int) -> bytes:
        """Encode a length, an address or a size."""
        return value.to_bytes(self.length_bytes, "little")

    def status(self, servo_id: int, error: int, data: bytes = b"") -> bytes:
        """A servo's reply, which the makers call a status packet."""
        return self.encode(servo_id, self.status_prefix + bytes([error]) + data)

    def sync_read(self, ids: Iterable[int], address: int, size: int) -> bytes:
        """A request that each of these servos reply with `size` bytes from `address`."""
        start = bytes([Instruction.SYNC_READ]) + self.number(address) + self.number(size)
        return self.encode(BROADCAST, start + bytes(ids))

    def sync_write(self, address: int, values: Mapping[int, bytes]) -> bytes:
        """A request that gives each servo, by id, its own bytes to write at `address`."""
        size = len(next(iter(values.values())))
        start = bytes([Instruction.SYNC_WRITE]) + self.number(address) + self.number(size)
        return self.encode(BROADCAST, start + b"".join(bytes([k]) + v for k, v in values.items()))

    @property
    def silence(self) -> bytes:
        """The packet by which a lockstep mock says that no more replies will come in time."""
        return self.status(BROADCAST, 0)

    def split(self, data: bytes) -> tuple[list[Packet], bytes, int]:
        """Find the packets in a stream of bytes.

        Returns the valid packets, the trailing bytes that may be the start of another packet, and
        the number of damaged packets.
        """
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
            # 0xFF is not an id. If the header is FF FF, this is a stray FF before a real header.
            if data[start + id_at] == 0xFF:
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
