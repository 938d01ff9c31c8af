"""Test which pins the Arduino library accepts for its emergency stop."""

import logging
import subprocess
from pathlib import Path

import boards
import pytest
from helpers import BENCH_ROBOT, edit

from sim2wire.firmware import firmware, source
from sim2wire.firmware.folder import LIBRARY
from sim2wire.hardware.device import Status, describe_robot
from sim2wire.hardware.mcu import messages
from sim2wire.hardware.mcu.framing import Deframer
from sim2wire.hardware.mcu.messages import Kind, Message
from sim2wire.hardware.mcu.microcontroller import Microcontroller
from sim2wire.runtime.bringup.conformance.probe import Probe
from sim2wire.spec.errors import Fault

DEVICE = describe_robot(BENCH_ROBOT)
STAND_INS = Path(__file__).parent / "harnesses/arduino"
LOW, HIGH = 0, 1
NOT_DIGITAL = "is not a digital pin"
NO_PULL_UP = "has no working pull-up"
FLASH = "is used by flash memory"
LED = "drives the board's LED"

# For each board: pins that work, and for each problem the pins that have it.
BOARDS = {
    "ESP32_DEV_MODULE": (
        [4, 33],
        {NO_PULL_UP: range(34, 40), FLASH: [6, 11], NOT_DIGITAL: [-2, 24, 28, 40]},
    ),
    "ESP32_S2": ([6, 34, 45], {NO_PULL_UP: [46], FLASH: [26, 32], NOT_DIGITAL: [22]}),
    "NANO_ESP32": ([4, 23, 24], {NOT_DIGITAL: [25]}),
    "NODEMCU": ([4, 14], {NO_PULL_UP: [15, 16], FLASH: [6, 11], NOT_DIGITAL: [17]}),
    "BLUE_PILL": ([8, 192, 201], {NOT_DIGITAL: [-64, 37, 202]}),
    "UNO_R4": ([4, 19], {LED: [13], NOT_DIGITAL: [20]}),
    "NANO_R4": ([4, 20, 21], {NOT_DIGITAL: [22]}),
    "RP2350B": ([4, 30, 47], {NOT_DIGITAL: [48, 64]}),
    "TEENSY_3_2": ([4, 33], {LED: [13], NOT_DIGITAL: [34]}),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Return a folder with the files that all boards share: robot.h and the compiled C core."""
    boards.need("cc", "c++")
    folder = tmp_path_factory.mktemp("arduino")
    (folder / "robot.h").write_text(source.header(DEVICE, 500_000))
    boards.call("cc", "-c", LIBRARY / "src/s2w_core.c", cwd=folder)
    return folder


def build(board, folder):
    flags = ["-std=gnu++11", "-Wall", "-Wextra", "-Werror", f"-D{board}"]
    includes = [f"-I{each}" for each in (folder, STAND_INS, LIBRARY / "src")]
    sources = [STAND_INS / "sketch.cpp", LIBRARY / "src/Sim2Wire.cpp", folder / "s2w_core.o"]
    boards.call("c++", *flags, *includes, *sources, "-o", folder / board)
    return folder / board


def connect(program, pin, level, hosts=1):
    """Send a HELLO and ten READs for each host. Return the last status and the printed lines."""
    kinds = [Kind.HELLO, *[Kind.READ] * 10] * hosts
    requests = b"".join(Message(kind, index, b"").to_frame() for index, kind in enumerate(kinds))
    output = subprocess.check_output([program, str(pin), str(level)], input=requests)
    replies = messages.parse(Deframer().feed(output))
    lines = [messages.decode_text(x.payload) for x in replies if x.kind == messages.TEXT]
    last_reading = [x for x in replies if x.kind == Kind.READ | messages.REPLY][-1]
    return messages.TickCodec(DEVICE).decode_reading(last_reading.payload, 0).status, lines


@pytest.mark.parametrize("board", BOARDS)
def test_a_pin_either_follows_its_switch_or_stops_the_board_and_says_why(board, folder):
    program = build(board, folder)
    working_pins, problems = BOARDS[board]
    for pin in working_pins:
        assert connect(program, pin, LOW) == (Status.BOOTED, []), pin
        assert connect(program, pin, HIGH) == (Status.EMERGENCY_STOP, []), pin
    for problem, pins in problems.items():
        lines = [f"The emergency stop's pin {problem}"] * 2
        for pin in pins:
            assert connect(program, pin, LOW, hosts=2) == (Status.EMERGENCY_STOP, lines), pin
    assert connect(program, -1, HIGH) == (Status.BOOTED, [])  # NO_EMERGENCY_STOP


def test_an_emulated_uno_tells_the_host_why_it_refuses_pin_13(caplog):
    sketch = firmware("furuta", "pendulum").sketch
    edit(sketch, "EMERGENCY_STOP = 4", "EMERGENCY_STOP = 13")
    emulator = boards.build_emulator(Path.cwd())
    uno = boards.Uno(emulator, boards.build_for_uno(sketch.parent))
    lines = []
    device = Microcontroller(uno, uno.now_s, lines.append)
    assert lines == [f"The emergency stop's pin {LED}"]
    with pytest.raises(Fault, match="emergency stop"):
        device.arm()
    with caplog.at_level(logging.INFO):
        Probe(uno, uno)  # This is how `conform` connects.
    assert caplog.messages == [f"device: {lines[0]}"]
