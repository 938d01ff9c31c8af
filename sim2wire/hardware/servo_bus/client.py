"""Transactions on a servo bus.

All are sync reads and sync writes. Those go to the broadcast id, so an adapter's echo of one can't
pass for a reply, and a dead servo can't keep a write from the others.
"""

import time
from collections.abc import Callable, Mapping, Sequence

from sim2wire.hardware.link import Link
from sim2wire.hardware.servo_bus.packets import Codec, Register
from sim2wire.spec.driver import BITS_PER_BYTE
from sim2wire.spec.errors import Fault

_ATTEMPTS = 5
_MAX_RETURN_DELAY_S = 510e-6

Replies = dict[int, bytes]
"""For each id that answered: its error byte, and then the data."""
Matches = Callable[[int, bytes, bytes], bool]
"""From an id, what was written and what was read back: whether that will do."""


def _is_identical(servo_id: int, written: bytes, found: bytes) -> bool:
    return written == found


class BusClient:
    def __init__(
        self, link: Link, codec: Codec, baud: int, now_s: Callable[[], float] = time.monotonic
    ) -> None:
        self.link, self.codec, self.now_s = link, codec, now_s
        self.damaged = 0
        self.margin_s = 0.1
        """How much longer than the bytes need we wait, outside a tick."""
        self._byte_s, self._silence = BITS_PER_BYTE / baud, codec.silence

    def wire_time_s(self, servos: int, size: int) -> float:
        return (14 + servos * (size + 12)) * self._byte_s + servos * _MAX_RETURN_DELAY_S

    def exchange(self, request: bytes, ids: Sequence[int], size: int, timeout_s: float) -> Replies:
        """Send a sync read, and return the replies that come in time."""
        link, codec, prefix = self.link, self.codec, self.codec.status_prefix
        link.receive(0)  # Replies carry no sequence number, so late ones must go first.
        link.send(request)
        deadline_s, data, replies = self.now_s() + timeout_s, b"", Replies()
        while True:
            data += link.receive(deadline_s - self.now_s())
            over = self._silence in data or self.now_s() >= deadline_s
            if over or len(data) >= (len(ids) - len(replies)) * size:
                packets, data, damaged = codec.split(data)
                self.damaged += damaged
                for servo_id, body in packets:
                    if (
                        len(body) == len(prefix) + 1 + size
                        and servo_id in ids
                        and body.startswith(prefix)
                    ):
                        replies[servo_id] = body[len(prefix) :]
            if over or len(replies) == len(ids):
                return replies

    def read(self, ids: Sequence[int], register: Register) -> dict[int, bytes]:
        """The data from those that answer. A Dynamixel waits for the one before, so ask again."""
        request = self.codec.sync_read(ids, register.address, register.size)
        timeout_s = self.wire_time_s(len(ids), register.size) + self.margin_s
        replies = self.exchange(request, ids, register.size, timeout_s)
        found = {servo_id: reply[1:] for servo_id, reply in replies.items()}
        if found and len(missing := [servo_id for servo_id in ids if servo_id not in found]) > 1:
            found |= self.read(missing[1:], register)
        return found

    def read_with_retries(self, ids: Sequence[int], register: Register) -> dict[int, bytes]:
        found: dict[int, bytes] = {}
        for _ in range(_ATTEMPTS):
            if missing := [servo_id for servo_id in ids if servo_id not in found]:
                found |= self.read(missing, register)
        return found

    def write(self, register: Register, values: Mapping[int, bytes]) -> None:
        if values:
            self.link.send(self.codec.sync_write(register.address, values))

    def try_write_verified(
        self, register: Register, values: Mapping[int, bytes], matches: Matches = _is_identical
    ) -> list[int]:
        """Write until each reads back as written. Return the ids of those that never do."""
        for _ in range(_ATTEMPTS):
            if not values:
                break
            self.write(register, values)
            found = self.read(list(values), register)
            wrong = [x for x in values if x not in found or not matches(x, values[x], found[x])]
            values = {servo_id: values[servo_id] for servo_id in wrong[1:] + wrong[:1]}
        return sorted(values)

    def set(
        self,
        register: Register,
        values: Mapping[int, bytes],
        what: str,
        matches: Matches = _is_identical,
    ) -> None:
        if failed := self.try_write_verified(register, values, matches):
            raise Fault(
                "servo",
                f"The servo with id {failed[0]} on {self.link.name} would not take its {what}.",
                "Check its cable, and switch its power off and on.",
            )
