"""The packets of Dynamixel Protocol 2.0. No I/O."""

import struct

from sim2wire.hardware.servo_bus.packets import Codec, Instruction


def _crc_of_byte(byte: int) -> int:
    crc = byte << 8
    for _ in range(8):
        crc = (crc << 1 ^ 0x8005 * (crc >> 15)) & 0xFFFF
    return crc


_CRC_TABLE = [_crc_of_byte(byte) for byte in range(256)]


class DynamixelCodec(Codec):
    """Packets with a CRC-16. An extra FD is inserted wherever a body contains FF FF FD."""

    header = b"\xff\xff\xfd\x00"
    length_bytes = 2
    checksum_bytes = 2
    status_prefix = bytes([Instruction.STATUS])
    max_body_bytes = 1024

    def checksum(self, data: bytes) -> bytes:
        crc = 0
        for byte in data:
            crc = (crc & 0xFF) << 8 ^ _CRC_TABLE[crc >> 8 ^ byte]
        return struct.pack("<H", crc)

    def stuff(self, body: bytes) -> bytes:
        return body.replace(b"\xff\xff\xfd", b"\xff\xff\xfd\xfd")

    def unstuff(self, body: bytes) -> bytes:
        return body.replace(b"\xff\xff\xfd\xfd", b"\xff\xff\xfd")
