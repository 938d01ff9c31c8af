"""The flight recorder, and replay."""

import json
import os
import resource
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import VERSION_1, served, sim2wire, wait_for
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from mcap.reader import make_reader

from sim2wire.envs import load_task
from sim2wire.export import export
from sim2wire.hardware.device import Reading, Status, describe_robot
from sim2wire.runtime import Log, replay, run
from sim2wire.runtime.log import folder, recorder
from sim2wire.runtime.log.recorder import Recorder, StopRecord
from sim2wire.spec.errors import InputError
from sim2wire.train import train


@pytest.fixture(scope="module")
def recorded_run(furuta_policy, tmp_path_factory):
    log = tmp_path_factory.mktemp("recorded_run") / "mon vol é.mcap"
    with served(load_task("furuta").make_plant(0), corrupt=0.01) as (port, periods):
        return run(furuta_policy, port, seconds=10, yes=True, log=log), periods


class TickFeeder:
    """Gives a recorder made-up ticks, as a real-time loop would."""

    def __init__(self, policy, path="log.mcap", **options):
        self.recorder = Recorder(
            Path(path), policy, describe_robot(policy.metadata.robot), dry_run=False, **options
        )
        self.writer, self.ticks, self.rng = self.recorder._process, 0, np.random.default_rng(0)

    def add(self, count):
        for self.ticks in range(self.ticks + 1, self.ticks + count + 1):  # noqa: B020
            reading = Reading(1, 2, Status.ARMED, (3, 4), (0.5,), time.monotonic())
            self.recorder.add(
                self.ticks, 0, reading, self.rng.random(6).tolist(), [0, 0], [1.0], True
            )

    def finish(self):
        return self.recorder.finish(StopRecord("time", ticks=self.ticks))


def test_the_log_agrees_with_the_devices_own_trace(recorded_run):
    result, periods = recorded_run
    log, traced = Log(result.log), {each.reading: each for each in periods}
    ticks = list(log)
    assert (len(ticks), result.log_problem) == (result.ticks, None)
    assert log.ending == {
        "stopped_by": "time",
        "fault": None,
        "problem": None,
        "cure": None,
        "ticks": result.ticks,
        "missed": result.missed,
        "dropped": 0,
    }
    assert (log.header["format"], log.header["device"]["identity"]) == (2, "mock:furuta")
    lost = 0
    for tick in ticks:
        period = traced[tick["reading"]]
        assert np.array(list(tick["sensors"].values())) * np.pi / 1024 == pytest.approx(
            period.sensors
        )
        assert np.float32(period.command[0]) in np.float32(
            [tick["action"]["motor"], tick["applied"]["motor"]]
        )
        lost += np.float32(period.command[0]) != np.float32(tick["action"]["motor"])
    assert lost < 15


def test_it_is_an_indexed_mcap_whose_json_fits_its_schemas(recorded_run):
    def keys(schema):
        return {name: keys(part) for name, part in schema.get("properties", {}).items()}

    def shape(value):
        return (
            {name: shape(part) for name, part in value.items()} if isinstance(value, dict) else {}
        )

    with recorded_run[0].log.open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        assert reader.get_summary().statistics.message_count == recorded_run[0].ticks + 1
        for schema, channel, message in reader.iter_messages():
            assert (schema.encoding, channel.message_encoding) == ("jsonschema", "json")
            assert shape(json.loads(message.data, parse_constant=pytest.fail)) == keys(
                json.loads(schema.data)
            )


def test_replay_reproduces_the_actions_exactly(recorded_run, furuta_file):
    result = replay(recorded_run[0].log, furuta_file)
    assert (result.reproduced, result.same_policy, result.ticks) == (
        True,
        True,
        recorded_run[0].ticks,
    )
    assert result.differences["motor"].largest == 0


def test_replay_shows_how_another_policy_differs(recorded_run):
    other = export(train("furuta", steps=1, settings={"eval_episodes": 1}).run).policy
    result = replay(recorded_run[0].log, other)
    assert (result.reproduced, result.same_policy, result.first_different_tick) == (False, False, 0)
    assert 0 < result.differences["motor"].rms < result.differences["motor"].largest <= 8
    assert "motor: by" in sim2wire("replay", recorded_run[0].log, other).stdout


def test_replay_refuses_another_robots_log(recorded_run, cartpole_file):
    with pytest.raises(InputError, match="furuta in the log and CartPole-v1 in the policy"):
        replay(recorded_run[0].log, cartpole_file)


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.floats(0, 0.999))
def test_a_log_cut_anywhere_is_read_as_far_as_it_goes_or_refused(recorded_run, share):
    content = recorded_run[0].log.read_bytes()
    Path("cut.mcap").write_bytes(content[: int(len(content) * share)])
    try:
        log = Log("cut.mcap")
    except InputError:
        assert share < 0.2
        return
    ticks = list(log)
    assert log.cut_short
    assert ticks == list(Log(recorded_run[0].log))[: len(ticks)]


def test_a_reading_that_is_nan_is_logged_as_null(cartpole_file):
    with served(load_task("CartPole-v1").make_plant(0), nan="observation.2") as (port, _):
        result = run(cartpole_file, port, yes=True)
    last = list(Log(result.log))[-1]
    assert (last["sensors"]["observation.2"], last["action"], last["sent"]) == (
        None,
        {"action": None},
        False,
    )
    assert replay(result.log, cartpole_file).reproduced


