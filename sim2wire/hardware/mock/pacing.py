"""What moves a simulated board's time: the computer's clock, or the host's requests. No I/O."""

import math

from sim2wire.hardware import messages
from sim2wire.hardware.device import MICROSECONDS
from sim2wire.hardware.framing import Deframer
from sim2wire.hardware.messages import SILENCE, Kind, Message
from sim2wire.hardware.mock.board import Board
from sim2wire.hardware.mock.line import microseconds

_PATIENCE_S = 2.0
_RETRY_US = 100_000


class RealTime:
    """`exchange` takes the host's bytes and the seconds since the start, and returns ours."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self._from_host = Deframer()

    @property
    def next_due_s(self) -> float:
        return self._board.next_event_us / MICROSECONDS

    def exchange(self, data: bytes, now_s: float) -> bytes:
        self._board.run_until(microseconds(now_s))
        for request in messages.parse(self._from_host.feed(data)):
            self._board.hear(request)
        return self._board.take_output()


class Lockstep:
    """Each request for a reading comes a period after the last, and takes no real time.

    Where a real host would wait in vain, the board's time moves on, and the host is told so.
    """

    def __init__(self, board: Board) -> None:
        self._board = board
        self._period_us = board.description.period_us
        self._from_host, self._as_the_host_hears = Deframer(), Deframer()
        self._output = b""
        self._next_read_us = self._period_us
        self._last_heard_s = 0.0

    @property
    def next_due_s(self) -> float:
        """A host that has died or been unplugged asks for nothing, yet the watchdog must trip."""
        waiting = self._board.armed or not self._board.plugged_in
        return self._last_heard_s + _PATIENCE_S if waiting else math.inf

    def exchange(self, data: bytes, now_s: float) -> bytes:
        board = self._board
        if now_s >= self.next_due_s:
            self._last_heard_s = now_s
            silence_us = max(microseconds(_PATIENCE_S), board.description.watchdog_us)
            board.run_until(board.now_us + silence_us + 2 * self._period_us)
        for request in messages.parse(self._from_host.feed(data)):
            self._last_heard_s = now_s
            self._converse(request)
        self._collect()
        output, self._output = self._output, b""
        return output

    def _converse(self, request: Message) -> None:
        board, was_armed = self._board, self._board.armed
        deadline_us = board.now_us + _RETRY_US
        if request.kind == Kind.READ:
            board.run_until(max(self._next_read_us, board.now_us))
            deadline_us = self._next_read_us = board.now_us + self._period_us
        board.hear(request)
        while request.kind != Kind.COMMAND and request.reply(b"")[:2] not in self._collect():
            if board.now_us >= deadline_us:
                self._output += Message(SILENCE, request.sequence).to_frame()
                self._as_the_host_hears.feed(b"\0")
                break
            board.run_until(min(board.next_event_us, deadline_us))
        if request.kind == Kind.STOP or (was_armed and request.kind == Kind.HELLO):
            board.run_until(board.now_us + 2 * self._period_us)  # So that the trace shows the stop.

    def _collect(self) -> list[tuple[int, int]]:
        """Queue the board's output for the host. Return what the host will find in it."""
        output = self._board.take_output()
        self._output += output
        return [reply[:2] for reply in messages.parse(self._as_the_host_hears.feed(output))]


def pace(board: Board) -> RealTime | Lockstep:
    return Lockstep(board) if board.description.lockstep else RealTime(board)
