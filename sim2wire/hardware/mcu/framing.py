"""Frames on a byte stream: a body and its CRC-32, COBS-encoded between zero bytes. No I/O."""

import zlib

MAX_BODY_BYTES = 16_000
_MAX_ENCODED_BYTES = 16_384
_DELIMITER = b"\0"
_MAX_RUN_BYTES = 254  # COBS spends one code byte on each run of up to this many non-zero bytes.
_CRC_BYTES = 4


def cobs_encode(data: bytes) -> bytes:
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
    # Each code byte says how far the next one is, and stands where a zero did.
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
    # The leading delimiter keeps stray bytes on the line from spoiling this frame.
    return _DELIMITER + cobs_encode(body + _crc(body)) + _DELIMITER


class Deframer:
    """Finds whole, undamaged frames in bytes that come in any pieces, with bounded memory."""

    def __init__(self) -> None:
        self._pending = b""
        self.damaged = 0
        self.unframed_bytes = 0
        """Those fed that have not been part of a sound frame, but for zeros."""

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
