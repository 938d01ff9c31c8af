"""The packets of Feetech's STS series. No I/O."""

from sim2wire.hardware.servo_bus.packets import Codec


class FeetechCodec(Codec):
    header, length_bytes, check_bytes = b"\xff\xff", 1, 1
    status_prefix, longest_body = b"", 254

    def check(self, data: bytes) -> bytes:
        return bytes([~sum(data[2:]) & 0xFF])
