"""Check that no version of a user's file is lost, and that tests never use the real home folder."""

import os
import pwd
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import VERSION_1
from typer.testing import CliRunner

from sim2wire._util.files import atomic_replacement, write_atomically
from sim2wire._util.user_folders import config_folder, state_folder
from sim2wire.cli import app
from sim2wire.export import export
from sim2wire.hardware.mock.ports import choose_mock_port
from sim2wire.spec.errors import InputError
from sim2wire.train import train


@pytest.fixture(scope="module")
def folders_of_a_module_fixture():
    return [Path.home(), config_folder(), state_folder()]


def test_a_module_fixture_has_scratch_folders_too(folders_of_a_module_fixture):
    real_home = Path(pwd.getpwuid(os.getuid()).pw_dir)
    real = [real_home, real_home / ".config/sim2wire", real_home / ".local/state/sim2wire"]
    assert not set(folders_of_a_module_fixture) & set(real)


def test_every_earlier_version_is_kept_and_named(caplog):
    for content in (b"1", b"2", b"2", b"3", b"4"):
        write_atomically(Path("a.txt"), content, keep_previous=True)
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {
        "a.txt": b"4",
        "a.previous.txt": b"3",
        "a.previous-2.txt": b"2",
        "a.previous-1.txt": b"1",
    }
    assert caplog.text.count("The earlier a.txt is kept as a.previous.txt") == 3


def test_a_write_that_fails_changes_nothing():
    Path("a.txt").write_text("mine")
    with (
        pytest.raises(ZeroDivisionError),
        atomic_replacement(Path("a.txt"), keep_previous=True) as scratch,
    ):
        scratch.write_text(f"{1 / 0}")
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"a.txt": "mine"}


def test_two_processes_can_write_a_shared_file_at_once():
    write = "write_atomically(Path('zeros.json'), b'theirs', shared=True)"
    imports = "from pathlib import Path; from sim2wire._util.files import write_atomically"
    with atomic_replacement(Path("zeros.json"), shared=True) as scratch:
        scratch.write_text("ours")
        subprocess.run([sys.executable, "-c", f"{imports}; {write}"], check=True)
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"zeros.json": "ours"}


def test_writing_to_a_link_replaces_its_target_and_keeps_the_link():
    Path("real.txt").write_text("old")
    Path("current.txt").symlink_to("real.txt")
    write_atomically(Path("current.txt"), b"new", keep_previous=True)
    assert Path("current.txt").readlink() == Path("real.txt")
    assert (Path("real.txt").read_text(), Path("real.previous.txt").read_text()) == ("new", "old")


@pytest.mark.parametrize(
    "command",
    [
        "eval nothing.onnx --video new/a.mp4",
        "run POLICY --port nothing --log new/a.mcap --yes",
        "mock furuta --link new/port --calibration a.json --trace new/trace",
    ],
)
def test_a_refused_command_makes_no_folder(command):
    command = command.replace("POLICY", str(VERSION_1 / "furuta.onnx"))
    assert CliRunner().invoke(app, command).exit_code == 2
    assert not Path("new").exists()


def test_python_functions_make_no_folder_called_tilde():
    with pytest.raises(InputError, match="would make a folder called ~"):
        train("CartPole-v1", steps=1, out="~/run")
    with pytest.raises(InputError, match="would make a folder called ~"):
        export(VERSION_1 / "furuta_dqn_run", "~/policy.onnx")
    assert not Path("~").exists()


def test_a_mock_takes_over_a_killed_mocks_link_but_not_that_of_an_unplugged_robot():
    Path("robot").symlink_to("/dev/serial/by-id/usb-unplugged-robot")
    with pytest.raises(InputError, match="robot exists already"):
        choose_mock_port(None, Path("robot"), 0)
    assert Path("robot").is_symlink()

    Path("stale").symlink_to("/dev/pts/999999")
    port = choose_mock_port(None, Path("stale"), 0)
    port.plug_in()
    is_served = Path("stale").exists()
    port.unplug()
    assert is_served
