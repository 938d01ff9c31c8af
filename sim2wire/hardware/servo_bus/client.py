"""Reads and writes of servo registers, over one bus.

Only sync reads and sync writes are used, even for one servo. They are addressed to the broadcast
id, which has two benefits. If the adapter echoes a request, the echo can't be mistaken for a reply.
And a dead servo can't keep a write from reaching the others.
"""

import time
from collections.abc import Callable, Mapping, Sequence

from sim2wire.hardware.link import Link
from sim2wire.hardware.servo_bus.packets import Codec, Register
from sim2wire.spec.driver import BITS_PER_BYTE
from sim2wire.spec.errors import Fault

_ATTEMPTS = 5
_MAX_RETURN_DELAY_S = 510e-6
"""The longest that a servo can be set to wait before it replies."""

Replies = dict[int, bytes]
"""For each id that replied: the servo's error byte, followed by the data."""
Matches = Callable[[int, bytes, bytes], bool]
"""Given a servo's id, the bytes written and the bytes read back, says if the write succeeded."""


def _is_identical(servo_id: int, written: bytes, found: bytes) -> bool:
    return written == found


class BusClient:
    """Sends requests to the servos on one link, and collects their replies."""

    def __init__(
        self, link: Link, codec: Codec, baud: int, now_s: Callable[[], float] = time.monotonic
    ) -> None:
        self.link, self.codec, self.now_s = link, codec, now_s
        self.damaged = 0
        """How many damaged packets have been received."""
        self.margin_s = 0.1
        """Outside a tick, how long to wait for replies beyond the time that their bytes need."""
        self._byte_s = BITS_PER_BYTE / baud
        self._silence = codec.silence

    def wire_time_s(self, servos: int, size: int) -> float:
        """The longest that a sync read of `size` bytes from each of `servos` servos should take."""
        # The request has 14 bytes at most, and each servo adds up to 12 to its data: its id in the
        # request, and the header and checksum of its reply.
        return (14 + servos * (size + 12)) * self._byte_s + servos * _MAX_RETURN_DELAY_S

    def exchange(self, request: bytes, ids: Sequence[int], size: int, timeout_s: float) -> Replies:
        """Send a sync read, and return the replies that come in time."""
        link, codec, prefix = self.link, self.codec, self.codec.status_prefix
        # Discard late replies to earlier requests. They have no sequence number to tell them by.
        link.receive(0)
        link.send(request)
        deadline_s, data, replies = self.now_s() + timeout_s, b"", Replies()
        while True:
            data += link.receive(deadline_s - self.now_s())
            over = self._silence in data or self.now_s() >= deadline_s
            # Parsing is the costly part, so wait until enough bytes may have arrived.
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
        """Read a register, and return the data, by id, of the servos that reply.

        Some makes reply only after the servo before them in the request, so one silent servo
        silences the rest. The servos after the first missing one are therefore asked again.
        """
        request = self.codec.sync_read(ids, register.address, register.size)
        timeout_s = self.wire_time_s(len(ids), register.size) + self.margin_s
        replies = self.exchange(request, ids, register.size, timeout_s)
        found = {servo_id: reply[1:] for servo_id, reply in replies.items()}
        if found and len(missing := [servo_id for servo_id in ids if servo_id not in found]) > 1:
            found |= self.read(missing[1:], register)
        return found

    def read_with_retries(self, ids: Sequence[int], register: Register) -> dict[int, bytes]:
        """Like `read`, but ask again, several times, for the replies that are missing."""
        found: dict[int, bytes] = {}
        for _ in range(_ATTEMPTS):
            if missing := [servo_id for servo_id in ids if servo_id not in found]:
                found |= self.read(missing, register)
        return found

    def write(self, register: Register, values: Mapping[int, bytes]) -> None:
        """Send each servo its value, in one sync write. Servos don't reply to that."""
        if values:
            self.link.send(self.codec.sync_write(register.address, values))

    def try_write_verified(
        self, register: Register, values: Mapping[int, bytes], matches: Matches = _is_identical
    ) -> list[int]:
        """Write a register and read it back, with retries. Return the ids for which that failed."""
        for _ in range(_ATTEMPTS):
            if not values:
                break
            self.write(register, values)
            found = self.read(list(values), register)
            wrong = [x for x in values if x not in found or not matches(x, values[x], found[x])]
            # Move the first failure to the end, so that a dead servo can't keep silencing the rest.
            values = {servo_id: values[servo_id] for servo_id in wrong[1:] + wrong[:1]}
        return sorted(values)

    def set(
        self,
        register: Register,
        values: Mapping[int, bytes],
        what: str,
        matches: Matches = _is_identical,
    ) -> None:
        """Like `try_write_verified`, but raise a Fault on failure. `what` names the register."""
        if failed := self.try_write_verified(register, values, matches):
            raise Fault(
                "servo",
                f"The servo with id {failed[0]} on {self.link.name} did not accept a new value "
                f"for its {what}.",
                "Check its cable. Then support the robot, and switch the servo's power off and on.",
            )
