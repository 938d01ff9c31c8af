"""A serial port that never blocks for long, and whose every failure is a Fault."""

import errno
import select
from contextlib import suppress
from typing import Protocol

import serial

from sim2wire.spec.errors import Fault, InputError, one_line

_WRITE_TIMEOUT_S = 0.05
_CURES = {
    errno.ENOENT: "There is no port {port}; check the cable, and look in /dev/serial/by-id.",
    errno.EACCES: "You may not open {port}; join the group dialout, and log in again.",
    errno.EAGAIN: "Another program is using {port}; stop it first.",
    errno.EBUSY: "Another program is using {port}; stop it first.",
}


class Link(Protocol):
    name: str

    def send(self, data: bytes) -> None: ...

    def receive(self, timeout_s: float) -> bytes:
        """Return whatever has arrived, waiting up to `timeout_s` for the first byte."""


class SerialLink:
    def __init__(self, port: str, baud: int) -> None:
        self.name = port
        try:
            # Assigning a timeout reconfigures the port, so it stays 0 and `select` waits.
            self._port = serial.Serial(
                port, baud, timeout=0, write_timeout=_WRITE_TIMEOUT_S, exclusive=True
            )
        except (OSError, ValueError) as error:
            cure = _CURES.get(getattr(error, "errno", 0))
            raise InputError(
                cure.format(port=port)
                if cure
                else f"{port} can't be opened as a serial port at {baud} baud ({one_line(error)})."
            ) from error

    def send(self, data: bytes) -> None:
        try:
            self._port.write(data)
        except OSError as error:
            raise self._lost(error) from error

    def receive(self, timeout_s: float) -> bytes:
        try:
            ready, _, _ = select.select([self._port], [], [], max(timeout_s, 0.0))
            return self._port.read(4096) if ready else b""
        except OSError as error:
            raise self._lost(error) from error

    def close(self) -> None:
        with suppress(OSError):
            self._port.close()

    def _lost(self, error: OSError) -> Fault:
        return Fault("link", f"Lost the link on {self.name} ({one_line(error)}); check the cable.")
