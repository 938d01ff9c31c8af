"""Build and run the C firmware: natively under sanitizers, and as an Arduino Uno in simavr.

Each board object is both a link and a clock, as `helpers.Wire` is.
"""

import ctypes
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from sim2wire.firmware import source
from sim2wire.firmware.folder import LIBRARY

HARNESSES = Path(__file__).parents[1] / "firmware/harnesses"
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Werror"]
UNO_TOOLS = ["make", "avr-gcc", "/usr/share/arduino/hardware/arduino/avr"]
SIMAVR_TOOLS = [*UNO_TOOLS, "cc", "/usr/include/simavr"]


def need(*tools):
    """Skip the test if any of these programs or paths is missing. In CI, fail it instead."""
    missing = [tool for tool in tools if not (shutil.which(tool) or Path("/", tool).exists())]
    if missing:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"the firmware's tests need {', '.join(missing)}; .ci/run lists the packages")


def call(*command, **options):
    """Run a command, assert that it succeeds, and return its output."""
    finished = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


class Clocked:
    """The base of a board with a simulated clock, which advances only while the caller waits."""

    name, time_s, incoming = "the board under test", 0.0, b""

    def now_s(self):
        return self.time_s

    def reply_timeout_s(self, deadline_s):
        return deadline_s - self.time_s

    def receive(self, timeout_s):
        deadline_s = self.time_s + max(timeout_s, 1e-6)
        while not self.incoming and self.time_s < deadline_s:
            self.sleep_until(min(deadline_s, self.time_s + self.poll_s))
        data, self.incoming = self.incoming, b""
        return data


def build_for_host(description, folder):
    """Compile the firmware's core for this computer, and return the program's path."""
    need("cc")
    (folder / "robot.h").write_text(source.header(description, 500_000))
    sanitizers = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-O1", "-g"]
    sources = HARNESSES / "host.c", LIBRARY / "src/s2w_core.c"
    call(
        "cc",
        *STRICT,
        *sanitizers,
        f"-I{folder}",
        f"-I{LIBRARY}/src",
        *sources,
        "-o",
        folder / "host",
    )
    return folder / "host"


class HostBoard(Clocked):
    """The natively compiled firmware, driven through its standard input and output."""

    poll_s, pressed, outputs = 1.0, False, None

    def __init__(self, process, clock_origin_us):
        self.process, self.clock_origin_us = process, clock_origin_us

    def send(self, data):
        clock_us = self.clock_origin_us + round(self.time_s * 1e6)
        print(clock_us, int(self.pressed), data.hex(), file=self.process.stdin, flush=True)
        sent, outputs = self.process.stdout.readline().split(";")
        self.incoming += bytes.fromhex(sent)
        self.outputs = None if "safe" in outputs else list(map(float, outputs.split()))

    def sleep_until(self, deadline_s, on_waking=None):
        self.time_s = max(self.time_s, deadline_s)
        self.send(b"")


@contextmanager
def host_board(program, clock_origin_us=0):
    """Start `program` and yield its HostBoard. On leaving, assert that it exited cleanly."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([program], env={"ASAN_OPTIONS": "detect_leaks=0"}, **pipes) as process:
        yield HostBoard(process, clock_origin_us)
    assert process.returncode == 0


def build_for_uno(folder):
    """Build the sketch in `folder` for an Uno, and return the ELF file's path."""
    need(*UNO_TOOLS)
    call("make", "-j2", cwd=folder)
    return Path(folder, "build/sketch.elf").absolute()


def build_emulator(folder):
    """Compile and load the library that runs an Uno in simavr."""
    need(*SIMAVR_TOOLS)
    flags = ["-O2", "-shared", "-fPIC", "-I/usr/include/simavr"]
    call("cc", *flags, HARNESSES / "uno.c", "-lsimavr", "-o", folder / "uno.so")
    emulator = ctypes.CDLL(str(folder / "uno.so"))
    emulator.uno_open.restype = ctypes.c_void_p
    return emulator


class Uno(Clocked):
    """An emulated Uno, wired as in docs/how-to/firmware.md, and optionally driving a plant."""

    poll_s, SUPPLY_VOLTS = 0.0005, 12
    DDRB, PORTB, DDRD, PORTD, TCCR1A, OCR1A, OCR1B = 0x24, 0x25, 0x2A, 0x2B, 0x80, 0x88, 0x8A

    def __init__(self, emulator, elf, plant=None):
        self.emulator, self.plant = emulator, plant
        self.board = ctypes.c_void_p(emulator.uno_open(bytes(elf)))
        self.buffer, self.connected, self.next_period_s = ctypes.create_string_buffer(4096), True, 0
        self.set_stop_pin(0)

    def set_stop_pin(self, level):
        self.emulator.uno_set_pin(self.board, ord("D"), 4, level)

    def bit(self, address, bit):
        return self.emulator.uno_peek(self.board, address) >> bit & 1

    def duty(self, bit, compare):
        """Return the duty cycle, from 0 to 1, of this pin of port B."""
        if self.bit(self.TCCR1A, 9 - 2 * bit):  # The timer has the pin.
            return self.bit(self.DDRB, bit) * self.emulator.uno_peek(self.board, compare) / 255
        return self.bit(self.DDRB, bit) * self.bit(self.PORTB, bit)

    @property
    def volts(self):
        """The voltage across the motor, or None while the enable pin is low or not driven."""
        if not (self.bit(self.DDRD, 7) and self.bit(self.PORTD, 7)):
            return None
        return self.SUPPLY_VOLTS * (self.duty(1, self.OCR1A) - self.duty(2, self.OCR1B))

    def send(self, data):
        if self.connected:
            self.emulator.uno_receive(self.board, data, len(data))

    def sleep_until(self, deadline_s, on_waking=None):
        while self.time_s < deadline_s:
            step_us = min(max(round((deadline_s - self.time_s) * 1e6), 1), 2000)
            counts = self.move_plant(step_us / 1e6) if self.plant else (0, 0)
            size = self.emulator.uno_run(self.board, step_us, *counts, self.buffer)
            self.incoming += self.buffer.raw[:size]
            self.time_s += step_us / 1e6

    def move_plant(self, seconds):
        if self.volts or self.plant.episodes:
            self.plant.drive(None if self.volts is None else [self.volts])
        self.plant.advance(seconds)
        if self.time_s >= self.next_period_s:
            self.next_period_s += self.plant.robot.period_s
            self.plant.end_period()
        return self.plant.sense()
