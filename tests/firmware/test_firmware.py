"""Test the C firmware, the sketch that `firmware` writes, and the conformance suite."""

import dataclasses
import json
import math
import re
import shutil
import struct
from pathlib import Path

import boards
import pytest
from bench_checks import BENCH_CHECKS, send_unguarded
from helpers import BENCH_ROBOT, BenchPlant, Wire, doc_text, edit, served, sim2wire
from hypothesis import given, settings
from hypothesis import strategies as st

from sim2wire.envs import load_task
from sim2wire.firmware import firmware, source
from sim2wire.firmware.folder import LIBRARY
from sim2wire.hardware.device import ChannelDescription, Status, as_float32, describe_robot
from sim2wire.hardware.mcu.framing import Deframer
from sim2wire.hardware.mcu.messages import Kind, Message, parse
from sim2wire.hardware.mcu.microcontroller import Microcontroller
from sim2wire.hardware.mcu.mock import SimulatedBoard
from sim2wire.hardware.mcu.mock_firmware import SimulatedFirmware
from sim2wire.runtime import Log, conform
from sim2wire.runtime.bringup.conformance import run_checks
from sim2wire.runtime.bringup.conformance.checks import SAFE_CHECKS
from sim2wire.runtime.bringup.conformance.probe import Probe
from sim2wire.runtime.bringup.doctor.csv_sketch import printed_line
from sim2wire.runtime.handshake import check_match
from sim2wire.runtime.policy_run import PolicyRun
from sim2wire.spec.channels import Actuator
from sim2wire.spec.errors import Fault, InputError
from sim2wire.spec.interrupts import StopRequest

BENCH = dataclasses.replace(describe_robot(BENCH_ROBOT), identity="bench")
GUIDE = doc_text("firmware.md")


@pytest.fixture(scope="session")
def host_program(tmp_path_factory):
    return boards.build_for_host(BENCH, tmp_path_factory.mktemp("host"))


@pytest.fixture(scope="session")
def emulator(tmp_path_factory):
    return boards.build_emulator(tmp_path_factory.mktemp("simavr"))


@pytest.fixture(scope="session")
def furuta_elf(tmp_path_factory):
    return boards.build_for_uno(
        firmware("furuta", tmp_path_factory.mktemp("a sketch é")).sketch.parent
    )


@pytest.fixture
def sketch(furuta_elf):
    """Return a copy of the pendulum's sketch to edit, with the Arduino core already built."""
    return next(Path(shutil.copytree(furuta_elf.parent.parent, "sketch")).glob("*.ino"))


def broken_rules(board, checks=SAFE_CHECKS + BENCH_CHECKS):
    return {rule for rule, problem in run_checks(Probe(board, board), checks).items() if problem}


def at_full_output(board):
    probe = Probe(board, board)
    probe.arm()
    send_unguarded(probe, probe.read(), [1e9] * len(probe.description.actuators))
    probe.wait(0.002)
    return probe


def test_the_python_mock_conforms():
    assert broken_rules(Wire(SimulatedBoard(BenchPlant()))) == set()


@pytest.mark.parametrize("clock_origin_us", [0, 2**32 - 3_000_000])
def test_the_c_core_conforms_under_sanitizers(host_program, clock_origin_us):
    with boards.host_board(host_program, clock_origin_us) as board:
        assert broken_rules(board) == set()


def test_the_uno_conforms(emulator, furuta_elf):
    assert broken_rules(boards.Uno(emulator, furuta_elf)) == set()


@pytest.mark.parametrize(
    ("method", "flaw", "rule"),
    [
        ("check_watchdog", lambda *_: None, "stops when the host falls silent"),
        ("repeats_last", lambda *_: False, "ignores a repeated frame"),
        ("_answers_latest_reading", lambda *_: True, "refuses a late command"),
        ("_stop", lambda *_: None, "stops when told and for a new host"),
        ("_command", lambda *_: None, "stays armed while commands come"),
    ],
)
def test_the_suite_finds_a_planted_flaw(monkeypatch, method, flaw, rule):
    monkeypatch.setattr(SimulatedFirmware, method, flaw)
    if method == "check_watchdog":
        monkeypatch.setattr(SimulatedFirmware, "watchdog_due_us", math.inf)
    assert rule in broken_rules(Wire(SimulatedBoard(BenchPlant())), SAFE_CHECKS)


