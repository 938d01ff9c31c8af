"""Helpers shared by the tests: simple plants, links, served mocks and subprocesses."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from sim2wire.hardware.mock.faults import Faults
from sim2wire.hardware.mock.pacing import RealTime
from sim2wire.hardware.mock.ports import choose_mock_port
from sim2wire.hardware.mock.robot import SimulatedRobot
from sim2wire.hardware.mock.server import serve
from sim2wire.runtime.arming import consent
from sim2wire.sensors.encoder.schema import Encoder
from sim2wire.sensors.value.schema import Value
from sim2wire.spec.channels import Actuator
from sim2wire.spec.interrupts import StopRequest
from sim2wire.spec.robot import GuardLimits, Robot

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "sim2wire"]
VERSION_1 = ROOT / "tests/version_1"

BENCH_ROBOT = Robot(
    name="bench",
    guard=GuardLimits(frozen_s=1000),  # Its wheel moves only when a test moves it.
    rate_hz=50,
    sensors={
        "wheel": Encoder(
            kind="encoder",
            joint="wheel",
            unit="rad",
            counts_per_turn=1000,
            range=(-4, 4),
            continuous=True,
        ),
        "supply": Value(unit="V", range=(0, 20)),
    },
    actuators={
        "left": Actuator(unit="V", range=(-6, 6), safe="brake"),
        "right": Actuator(unit="V", range=(-3, 3), safe="off"),
    },
)


class BenchPlant:
    """A plant with no physics. A test sets its `sensors`, and reads its `commands`."""

    def __init__(self, robot=BENCH_ROBOT, sensors=(0, 12.0)):
        self.robot, self.sensors, self.episodes = robot, list(sensors), []
        self.command, self.commands = None, []

    def sense(self):
        return list(self.sensors)

    def drive(self, command):
        self.command = command
        if command is not None:
            self.commands.append(command)

    def at_rest(self):
        return [0.0] * len(self.robot.actuators)

    def advance(self, seconds):
        pass

    def end_period(self):
        pass


class Wire:
    """An in-memory link to a board, and the clock of both. Time passes only during a wait."""

    name = "the test wire"

    def __init__(self, board):
        self.board, self.pacing, self.time_s, self.incoming = board, RealTime(board), 0.0, b""
        self.connected = True
        self.events = []

    def at(self, time_s, action):
        """Call `action` when the clock reaches `time_s`."""
        self.events = sorted([*self.events, (time_s, action)], key=lambda event: event[0])

    def send(self, data):
        if self.connected:
            self.incoming += self.pacing.exchange(data, self.time_s)

    def receive(self, timeout_s):
        deadline_s = self.time_s + max(timeout_s, 1e-6)
        while not self.incoming and self.time_s < deadline_s:
            self.sleep_until(min(deadline_s, self.pacing.next_due_s))
        data, self.incoming = self.incoming, b""
        return data

    def now_s(self):
        return self.time_s

    def reply_timeout_s(self, deadline_s):
        return deadline_s - self.time_s

    def sleep_until(self, deadline_s, on_waking=None):
        self.time_s = max(self.time_s, deadline_s)
        self.incoming += self.pacing.exchange(b"", self.time_s)
        while self.events and self.events[0][0] <= self.time_s:
            self.events.pop(0)[1]()


@contextmanager
def served(plant, lockstep=True, port=None, link=None, **faults):
    """Serve `plant` on a real port from a thread. Yield the port and a growing list of periods."""
    simulated_robot = SimulatedRobot(plant, lockstep=lockstep, faults=Faults(**faults), seed=0)
    board, stop, periods = simulated_robot.devices["board"], StopRequest(), []
    simulated_robot.on_period = periods.append
    outlet = choose_mock_port(port, link, plant.robot.baud)
    outlet.plug_in()
    thread = threading.Thread(target=serve, args=({board: outlet}, stop))
    thread.start()
    try:
        yield outlet.name, periods
    finally:
        stop.request()
        thread.join()
        outlet.unplug()


@contextmanager
def serving(simulated_robot):
    """Serve each of the robot's devices on a pty, from a thread. Yield the ports by device name."""
    outlets = {
        device: choose_mock_port(None, None, 0) for device in simulated_robot.devices.values()
    }
    for outlet in outlets.values():
        outlet.plug_in()
    thread = threading.Thread(target=serve, args=(outlets, stop := StopRequest()))
    thread.start()
    try:
        yield {name: outlets[device].name for name, device in simulated_robot.devices.items()}
    finally:
        stop.request()
        thread.join()
        for outlet in outlets.values():
            outlet.unplug()


@contextmanager
def at_a_terminal(answer=lambda words: True):
    """Imitate a person at a terminal, who replies yes if `answer(question)` is true.

    Yields the list of questions asked so far.
    """
    keyboard, terminal = os.openpty()
    asked = []

    def type_an_answer(words, **_):
        if words.endswith("[y/N] "):
            asked.append(words)
            os.write(keyboard, b"y\n" if answer(words) else b"n\n")

    with os.fdopen(terminal) as stdin, pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("sys.stdin", stdin)
        monkeypatch.setattr(consent, "print", type_an_answer, raising=False)
        yield asked
    os.close(keyboard)


def sim2wire(*arguments, **options):
    """Run a sim2wire command in a subprocess, and return the finished process."""
    options.setdefault("stdin", subprocess.DEVNULL)
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options
    )


@contextmanager
def started(*arguments, **options):
    """Start a sim2wire command in a subprocess and yield it. On leaving, kill it."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [*COMMAND, *map(str, arguments)], text=True, **pipes | options
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def shell(script, *interpreter):
    """Run `script` with sim2wire on the PATH, assert that it succeeds, and return its output.

    Any process that the script leaves running is terminated.
    """
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryFile("w+") as said:
        process = subprocess.Popen(
            [*(interpreter or ("bash", "-euc")), script],
            env=os.environ | {"PATH": path},
            stdin=subprocess.DEVNULL,
            stdout=said,
            stderr=said,
            start_new_session=True,
        )
        try:
            status = process.wait()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)
        said.seek(0)
        output = said.read()
    assert status == 0, f"{script}\n{output}"
    return output


def doc_text(page):
    """The text of the docs page with this file name, whichever folder it is in."""
    (path,) = (ROOT / "docs").rglob(page)
    return path.read_text()


def follow(page, changes, *interpreter):
    """Run the `$` commands of a docs page, after replacing each key of `changes` with its value."""
    text = doc_text(page)
    script = "\n".join(re.findall(r"^\$ (.*)", text, re.MULTILINE))
    waiting = "timeout 60 sh -c 'until [ -n \"$(find . -type l)\" ]; do sleep 0.1; done'"
    script = script.replace("sleep 5", waiting)
    for old, new in changes.items():
        assert old in script
        script = script.replace(old, str(new))
    return shell(script, *interpreter)


def wait_for(condition, timeout_s=60):
    """Poll `condition` until it returns something true, and return that."""
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s, "waited too long"
        time.sleep(0.01)
    return result


def read_trace(path):
    """Return the complete lines of a mock's trace, which may still be growing."""
    text = Path(path).read_text() if Path(path).exists() else ""
    return [json.loads(line) for line in text.split("\n")[:-1]]


def edit(path, old, new):
    """Replace the first `old` in a file with `new`. `old` must be present."""
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))
