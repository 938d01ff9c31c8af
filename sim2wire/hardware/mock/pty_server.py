"""A simulated board behind a pseudo-terminal, which programs open like any serial port."""

import os
import select
import time
import tty
from contextlib import suppress
from pathlib import Path

from sim2wire.hardware.mock.board import Board
from sim2wire.spec.errors import InputError
from sim2wire.spec.files import prepare_output
from sim2wire.spec.interrupts import StopRequest

_STOP_POLL_S = 0.05
_TRANSMIT_BUFFER_BYTES = 65_536


class PtyServer:
    def __init__(self, link: Path | None = None) -> None:
        if link:
            _clear_the_way_for(link)
        # We keep the host's end open too, so that the port outlives each host.
        self._ours, self._hosts = os.openpty()
        tty.setraw(self._hosts)
        os.set_blocking(self._ours, False)
        self._terminal = Path(os.ttyname(self._hosts))
        self._link = link
        self.port = str(link or self._terminal)

    def publish(self) -> None:
        """Make the link, whose appearance tells other programs that the port is ready."""
        try:
            if self._link:
                self._link.symlink_to(self._terminal)
        except OSError as error:
            raise InputError(f"Can't make the link {self._link}: {error.strerror}.") from error

    def serve(self, board: Board, stop: StopRequest) -> None:
        start_s = time.monotonic()
        outgoing = b""
        while not stop.requested:
            wait_s = min(max(start_s + board.next_event_s - time.monotonic(), 0.0), _STOP_POLL_S)
            readable, _, _ = select.select([self._ours], [self._ours] * bool(outgoing), [], wait_s)
            data = os.read(self._ours, 4096) if readable else b""
            outgoing += board.receive(data, time.monotonic() - start_s)
            if outgoing:
                # Like a UART, drop what nobody reads instead of waiting for a reader.
                outgoing = outgoing[-_TRANSMIT_BUFFER_BYTES:]
                with suppress(BlockingIOError):
                    outgoing = outgoing[os.write(self._ours, outgoing) :]

    def close(self) -> None:
        if self._link and self._link.is_symlink() and self._link.readlink() == self._terminal:
            self._link.unlink()
        os.close(self._ours)
        os.close(self._hosts)


def _clear_the_way_for(link: Path) -> None:
    """Refuse to replace anything but the dangling link that a killed mock leaves behind."""
    if link.exists():
        raise InputError(f"{link} exists already; remove it, or choose another path for the link.")
    prepare_output(link)
    link.unlink(missing_ok=True)
