"""Recognise a device that prints comma-separated lines instead of running sim2wire's firmware."""

import re
from contextlib import closing

from sim2wire.hardware.link import SerialLink, arrivals
from sim2wire.hardware.mcu.framing import Deframer
from sim2wire.runtime.bringup.doctor.known_problems import Problem

_USUAL_BAUDS = (115_200, 9600, 57_600, 38_400, 19_200, 230_400, 250_000, 1_000_000)
_BOOT_S = 3.5  # How long to wait for the first byte, if opening the port may have reset the device.
_QUICK_LISTEN_S = 0.1  # How long to wait for it otherwise.
_LISTEN_S = 3.2  # How long to listen at each baud rate.
_ENOUGH_BYTES = 200
_NUMBER = rb"[ \t]*(?:[A-Za-z_]\w{0,30}[ \t]*[:=][ \t]*)?[-+]?\d[\d.eE+-]{0,24}[ \t]*"
_LINE = re.compile(rb"^%b(?:[,;]%b)+[,;]?\r?$" % (_NUMBER, _NUMBER), re.MULTILINE)


def printed_line(data: bytes) -> str | None:
    """Return the last line of comma-separated numbers, if `data` has at least two such lines."""
    lines = _LINE.findall(data.rpartition(b"\n")[0])
    return lines[-1].strip().decode()[:60] if len(lines) >= 2 else None


def listen_for_lines(port: str, baud: int) -> Problem | None:
    """Listen at each usual baud rate, and return a Problem if the device prints such lines.

    This sends nothing, because such a sketch may take any byte for a motor command.
    """
    with closing(SerialLink(port, baud)) as link:
        if not _receives_unframed_bytes(
            link, _BOOT_S if link.may_reset_the_device else _QUICK_LISTEN_S
        ):
            return None  # Even at a wrong baud rate, text would arrive as some bytes.
        for rate in filter(link.set_baud, dict.fromkeys([baud, *_USUAL_BAUDS])):
            data = b""
            for piece in arrivals(link, _LISTEN_S):
                data += piece
                if line := printed_line(data):
                    return Problem(
                        f"The device prints comma-separated lines at {rate} baud, such as "
                        f"'{line}', and doesn't speak sim2wire's protocol.",
                        "Keep the motors' power off, run `sim2wire firmware`, and follow 'Porting "
                        "a sketch' in docs/how-to/firmware.md.",
                    )
                if len(data) >= _ENOUGH_BYTES:
                    break
            if not data:
                break  # It was only a board's greeting at boot.
    return None


def _receives_unframed_bytes(link: SerialLink, seconds: float) -> bool:
    deframer = Deframer()
    for data in arrivals(link, seconds):
        deframer.feed(data)
        if deframer.unframed_bytes >= _ENOUGH_BYTES:
            break
    return deframer.unframed_bytes > 0
