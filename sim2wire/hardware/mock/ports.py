"""A simulated device's end of a pty, a real serial port or a loopback socket."""

import fcntl
import os
import re
import socket
import struct
import sys
import tty
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from sim2wire._util.files import check_output_path
from sim2wire.hardware.link import SerialLink, loopback_address
from sim2wire.spec.errors import InputError

_TCGETS2 = 0x802C542A
"""The Linux ioctl that reads a terminal's `struct termios2`."""
_TERMIOS2 = struct.Struct("40xI")
"""That structure. Only its last field, the baud rate, is needed."""
_PTY_NAME = re.compile(r"/dev/(pts/|ttys)\d+")  # On Linux, and on macOS.


class MockPort(Protocol):
    """The device's end of a port."""

    name: str
    """What a host passes as `--port`."""

    def plug_in(self) -> None: ...

    def unplug(self) -> None: ...

    def fileno(self) -> int: ...

    def read(self) -> bytes:
        """Return the host's bytes. Call this only when `fileno` is readable."""


class Pty:
    """A pseudo-terminal. As with USB, plugging it in again makes a new terminal.

    `link` is an optional symbolic link, which is kept pointing to the current terminal.
    """

    def __init__(self, link: Path | None = None) -> None:
        if link and os.path.lexists(link) and not _is_left_by_a_killed_mock(link):
            raise InputError(
                f"{link} exists already. Choose another name, or remove it if nothing needs it."
            )
        if link:
            check_output_path(link)
        self._link = link
        self._ends: tuple[int, ...] = ()
        self.name = ""

    def plug_in(self) -> None:
        # We keep the host's end open too, so that the port outlives each host.
        self._ends = ours, hosts = os.openpty()
        tty.setraw(hosts)
        os.set_blocking(ours, False)
        self._terminal = Path(os.ttyname(hosts))
        self.name = str(self._link or self._terminal)
        if self._link:
            try:
                self._link.parent.mkdir(parents=True, exist_ok=True)
                self._link.unlink(missing_ok=True)  # A killed mock leaves a dangling link.
                self._link.symlink_to(self._terminal)
            except OSError as error:
                raise InputError(f"Can't make the link {self._link}: {error.strerror}.") from error

    def unplug(self) -> None:
        link = self._link
        if self._ends and link and link.is_symlink() and link.readlink() == self._terminal:
            link.unlink()
        for end in self._ends:
            os.close(end)
        self._ends = ()

    def fileno(self) -> int:
        return self._ends[0]

    def host_baud(self) -> int | None:
        """The baud rate that the host has set. None on systems other than Linux."""
        if sys.platform != "linux":
            return None
        return int(_TERMIOS2.unpack(fcntl.ioctl(self._ends[1], _TCGETS2, bytes(_TERMIOS2.size)))[0])

    def read(self) -> bytes:
        return os.read(self.fileno(), 4096)


def _is_left_by_a_killed_mock(link: Path) -> bool:
    """Whether a path is a dangling link to a pty.

    A user's own link to an unplugged robot dangles too, but it doesn't point to a pty.
    """
    return not link.exists() and bool(_PTY_NAME.fullmatch(str(link.readlink())))


class SerialPort:
    """An existing serial port, whose cable leads to the host."""

    def __init__(self, port: str, baud: int) -> None:
        self.name, self._baud = port, baud
        self._link: SerialLink | None = None

    def plug_in(self) -> None:
        self._link = SerialLink(self.name, self._baud)

    def unplug(self) -> None:
        if self._link:
            self._link.close()

    def fileno(self) -> int:
        assert self._link
        return self._link.fileno()

    def read(self) -> bytes:
        assert self._link
        return self._link.receive(0)


class Socket:
    """A loopback TCP socket. It serves one host at a time, and the next waits until that one
    leaves.
    """

    def __init__(self, address: tuple[str, int]) -> None:
        self._address = address
        self._sockets: list[socket.socket] = []
        """The listening socket, followed by the host's connection if there is one."""
        self.name = "socket://{}:{}".format(*address)

    def plug_in(self) -> None:
        try:
            self._sockets = [socket.create_server(self._address)]
        except OSError as error:
            raise InputError(
                f"Can't listen on {self.name}: {os.strerror(error.errno or 0)}."
            ) from error
        self._address = self._sockets[0].getsockname()  # Port 0 asks for any free one.
        self.name = "socket://{}:{}".format(*self._address)

    def unplug(self) -> None:
        while self._sockets:
            self._sockets.pop().close()

    def fileno(self) -> int:
        return self._sockets[-1].fileno()

    def read(self) -> bytes:
        with suppress(ConnectionError):
            if len(self._sockets) == 1:
                host, _ = self._sockets[0].accept()
                host.setblocking(False)
                host.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                self._sockets.append(host)
                return b""
            if data := self._sockets[1].recv(4096):
                return data
        for host in self._sockets[1:]:
            self._sockets.remove(host)
            host.close()
        return b""


def choose_mock_port(port: str | None, link: Path | None, baud: int) -> MockPort:
    """The port that the `--port` and `--link` options ask for. It is not plugged in yet."""
    if port is None:
        return Pty(link)
    if link:
        raise InputError(
            "--link names a new pty, and --port names an existing port. Give only one of them."
        )
    address = loopback_address(port)
    return Socket(address) if address else SerialPort(port, baud)