@pytest.mark.real_time
def test_conform_on_a_port_commands_only_safe_values():
    with served(plant := BenchPlant(), lockstep=False) as (port, _):
        assert "pass --yes" in sim2wire("conform", "--port", port).stderr
        assert plant.commands == []
        result = json.loads(sim2wire("conform", "--port", port, "--yes", "--json").stdout)
    assert result["checks"] == dict.fromkeys(result["checks"]) and result["conforms"]  # noqa: PT018
    assert {tuple(each) for each in plant.commands} == {(0, 0)}
    logged = [tuple(tick["action"].values()) for tick in Log(result["log"]) if tick["sent"]]
    assert set(logged) == {(0, 0)}
    assert len(logged) > len(plant.commands)  # The device correctly refused some.


def test_conform_does_not_pull_a_position_actuator_into_its_range():
    servo = Actuator(kind="position", unit="rad", range=(-1, 1), max_rate=1, safe="off")
    plant = BenchPlant(BENCH_ROBOT.model_copy(update={"actuators": {"lift": servo}}))
    plant.at_rest = lambda: [1.8]
    with served(plant, lockstep=False) as (port, _), pytest.raises(InputError, match=r"at 1\.8"):
        conform(port, yes=True)
    assert plant.commands == []


NUMBERS = st.integers(0, 4).map(lambda number: struct.pack("<H", number))
VALUES = st.floats(width=32).map(lambda value: struct.pack("<f", value))
REQUESTS = st.one_of(
    st.tuples(st.integers(1, 7), st.binary(max_size=13)),
    st.tuples(st.sampled_from([Kind.READ, Kind.READ, Kind.STOP, Kind.HELLO]), st.just(b"")),
    st.tuples(st.sampled_from([Kind.ARM, Kind.CHANNEL]), NUMBERS),
    st.tuples(st.just(Kind.COMMAND), st.tuples(NUMBERS, NUMBERS, VALUES, VALUES).map(b"".join)),
    st.tuples(st.just("valid command"), st.tuples(VALUES, VALUES).map(b"".join)),
)
WAITS_US = st.sampled_from([0, 0, 0, 1, 40_000, 40_001, 100_000])
PRESSED = st.sampled_from([False] * 12 + [True])


@settings(max_examples=60)
@given(st.lists(st.tuples(REQUESTS, WAITS_US, PRESSED), max_size=25))
def test_the_c_core_does_exactly_what_the_python_firmware_does(host_program, steps):
    plant, now_us = BenchPlant(sensors=(0, 0.0)), 0
    python = SimulatedFirmware(BENCH, plant)
    arming = [
        ((Kind.READ, b""), 0, False),
        ((Kind.ARM, b"\1\0"), 0, False),
        ((Kind.READ, b""), 0, False),
    ]
    with boards.host_board(host_program) as board:
        for sequence, ((kind, payload), wait_us, board.pressed) in enumerate(arming + steps):
            if kind == "valid command":
                kind, payload = (
                    Kind.COMMAND,
                    struct.pack("<HH", 1, python.last_reading.number) + payload,
                )
            request, now_us = Message(kind, sequence, payload), now_us + wait_us
            board.time_s, board.incoming = now_us / 1e6, b""
            board.send(request.to_frame())
            python.set_emergency_stop(board.pressed)
            reply = python.handle(request, now_us)
            assert board.incoming == (reply.to_frame() if reply else b"")
            assert (board.outputs and list(map(as_float32, board.outputs))) == plant.command


def test_an_old_reading_is_not_fresh_again_when_the_clock_wraps(host_program):
    with boards.host_board(host_program) as board:
        probe = Probe(board, board)
        reading = probe.read()
        for _ in range(2):
            probe.wait(2**31 / 1e6)
        assert probe.try_to_arm(reading) == 0


def test_long_frames_and_odd_names_survive_in_c(tmp_path):
    odd = 'a"\\ ??/ */ é %s'
    sensors = tuple(
        ChannelDescription(f"{odd}{index}", "value", "°/s", -1, 1) for index in range(2)
    )
    actuators = tuple(ChannelDescription(f"m{index}", "effort", "", -1, 1) for index in range(128))
    device = dataclasses.replace(BENCH, robot=odd, sensors=sensors, actuators=actuators)
    with boards.host_board(boards.build_for_host(device, tmp_path)) as board:
        probe = Probe(board, board)
        assert probe.description == device
        probe.arm()
        send_unguarded(probe, probe.read(), values := [as_float32(0.1234567)] * 128)
        assert list(probe.read().applied) == values


