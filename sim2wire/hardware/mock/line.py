"""A simulated serial line. No I/O."""

import math
import random
from collections import deque

from sim2wire.hardware.device import MICROSECONDS
from sim2wire.hardware.mock.faults import Faults
from sim2wire.spec.driver import BITS_PER_BYTE

_SPLIT_GAP_US = 200
"""The pause between the two parts of a frame that the `split` fault has split."""
_MAX_PIECES = 4096
"""A line that is filled faster than it empties drops what is beyond this many pieces."""


def microseconds(seconds: float) -> int:
    return round(seconds * MICROSECONDS)


class SimulatedLine:
    """One direction of a serial line. It delays and damages frames, but never reorders bytes."""

    def __init__(self, faults: Faults, rng: random.Random, *, to_host: bool) -> None:
        self._faults, self._rng = faults, rng
        one_way = faults.drop_to_host if to_host else faults.drop_to_device
        self._loss = 1 - (1 - faults.drop) * (1 - one_way)
        self._adapter_us = microseconds(faults.adapter_s) if to_host else 0
        self._capacity = None if to_host else faults.receive_buffer
        self._pieces: deque[tuple[int, bytes]] = deque()
        self.busy_until_us = 0
        self._held_until_us = 0

    @property
    def next_due_us(self) -> float:
        return max(self._pieces[0][0], self._held_until_us) if self._pieces else math.inf

    def hold_until(self, time_us: int) -> None:
        """Deliver nothing before `time_us`, and then release the backlog all at once."""
        self._held_until_us = time_us

    def send(self, frame: bytes, now_us: int) -> None:
        """Send a frame, which the injected faults may drop, damage, duplicate or split."""
        faults, rng = self._faults, self._rng
        if rng.random() < faults.stray:
            self.put(rng.randbytes(rng.randint(1, 8)), now_us)
        if rng.random() < self._loss:
            return
        if rng.random() < faults.corrupt:
            damaged = bytearray(frame)
            inside = range(1, len(frame) - 1)
            for at in rng.sample(inside, min(rng.randint(1, 3), len(inside))):
                damaged[at] ^= rng.randint(1, 255)
            frame = bytes(damaged)
        if rng.random() < faults.duplicate:
            self.put(frame, now_us)
        if rng.random() < faults.split and len(frame) > 1:
            at = rng.randrange(1, len(frame))
            self.put(frame[:at], now_us)
            frame, now_us = frame[at:], now_us + _SPLIT_GAP_US
        self.put(frame, now_us)

    def put(self, data: bytes, now_us: int) -> None:
        """Send bytes undamaged. They still take the line's time to arrive."""
        faults = self._faults
        if len(self._pieces) >= _MAX_PIECES:
            return
        if faults.baud:
            sending_us = microseconds(len(data) * BITS_PER_BYTE / faults.baud)
            now_us = self.busy_until_us = max(now_us, self.busy_until_us) + sending_us
        due_us = now_us + microseconds(faults.delay_s + faults.jitter_s * self._rng.random())
        if self._adapter_us:
            due_us += self._adapter_us - due_us % self._adapter_us
        self._pieces.append((due_us, data))

    def take(self, now_us: int) -> bytes:
        """Return the bytes that have arrived. Any beyond the receive buffer's size are lost."""
        arrived = []
        while self.next_due_us <= now_us:
            arrived.append(self._pieces.popleft()[1])
        return b"".join(arrived)[: self._capacity]
