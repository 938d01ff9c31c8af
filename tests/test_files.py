"""No version of a user's file is lost, and no test goes near the real home folder."""

import os
import pwd
from pathlib import Path

import pytest

from sim2wire.spec.files import replacing, write_atomically
from sim2wire.spec.user_folders import config_folder, state_folder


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
    with pytest.raises(ZeroDivisionError), replacing(Path("a.txt"), keep_previous=True) as scratch:
        scratch.write_text(f"{1 / 0}")
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"a.txt": "mine"}