def test_what_was_synced_survives_a_kill_of_the_writer(furuta_policy):
    feed = TickFeeder(furuta_policy)

    def on_disk():
        feed.add(1)
        return Path("log.mcap").stat().st_size and len(list(Log("log.mcap")))

    synced = wait_for(on_disk)
    feed.writer.kill()
    assert "its writer was killed" in feed.finish()
    assert len(list(Log("log.mcap"))) >= synced


def test_a_stalled_disk_costs_ticks_from_the_log_and_never_blocks(furuta_policy):
    feed = TickFeeder(furuta_policy)
    feed.writer.send_signal(signal.SIGSTOP)
    feed.add(30_000)
    feed.writer.send_signal(signal.SIGCONT)
    problem, log = feed.finish(), Log("log.mcap")
    kept = [tick["tick"] for tick in log]
    assert kept == list(range(1, len(kept) + 1))
    assert 0 < log.ending["dropped"] == 30_000 - len(kept)
    assert f"lacks {log.ending['dropped']} ticks" in problem


def test_a_full_disk_ends_the_log_and_not_the_run(furuta_policy):
    feed = TickFeeder(furuta_policy)
    resource.prlimit(feed.writer.pid, resource.RLIMIT_FSIZE, (20_000, 20_000))
    wait_for(lambda: feed.add(500) or feed.writer.poll())
    feed.add(10)
    assert feed.finish() == "log.mcap is cut short: File too large."


def record_a_long_run(policy, monkeypatch, **options):
    monkeypatch.setattr(recorder, "PART_LIMIT_BYTES", 50_000)
    feed = TickFeeder(policy, **options)
    for _ in range(8):
        feed.add(3000)
        time.sleep(0.25)
    problem = feed.finish()
    parts = [*sorted(Path().glob("log.*.mcap")), Path("log.mcap")]
    return [tick["tick"] for part in parts for tick in Log(part)], parts, problem


def test_a_named_log_keeps_every_part_of_a_long_run(furuta_policy, monkeypatch):
    kept, parts, problem = record_a_long_run(furuta_policy, monkeypatch)
    assert (kept, problem) == (list(range(1, 24_001)), None)
    assert len(parts) > 3
    Path("log.mcap").unlink()
    with pytest.raises(InputError, match=r"part0001\.mcap exists already"):
        run(furuta_policy, "port", log="log.mcap")


def test_a_default_log_keeps_its_latest_parts_and_says_so(furuta_policy, monkeypatch):
    kept, parts, problem = record_a_long_run(furuta_policy, monkeypatch, kept_parts=1)
    assert (kept, len(parts)) == (list(range(kept[0], 24_001)), 2)
    assert "The start of this long run was deleted" in problem


@pytest.mark.parametrize("key", ["inputs", "outputs"])
def test_a_damaged_name_in_the_header_is_named(key):
    content, start = (VERSION_1 / "arm.mcap").read_bytes(), f'"{key}": ["'.encode()
    Path("damaged.mcap").write_bytes(content.replace(start + b"pan", start + b"pin"))
    with pytest.raises(InputError, match=r"The start of damaged\.mcap is damaged"):
        Log("damaged.mcap")


@pytest.mark.parametrize(
    "key", ["policy_sha256", "policy", "inputs", "robot", "rate_hz", "device", "task"]
)
def test_a_damaged_header_is_named(key):
    content = (VERSION_1 / "arm.mcap").read_bytes()
    Path("damaged.mcap").write_bytes(
        content.replace(f'"{key}"'.encode(), f'"{key[:-1]}X"'.encode())
    )
    with pytest.raises(InputError, match=r"The start of damaged\.mcap is damaged"):
        replay("damaged.mcap", VERSION_1 / "arm.onnx")


def test_the_default_folder_deletes_only_its_own_oldest_logs_and_says_so(monkeypatch, caplog):
    monkeypatch.setattr(folder, "FOLDER_LIMIT_BYTES", 250)
    logs = [folder.new_default_log() for _ in range(4)]
    kept_by_hand = logs[0].with_name(f"keep-{logs[0].name}")
    for age, path in enumerate([*reversed(logs), kept_by_hand]):
        path.write_bytes(bytes(100))
        os.utime(path, (0, 1000 - age))
    folder.new_default_log()
    assert set(folder.default_folder().iterdir()) == {*logs[2:], kept_by_hand}
    assert "Deleted the oldest logs (2 of them)" in caplog.text
    assert f"The newest deleted log was {logs[1].name}" in caplog.text


def test_a_log_is_never_overwritten_and_a_missing_default_folder_stops_nothing(cartpole_file):
    Path("state").write_text("in the way")
    Path("old.mcap").write_text("an old log")
    with served(load_task("CartPole-v1").make_plant(0)) as (port, _):
        with pytest.raises(InputError, match="exists already"):
            run(cartpole_file, port, yes=True, log="old.mcap")
        result = run(cartpole_file, port, seconds=1, yes=True)
    assert (result.ticks, result.log) == (50, None)
    assert "There is no log" in result.log_problem
