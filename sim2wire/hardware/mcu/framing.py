"""Frames on a byte stream. No I/O.

A frame is a body and its CRC-32, encoded with COBS (Consistent Overhead Byte Stuffing), between two
zero bytes. COBS removes every zero from the data, so a receiver can always find the start of the
next frame, whatever was lost before it.
"""

import zlib

MAX_BODY_BYTES = 16_000
_MAX_ENCODED_BYTES = 16_384
_DELIMITER = b"\0"
_MAX_RUN_BYTES = 254
"""COBS adds one code byte for each run of up to this many non-zero bytes."""
_CRC_BYTES = 4


def cobs_encode(data: bytes) -> bytes:
    """Encode `data` so that it contains no zero byte."""
    encoded = bytearray()
    for run in data.split(_DELIMITER):
        while len(run) >= _MAX_RUN_BYTES:
            encoded += b"\xff" + run[:_MAX_RUN_BYTES]
            run = run[_MAX_RUN_BYTES:]
        encoded.append(len(run) + 1)
        encoded += run
    return bytes(encoded)


def cobs_decode(encoded: bytes) -> bytes | None:
    """Undo `cobs_encode`, or return None if no data encodes to these bytes."""
    # Each code byte gives the distance to the next one, and stands where the data had a zero. The
    # exceptions are the first, and any that follows a full run. Those are the fillers.
    data, fillers = bytearray(encoded), [0]
    at, end = 0, len(encoded)
    while at < end and (code := encoded[at]):
        data[at] = 0
        at += code
        if code > _MAX_RUN_BYTES and at < end:
            fillers.append(at)
    if at != end or not encoded:
        return None
    for at in reversed(fillers):
        del data[at]
    return bytes(data)


def _crc(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(_CRC_BYTES, "little")


def frame(body: bytes) -> bytes:
    """The bytes to send for one body."""
    # The leading delimiter keeps stray bytes on the line from corrupting this frame.
    return _DELIMITER + cobs_encode(body + _crc(body)) + _DELIMITER


class Deframer:
    """Finds the valid frames in a stream that arrives in pieces, using bounded memory."""

    def __init__(self) -> None:
        self._pending = b""
        self.damaged = 0
        self.unframed_bytes = 0
        """How many non-zero bytes have been received that are not part of a valid frame."""

    def feed(self, data: bytes) -> list[bytes]:
        """Return the bodies of the frames that `data` completes."""
        *candidates, rest = (self._pending + data).split(_DELIMITER)
        # One byte over the limit is enough to know, at the next delimiter, that it was too long.
        self._pending = rest[: _MAX_ENCODED_BYTES + 1]
        self.unframed_bytes += len(data) - data.count(0)
        bodies = []
        for encoded in filter(None, candidates):
            decoded = cobs_decode(encoded) if len(encoded) <= _MAX_ENCODED_BYTES else None
            body = decoded[:-_CRC_BYTES] if decoded else b""
            if decoded and body and decoded[-_CRC_BYTES:] == _crc(body):
                bodies.append(body)
                self.unframed_bytes = max(self.unframed_bytes - len(encoded), 0)
            else:
                self.damaged += 1
        return bodies