def test_the_policy_balances_the_pendulum_through_the_uno(emulator, furuta_elf, furuta_policy):
    plant = load_task("furuta").make_plant(seed=1)
    uno = boards.Uno(emulator, furuta_elf, plant)
    device = Microcontroller(uno, uno.now_s)
    check_match(furuta_policy.metadata.robot, device.describe())
    result = PolicyRun(furuta_policy, device, uno, StopRequest()).run(10)
    assert (result.stopped_by, result.ticks, result.stop_confirmed) == ("time", 500, True)
    assert (plant.episodes[0].success, uno.volts) == (True, 0)


def test_the_unos_motor_goes_off_when_the_host_falls_silent(emulator, furuta_elf):
    probe = at_full_output(uno := boards.Uno(emulator, furuta_elf))
    probe.wait(0.095)
    assert uno.volts == pytest.approx(4, abs=0.03)
    probe.wait(0.006)
    assert uno.volts == 0


@pytest.mark.parametrize("level", [1, -1], ids=["pressed", "broken wire"])
def test_the_unos_emergency_stop_latches(emulator, furuta_elf, level):
    probe = at_full_output(uno := boards.Uno(emulator, furuta_elf))
    uno.set_stop_pin(level)
    probe.wait(0.001)
    assert uno.volts == 0
    uno.set_stop_pin(0)
    with pytest.raises(Fault, match="emergency stop"):
        probe.arm()
    at_full_output(uno)  # A new host may start again.
    assert uno.volts > 3.9


@pytest.mark.parametrize(
    ("place", "hang"),
    [
        ("  readings[SENSOR_arm]", "  while (OCR1A) {}\n"),
        ("  digitalWrite(ENABLE, HIGH);", "  while (duty) {}\n"),
        ("  readings[SENSOR_arm]", "  if (OCR1A) return;\n"),
    ],
    ids=["reading, with interrupts off", "driving", "a return with interrupts off"],
)
def test_the_unos_motor_goes_off_when_a_callback_hangs(emulator, sketch, place, hang):
    edit(sketch, place, hang + place)
    probe = at_full_output(uno := boards.Uno(emulator, boards.build_for_uno(sketch.parent)))
    probe.send(Kind.READ)
    probe.wait(0.04)
    assert uno.volts > 3.9
    probe.wait(0.04)
    assert not uno.volts
    assert probe.read().status is Status.BOOTED


def test_an_emergency_stop_on_a_pin_that_cannot_be_read_counts_as_pressed(emulator, sketch):
    edit(sketch, "EMERGENCY_STOP = 4", "EMERGENCY_STOP = A6")
    with pytest.raises(Fault, match="emergency stop"):
        at_full_output(boards.Uno(emulator, boards.build_for_uno(sketch.parent)))


def test_the_core_never_guesses_where_a_position_actuator_is(tmp_path):
    actuators = tuple(
        ChannelDescription(safe, "position", "rad", -1, 1, safe=safe) for safe in ("hold", "off")
    )
    device = dataclasses.replace(BENCH, actuators=actuators)
    with boards.host_board(boards.build_for_host(device, tmp_path)) as board:
        assert all(map(math.isnan, Probe(board, board).read().applied))
        (probe := at_full_output(board)).stop()
        assert probe.read().applied == pytest.approx([1, math.nan], nan_ok=True)


def test_the_whole_sketch_fits_the_cores_budget_on_an_uno(furuta_elf):
    text, data, zeroed = map(int, boards.call("avr-size", furuta_elf).splitlines()[1].split()[:3])
    assert text + data < 8192
    assert data + zeroed < 512


