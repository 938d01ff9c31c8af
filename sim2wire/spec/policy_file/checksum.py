"""The checksum at the end of a policy file.

An ONNX file is a protobuf message, and a field may be appended to one. The checksum is one more
entry of the model's `metadata_props`, so any ONNX reader accepts it. It is the last 64 bytes of
the file: the SHA-256, in hex, of every byte before it. Checking it needs no parser.
"""

import hashlib

CHECKSUM_KEY = "sim2wire.sha256"
_DIGEST_BYTES = 64
# Protobuf's numbers for ModelProto.metadata_props, and for the key and the value of one entry.
_METADATA_PROPS = 14
_KEY = 1
_VALUE = 2


def _field(number: int, content: bytes) -> bytes:
    """Encode a length-delimited protobuf field. `content` must be shorter than 128 bytes."""
    return bytes([number << 3 | 2, len(content)]) + content


_EMPTY_ENTRY = _field(_KEY, CHECKSUM_KEY.encode()) + _field(_VALUE, bytes(_DIGEST_BYTES))
_BEFORE_DIGEST = _field(_METADATA_PROPS, _EMPTY_ENTRY)[:-_DIGEST_BYTES]


def add_checksum(model: bytes) -> bytes:
    """Append the checksum to a serialised ONNX model that has none."""
    covered = model + _BEFORE_DIGEST
    return covered + _digest(covered)


def has_checksum(content: bytes) -> bool:
    """Return whether the file ends in a checksum, even an incorrect one."""
    return content.endswith(_BEFORE_DIGEST, 0, -_DIGEST_BYTES)


def checksum_matches(content: bytes) -> bool:
    return _digest(memoryview(content)[:-_DIGEST_BYTES]) == content[-_DIGEST_BYTES:]


def _digest(covered: bytes | memoryview) -> bytes:
    return hashlib.sha256(covered).hexdigest().encode()
