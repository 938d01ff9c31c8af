"""A serial port that never blocks. Once it is open, any failure raises a Fault."""

import errno
import ipaddress
import os
import re
import select
import socket
import termios
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Protocol
from urllib.parse import urlsplit

import serial

from sim2wire.spec.errors import Fault, InputError, one_line

_MESSAGES_BY_ERRNO = {
    errno.ENOENT: (
        "There is no port {port}. Check the cable, or run `sim2wire doctor` to list the ports."
    ),
    errno.EACCES: (
        "You don't have permission to open {port}. Add your user to the group dialout, and log "
        "in again."
    ),
    errno.EAGAIN: "Another program is using {port}. Stop that program first.",
    errno.EBUSY: "Another program is using {port}. Stop that program first.",
}
_CONNECT_TIMEOUT_S = 2.0
# With glibc 2.42 or later, pyserial lets a termios.error through for an unusual baud rate.
_PORT_ERRORS = (OSError, ValueError, termios.error)


class Link(Protocol):
    """A two-way stream of bytes between the host and a device."""

    name: str

    def send(self, data: bytes) -> None: ...

    def receive(self, timeout_s: float) -> bytes:
        """Return whatever has arrived, waiting up to `timeout_s` for the first byte."""


def arrivals(
    link: Link, seconds: float, now_s: Callable[[], float] = time.monotonic
) -> Iterator[bytes]:
    """Yield the bytes that arrive, piece by piece, for `seconds`. A piece may be empty."""
    deadline_s = now_s() + seconds
    while (left_s := deadline_s - now_s()) > 0:
        yield link.receive(left_s)


class SerialLink:
    """A serial port, or a `socket://127.0.0.1:PORT` that a mock serves.

    pyserial opens and configures the port. But its reads and writes can block or spin, and each
    costs several system calls, so this class uses the file descriptor directly.
    """

    def __init__(self, port: str, baud: int) -> None:
        self.name = port
        address = loopback_address(port)
        self._port = _connect(port, address) if address else _open_serial(port, baud)
        self._descriptor = self._port.fileno()
        os.set_blocking(self._descriptor, False)

    def fileno(self) -> int:
        return self._descriptor

    @property
    def has_baud(self) -> bool:
        """Whether the link has a baud rate. A socket has none."""
        return isinstance(self._port, serial.Serial)

    @property
    def may_reset_the_device(self) -> bool:
        """Whether opening this port may have reset the device.

        Many microcontrollers are reset by the port's DTR line. A pty and a socket have no such
        line.
        """
        with suppress(OSError):
            return isinstance(self._port, serial.Serial) and self._port.dsr is not None
        return False

    def set_baud(self, baud: int) -> bool:
        """Change the baud rate. Return False if the adapter doesn't support the new one."""
        if isinstance(self._port, serial.Serial) and self._port.baudrate != baud:
            try:
                self._port.baudrate = baud
            except _PORT_ERRORS:
                return False
        return True

    def send(self, data: bytes) -> None:
        """Send without waiting.

        Bytes that don't fit in the buffer are dropped, because they would be stale when they left.
        """
        try:
            os.write(self._descriptor, data)
        except BlockingIOError:
            pass
        except OSError as error:
            raise self._lost(one_line(error)) from error

    def receive(self, timeout_s: float) -> bytes:
        """Return whatever has arrived, waiting up to `timeout_s` for the first byte."""
        try:
            if not select.select([self._descriptor], [], [], max(timeout_s, 0.0))[0]:
                return b""
            if data := os.read(self._descriptor, 4096):
                return data
        except BlockingIOError:
            return b""
        except OSError as error:
            raise self._lost(one_line(error)) from error
        raise self._lost("it was unplugged, or another program is reading it")

    def close(self) -> None:
        with suppress(OSError):
            self._port.close()

    def _lost(self, reason: str) -> Fault:
        return Fault("link", f"Lost the link on {self.name} ({reason}).", "Check the cable.")


def loopback_address(port: str) -> tuple[str, int] | None:
    """The address of a `socket://` port, or None for any other port.

    The protocol has no authentication, so only a loopback address is accepted.
    """
    if re.fullmatch(r"[\w.]+:\d+", port):
        raise InputError(f"There is no port {port}; did you mean socket://{port}?")
    if not port.startswith("socket://"):
        return None
    with suppress(ValueError):
        parts = urlsplit(port)
        host = "127.0.0.1" if parts.hostname == "localhost" else parts.hostname or ""
        if ipaddress.IPv4Address(host).is_loopback and parts.port is not None:
            return host, parts.port
    raise InputError(
        f"{port} is not a loopback socket. Write socket://127.0.0.1:PORT. To reach another "
        "computer, forward the port with `ssh -L`."
    )


def _open_serial(port: str, baud: int) -> serial.Serial:
    try:
        opened = serial.Serial(port, baud, exclusive=True)
    except _PORT_ERRORS as error:
        message = _MESSAGES_BY_ERRNO.get(getattr(error, "errno", 0))
        raise InputError(
            message.format(port=port)
            if message
            else f"{port} can't be opened as a serial port at {baud} baud ({one_line(error)})."
        ) from error
    # Without low-latency mode, an FTDI adapter holds bytes for 16 ms. Not every port has the mode.
    with suppress(OSError, ValueError, NotImplementedError):
        opened.set_low_latency_mode(True)
    return opened


def _connect(port: str, address: tuple[str, int]) -> socket.socket:
    try:
        connection = socket.create_connection(address, _CONNECT_TIMEOUT_S)
    except OSError as error:
        raise InputError(
            f"Can't connect to {port} ({one_line(error)}). Start the mock first."
        ) from error
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return connection