def test_the_core_compiles_for_a_cortex_m_with_no_libc():
    boards.need("arm-none-eabi-gcc")
    flags = ["-mcpu=cortex-m0plus", "-mthumb", "-Os", "-ffreestanding", *boards.STRICT]
    boards.call("arm-none-eabi-gcc", *flags, "-c", LIBRARY / "src/s2w_core.c", "-o", "core.o")
    needed = boards.call("arm-none-eabi-nm", "--undefined-only", "-j", "core.o").split()
    assert [x for x in needed if not x.startswith(("__aeabi_", "__gnu_", "memset", "memcpy"))] == []


def test_the_guides_port_of_a_printing_sketch_works(emulator, sketch):
    before, after = re.findall(
        r"```cpp\n(.*?)```", GUIDE.partition("## Porting a sketch")[2], re.S
    )[:2]
    sketch.write_text(before)
    uno = boards.Uno(emulator, boards.build_for_uno(sketch.parent))
    uno.sleep_until(0.1)
    assert printed_line(uno.incoming) == "0,0"
    uno.send = lambda data: pytest.fail("it would have parsed that as volts")
    uno.poll_s = 0.01
    with pytest.raises(Fault, match="No sim2wire device"):
        Microcontroller(uno, uno.now_s)

    sketch.write_text(after)
    uno, lines = boards.Uno(emulator, boards.build_for_uno(sketch.parent)), []
    device = Microcontroller(uno, uno.now_s, lines.append)
    check_match(load_task("furuta").robot, device.describe())
    assert lines == ["ready"]
    assert broken_rules(uno, BENCH_CHECKS) == set()
    at_full_output(uno)
    assert uno.volts == pytest.approx(4, abs=0.05)


def test_printed_text_is_framed_and_cannot_contain_a_terminal_escape(emulator, sketch):
    edit(sketch, "  interrupts();", '  interrupts();\n  sim2wire::print("\\x1b[2Jcounts", -12.5);')
    uno, lines = boards.Uno(emulator, boards.build_for_uno(sketch.parent)), []
    assert Microcontroller(uno, uno.now_s, lines.append).read(0.02)
    assert lines == ["\ufffd[2Jcounts -12.50"]
    assert parse(Deframer().feed(uno.incoming)) == []


def test_another_robots_blank_sketch_builds_and_describes_it(emulator, sketch, robot_folder):
    edit(robot_folder / "robot.toml", "[sensors.arm]", "[sensors.int]")
    assert firmware(robot_folder, sketch.parent).written == [sketch.name, "robot.h"]
    uno = boards.Uno(emulator, boards.build_for_uno(sketch.parent))
    check_match(load_task(robot_folder).robot, Microcontroller(uno, uno.now_s).describe())


def test_edits_are_never_overwritten(robot_folder):
    first = firmware(robot_folder)
    folder = first.sketch.parent
    edit(first.sketch, "= 12;", "= 9;")
    edit(folder / "Makefile", "ttyACM0", "ttyUSB3")
    header = (folder / "robot.h").read_text()
    (folder / "robot.h").write_bytes(header.replace("\n", "\r\n").encode())
    edit(robot_folder / "robot.toml", "rate_hz = 50", "rate_hz = 100")
    for written in (["Makefile.new", "robot.h"], []):
        again = firmware(robot_folder)
        assert (again.written, again.kept) == (written, ["Makefile", first.sketch.name])
    assert "= 9;" in first.sketch.read_text()
    assert "ttyUSB3" in (folder / "Makefile").read_text()
    assert (folder / "Makefile.new").read_bytes() == (LIBRARY / "sketch/Makefile").read_bytes()
    assert (folder / "robot.h").read_text() == header.replace("20000UL", "10000UL")


def test_a_merge_in_progress_and_another_tab_are_left_alone():
    sketch = firmware("furuta", "pendulum").sketch
    for name in ("Makefile", "Makefile.new", "encoders.ino"):
        sketch.with_name(name).write_text("mine")
    again = firmware("furuta", "pendulum")
    assert (again.sketch, again.written, again.kept) == (sketch, [], ["Makefile", "Makefile.new"])


def test_a_file_in_the_way_is_refused():
    Path("notes").write_text("mine")
    with pytest.raises(InputError, match="Can't make the folder"):
        firmware("furuta", "notes")


def test_the_librarys_example_has_the_pendulums_header():
    device = dataclasses.replace(describe_robot(load_task("furuta").robot), identity="example")
    assert (LIBRARY / "examples/furuta/robot.h").read_text() == source.header(device, 500_000)
