"""Compare a robot's folder with the copy that a run was trained on, without running its code."""

import ast
import os
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

from sim2wire.envs.task import FolderTask
from sim2wire.spec import identified
from sim2wire.spec.differences import find_differences
from sim2wire.spec.robot_file import RobotFile, load_robot_file

_DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef)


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


def _content(path: Path) -> bytes | str | None:
    """Return a file's content without its comments and docstrings, which can't affect training."""
    if not path.is_file():
        return None
    content = path.read_bytes()
    # A file that can't be parsed is compared byte for byte.
    with suppress(SyntaxError, ValueError, LookupError, RecursionError, MemoryError):
        if path.suffix == ".xml":
            return ElementTree.canonicalize(content, strip_text=True)
        if path.suffix == ".py":
            tree = ast.parse(content)
            for node in ast.walk(tree):
                if isinstance(node, _DOCUMENTED) and ast.get_docstring(node) is not None:
                    del node.body[0]
            return ast.dump(tree)
    return content
