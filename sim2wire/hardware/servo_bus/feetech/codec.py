"""The packets of Feetech's STS series. No I/O."""

from sim2wire.hardware.servo_bus.packets import Codec


class FeetechCodec(Codec):
    header, length_bytes, checksum_bytes = b"\xff\xff", 1, 1
    status_prefix, max_body_bytes = b"", 254

    def checksum(self, data: bytes) -> bytes:
        return bytes([~sum(data[2:]) & 0xFF])
