"""The packets of Feetech's STS series. No I/O."""

from sim2wire.hardware.servo_bus.packets import Codec


class FeetechCodec(Codec):
    """Packets with a one-byte checksum, which misses about 1 damaged packet in 256."""

    header = b"\xff\xff"
    length_bytes = 1
    checksum_bytes = 1
    status_prefix = b""
    max_body_bytes = 254

    def checksum(self, data: bytes) -> bytes:
        return bytes([~sum(data[2:]) & 0xFF])
