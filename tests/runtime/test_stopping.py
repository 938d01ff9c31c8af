"""`run` as a process, in real time: when it arms, and that every way of ending is safe."""

import contextlib
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from helpers import COMMAND, read_trace, served, sim2wire, started, wait_for

from sim2wire.envs import load_task
from sim2wire.runtime import Log, run


@pytest.fixture(scope="module")
def device(tmp_path_factory):
    """A real-time mock in a process of its own: its port, and whether it is armed now."""
    folder = tmp_path_factory.mktemp("mock")
    with started("mock", "CartPole-v1", "--link", folder / "port", "--trace", folder / "trace"):
        wait_for(lambda: read_trace(folder / "trace"))
        yield folder / "port", lambda: read_trace(folder / "trace")[-1]["armed"]


def cartpole():
    return load_task("CartPole-v1").make_plant(0)


@pytest.mark.real_time
@pytest.mark.parametrize("names", ["SIGINT", "SIGINT SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_stops_the_device_and_closes_the_log(cartpole_file, device, names):
    port, armed = device
    with started("run", cartpole_file, "--port", port, "--yes", "--log=log.mcap") as host:
        wait_for(armed)
        for name in names.split():
            host.send_signal(signal.Signals[name])
            time.sleep(0.001)
        while names == "SIGINT SIGINT" and host.poll() is None:  # Until the very end.
            host.send_signal(signal.SIGINT)
            time.sleep(0.005)
        assert host.wait() == 0
    log = Log("log.mcap")
    assert len(list(log)) == log.ending["ticks"]
    assert (log.ending["stopped_by"], log.cut_short) == ("interrupt", False)
    wait_for(lambda: not armed())


@pytest.mark.real_time
def test_after_a_kill_the_watchdog_stops_the_device(cartpole_file, device):
    port, armed = device
    with started("run", cartpole_file, "--port", port, "--yes", "--log=log.mcap") as host:
        wait_for(armed)
        host.kill()
        host.wait()
        wait_for(lambda: not armed())
    wait_for(lambda: Path("log.mcap").read_bytes().endswith(b"\x89MCAP0\r\n"))
    log = Log("log.mcap")
    assert len(list(log)) > 0
    assert (log.ending, log.cut_short) == (None, False)


@pytest.mark.real_time
def test_a_frozen_host_finds_the_device_stopped_and_leaves_it_so(cartpole_file, device):
    port, armed = device
    with started("run", cartpole_file, "--port", port, "--yes", "--json") as host:
        wait_for(armed)
        host.send_signal(signal.SIGSTOP)
        wait_for(lambda: not armed())
        host.send_signal(signal.SIGCONT)
        stdout, _ = host.communicate()
    assert (host.returncode, json.loads(stdout)["stopped_by"], armed()) == (1, "watchdog", False)


@pytest.mark.parametrize("blocked", [True, False], ids=["blocked", "closed"])
def test_a_stdout_that_takes_nothing_does_not_hold_up_the_stop(cartpole_file, blocked):
    reader, writer = os.pipe()
    os.write(writer, bytes(65_536)) if blocked else os.close(reader)
    plant = cartpole()
    with (
        served(plant) as (port, periods),
        started(
            "run", cartpole_file, "--port", port, "--yes", "--seconds=1", stdout=writer
        ) as host,
    ):
        wait_for(lambda: plant.episodes and not periods[-1].armed)
        os.close(reader) if blocked else None
        assert "Traceback" not in host.communicate()[1]
    os.close(writer)
    assert sum(each.ticks for each in plant.episodes) == 50


@pytest.mark.real_time
def test_an_unplug_latches_although_the_device_comes_back(cartpole_file):
    link = Path("port").absolute()
    with served(cartpole(), lockstep=False, link=link, unplug_at_s=0.2, lasts_s=0.3) as (
        port,
        periods,
    ):
        finished = sim2wire("run", cartpole_file, "--port", port, "--yes", "--json")
        wait_for(lambda: link.exists() and not periods[-1].armed)
        assert run(cartpole_file, port, seconds=0.1, dry_run=True).ticks > 0
        assert not periods[-1].armed
    assert (finished.returncode, json.loads(finished.stdout)["stopped_by"]) == (1, "link")
    assert "Check the cable" in finished.stderr
    assert "Traceback" not in finished.stderr


@pytest.mark.parametrize(("answer", "moves"), [(b"y\n", True), (b"\n", False)])
def test_run_asks_before_it_arms_and_ignores_what_was_typed_ahead(cartpole_file, answer, moves):
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"y\n")
    with served(cartpole()) as (port, periods):
        command = [*COMMAND, "run", cartpole_file, "--port", port, "--seconds=1"]
        with subprocess.Popen(command, stdin=terminal, stderr=subprocess.PIPE) as host:
            said = b""
            while b"Arm it?" not in said:
                said += host.stderr.read1() or pytest.fail(f"it never asked: {said}")
            os.write(keyboard, answer)
    os.close(keyboard)
    os.close(terminal)
    assert (host.returncode, any(each.armed for each in periods)) == (0, moves)


def test_with_no_terminal_it_refuses(cartpole_file):
    with served(cartpole()) as (port, periods):
        finished = sim2wire("run", cartpole_file, "--port", port)
    assert (finished.returncode, any(each.armed for each in periods)) == (2, False)
    assert "pass --yes" in finished.stderr


@pytest.mark.parametrize(("sent", "moves"), [(signal.SIGUSR1, True), (signal.SIGTERM, False)])
def test_a_service_arms_only_on_the_operators_signal(cartpole_file, sent, moves):
    options = ["--arm-on-signal", "--seconds=1"]
    with (
        served(cartpole()) as (port, periods),
        started("run", cartpole_file, "--port", port, *options) as host,
    ):
        assert any("kill -USR1" in line for line in host.stderr)
        time.sleep(0.2)
        assert not any(each.armed for each in periods)
        host.send_signal(sent)
        assert host.wait() == 0
    assert any(each.armed for each in periods) == moves


def test_a_waiting_service_notices_that_its_robot_has_gone(cartpole_file):
    with contextlib.ExitStack() as robot:
        port, _ = robot.enter_context(served(cartpole()))
        with started("run", cartpole_file, "--port", port, "--arm-on-signal", "--json") as host:
            assert any("kill -USR1" in line for line in host.stderr)
            robot.close()
            assert json.load(host.stdout)["stopped_by"] == "link"


@pytest.mark.real_time
def test_priority_and_cores_are_given_back(cartpole_file, device):
    before = os.sched_getscheduler(0), os.sched_getaffinity(0)
    assert run(cartpole_file, device[0], seconds=0.1, yes=True).ticks > 0
    assert (os.sched_getscheduler(0), os.sched_getaffinity(0)) == before
