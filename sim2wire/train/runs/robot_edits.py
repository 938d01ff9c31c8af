"""Compare a robot's folder with the copy that a run was trained on, without running its code."""

import os
from pathlib import Path

from sim2wire.envs.task import FolderTask
from sim2wire.spec import identified
from sim2wire.spec.differences import find_differences
from sim2wire.spec.robot_file import RobotFile, load_robot_file


def edits_that_need_training(trained: FolderTask, folder: Path) -> list[str]:
    """List the edits in `folder` that take effect only after training again.

    The list holds the changed keys of robot.toml, except deployment settings, and then the names of
    the other changed files.
    """
    robot_file, *other_files = trained.files()
    keys = _changed_keys(load_robot_file(robot_file), load_robot_file(folder / "robot.toml"))
    return keys + _changed_files(other_files, robot_file.parent, folder)


def _changed_keys(before: RobotFile, now: RobotFile) -> list[str]:
    tables = {"simulation", "training"}  # `Robot.diff` doesn't compare these tables.
    found = before.diff(now, "interface", "controller")
    ours, theirs = (robot.model_dump(mode="json", include=tables) for robot in (before, now))
    found += find_differences(ours, theirs)
    return [each.key for each in found]


def _changed_files(files: list[Path], copy: Path, folder: Path) -> list[str]:
    names = [*(os.path.relpath(file, copy) for file in files), identified.FILE]
    return [x for x in dict.fromkeys(names) if _content(copy / x) != _content(folder / x)]


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None
