"""A `firmware` command that fails leaves the sketch's folder as it was."""

import resource
from contextlib import contextmanager
from pathlib import Path

import pytest
from helpers import edit

from sim2wire.firmware import firmware


@contextmanager
def disk_with_no_room_for_the_c_core():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (8000, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def contents(folder):
    return {each.name: each.read_bytes() for each in Path(folder).iterdir() if each.is_file()}


def test_a_full_disk_leaves_no_new_folder():
    with pytest.raises(OSError, match="too large"), disk_with_no_room_for_the_c_core():
        firmware("furuta", "robots/pendulum")
    assert not Path("robots").exists()


@pytest.mark.parametrize("a_folder_is_in_the_way", [False, True])
def test_a_failed_update_changes_no_file(robot_folder, a_folder_is_in_the_way):
    firmware(robot_folder, "sketch")
    edit(robot_folder / "robot.toml", "rate_hz = 50", "rate_hz = 100")
    Path("sketch/s2w_core.c").unlink()
    if a_folder_is_in_the_way:
        Path("sketch/s2w_core.c").mkdir()
    before = contents("sketch")
    with pytest.raises(OSError, match=r"too large|directory"), disk_with_no_room_for_the_c_core():
        firmware(robot_folder, "sketch")
    assert contents("sketch") == before
