"""Known problems of hosts and serial adapters, detected from Linux's /dev, /proc and /sys."""

import os
import platform
import re
import struct
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import onnxruntime

from sim2wire.runtime.priority import take_real_time_priority

_ARDUINO_CLOCK_HZ = 16_000_000


@dataclass(frozen=True)
class Problem:
    """One thing that `doctor` found. `cure` says how to fix it."""

    problem: str
    cure: str
    advice: bool = False
    """True if a run can go well in spite of it."""


class Computer:
    """Inspects the host.

    It reads files under `root`, so that a test can imitate a Pi or a Jetson.
    """

    def __init__(self, root: Path = Path("/")) -> None:
        self._root = root
        self._model = self._text("proc/device-tree/model")
        self._processes = [path.parent for path in root.glob("proc/[0-9]*/comm")]

    def system_problems(self) -> Iterator[Problem]:
        if platform.machine().startswith(("arm", "aarch")) and struct.calcsize("P") == 4:
            yield Problem(
                "This is a 32-bit Arm system, for which onnxruntime has no official wheels.",
                "Install the 64-bit system.",
            )
        if onnxruntime.__version__ == "1.21.0":
            yield Problem(
                "onnxruntime 1.21.0 crashes on import on a Raspberry Pi 4.",
                'Run: pip install "onnxruntime!=1.21.0"',
            )
        with ExitStack() as restore:
            if not take_real_time_priority(restore):
                yield Problem(
                    "You aren't allowed to use real-time priority, so other programs can delay a "
                    "tick.",
                    "Put `@dialout - rtprio 40` in /etc/security/limits.d/sim2wire.conf and log "
                    "in again. For a service, set LimitRTPRIO=40.",
                    advice=True,
                )
        if self._model.startswith("Raspberry Pi") and not (self._root / "dev/serial0").exists():
            yield Problem(
                "The UART on this Pi's header is off. A USB port doesn't need it.",
                "Add `enable_uart=1` to /boot/firmware/config.txt, and reboot.",
                advice=True,
            )

    def port_problems(self, port: str) -> Iterator[Problem]:
        path = (self._root / Path(port).absolute().relative_to("/")).resolve()
        if path.exists():
            yield from self._access_problems(port, path)
            yield from self._adapter_problems(port, path.name)
            yield from self._uart_problems(port, path.name)

    def _access_problems(self, port: str, path: Path) -> Iterator[Problem]:
        if not os.access(path, os.R_OK | os.W_OK):
            yield Problem(
                f"You aren't allowed to open {port}.",
                "Run `sudo usermod -aG dialout $USER`, and log in again.",
            )
        if path.parent.name == "pts":
            return  # The program that serves a pty always has it open.
        for process in self._processes:
            with suppress(OSError):
                if any(opened.readlink() == path for opened in (process / "fd").iterdir()):
                    name = self._text(process / "comm")
                    yield Problem(
                        f"{name} (process {process.name}) has {port} open.", "Stop that process."
                    )

    def _adapter_problems(self, port: str, tty: str) -> Iterator[Problem]:
        timer = f"sys/bus/usb-serial/devices/{tty}/latency_timer"
        if (latency_ms := self._text(timer)).isdigit() and int(latency_ms) > 1:
            yield Problem(
                f"The adapter on {port} holds bytes for up to {latency_ms} ms. `run` tries to "
                "turn that delay off, but the kernel's driver may refuse.",
                f"Run: echo 1 | sudo tee /{timer}",
                advice=True,
            )
        number = self._text(f"sys/class/tty/{tty}/dev")
        ignored = "ID_MM_DEVICE_IGNORE=1" in self._text(f"run/udev/data/c{number}")
        if tty.startswith("ttyACM") and self._is_running("ModemManager") and not ignored:
            yield Problem(
                f"ModemManager sends AT commands to {port} for about 10 s after it is plugged in.",
                'Put `KERNEL=="ttyACM*", ENV{ID_MM_DEVICE_IGNORE}="1"` in '
                "/etc/udev/rules.d/99-sim2wire.rules, and plug it in again.",
            )

    def _uart_problems(self, port: str, tty: str) -> Iterator[Problem]:
        consoles = re.findall(r"(?<!\S)console=(\w+)", self._text("proc/cmdline"))
        if tty in {(self._root / "dev" / each).resolve().name for each in consoles}:
            yield Problem(
                f"{port} carries the login console.",
                "Take its `console=` out of the kernel's command line (on a Pi, in "
                "/boot/firmware/cmdline.txt), and reboot.",
            )
        if self._model.startswith("Raspberry Pi"):
            if tty == "ttyS0":
                yield Problem(
                    f"{port} is the mini UART, whose baud rate follows the core clock.",
                    "Add `dtoverlay=disable-bt` to /boot/firmware/config.txt, and reboot.",
                )
            if tty == "ttyAMA10":
                yield Problem(
                    f"On a Pi 5, {port} is the debug connector and not the header's pins.",
                    "Add `dtparam=uart0=on` to /boot/firmware/config.txt, and use /dev/ttyAMA0.",
                )
        if tty.startswith("ttyTHS"):
            if list(self._root.glob("etc/systemd/system/*.wants/nvgetty.service")):
                yield Problem(
                    f"nvgetty may hold {port} for a login console.",
                    "Run: sudo systemctl disable --now nvgetty",
                )
            yield Problem(
                f"{port} can carry noise while a Jetson boots, enough to start a motor driver.",
                "Wire it only to a device that checks frames and boots disarmed.",
                advice=True,
            )
        if self._model.startswith("Raspberry Pi") and re.fullmatch(r"tty(S|AMA)\d+", tty):
            yield Problem(
                f"{port} works at 3.3 V, and a 5 V board would damage it.",
                "Put a level shifter between them, or use USB.",
                advice=True,
            )

    def _is_running(self, name: str) -> bool:
        return any(self._text(process / "comm") == name for process in self._processes)

    def _text(self, path: str | Path) -> str:
        try:
            return (self._root / path).read_text(errors="replace").strip("\0\n ")
        except OSError:
            return ""


def baud_problems(baud: int) -> Iterator[Problem]:
    """Warn if a 16 MHz Arduino can't generate this baud rate to within 2%."""
    divisor = max(round(_ARDUINO_CLOCK_HZ / 8 / baud), 1)
    if (error := abs(_ARDUINO_CLOCK_HZ / 8 / divisor / baud - 1)) > 0.02:
        yield Problem(
            f"A 16 MHz Arduino can't produce {baud} baud exactly. Its baud rate is wrong by "
            f"{error:.1%}, which can damage frames.",
            "For such a board, set baud to 250000, 500000 or 1000000 in robot.toml.",
            advice=True,
        )
