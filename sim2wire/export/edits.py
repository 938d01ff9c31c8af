"""Find what was edited in a robot's folder after training, and apply the deployment settings.

Deployment settings, such as `baud`, don't change the controller, so `export` takes their current
values from the folder. Any other edit needs training. The folder's files are only read: none of its
code runs.
"""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from sim2wire._util.files import copy_together, read_toml
from sim2wire.envs.loading import load_robot
from sim2wire.envs.task import FolderTask, Task
from sim2wire.spec.differences import Difference, join_first_few
from sim2wire.spec.errors import InputError
from sim2wire.spec.robot import Robot
from sim2wire.spec.robot_file import BUNDLED, load_robot_file, robot_folder
from sim2wire.train.runs.robot_edits import edits_that_need_training
from sim2wire.train.runs.run_folder import RunFolder

_log = logging.getLogger(__name__)


class Edits(NamedTuple):
    """How a robot's folder differs from the copy that a run was trained on."""

    settings: list[Difference]
    """The edited deployment settings. In each, `theirs` is the value in the folder."""
    need_training: list[str]
    """The other keys and files that differ. They take effect only after training again."""


def find_edits(run: RunFolder, trained: FolderTask, named: str | None) -> Edits:
    """Compare the robot that `run` was trained on with that robot's folder as it is now.

    The folder is `named` if the user gave --task, and otherwise the one that the run came from.
    This logs a warning if the folder is missing, or has edits that the policy won't include.
    """
    name = named or trained.name
    folder = robot_folder(name) if named else run.original_folder()
    # If the original folder is gone, one with the same name may belong to another robot.
    is_a_guess = not (named or folder or name in BUNDLED)
    folder = folder or robot_folder(name)
    try:
        now = load_robot_file(folder / "robot.toml") if folder else None
    except InputError as error:
        # Don't ignore an invalid file: one of its edits may be a tighter limit for the guard.
        raise InputError(
            f"{error} Or, to export the run with the settings it was trained with, use --task "
            f"{trained.folder}"
        ) from error
    if not (folder and now and _have_a_channel_in_common(trained.robot, now)):
        if named:
            raise InputError(
                f"{named} is not a folder of the robot that {run.path} was trained on. Give that "
                "robot's folder as --task."
            )
        _log.warning(
            "The robot that the run was trained on is not in %s, so the policy keeps the settings "
            "that it was trained with. If the folder has moved, name it with --task.",
            name,
        )
        return Edits([], [])

    settings = run.config.robot.diff(now, "deployment")
    need_training = edits_that_need_training(trained, folder)
    if is_a_guess and settings and need_training:
        raise InputError(
            f"Nothing was exported, because `export` can't tell whether {folder.absolute()} holds "
            "the trained robot. The original folder is gone. The folder that was found has the "
            f"same name, but differs in {join_first_few(need_training)}. If it is the same robot, "
            f"pass --task {folder} to use its new values for "
            f"{join_first_few([each.key for each in settings])}. To export with the settings from "
            f"training, pass --task {trained.folder}"
        )
    if need_training:
        _log.warning(
            "%s has edits that are NOT in this policy, because they need training: %s. To use "
            "them, train on the folder again. Add --init %s to start from this run's weights.",
            folder,
            join_first_few(need_training),
            run.path,
        )
    return Edits(settings, need_training)


def _have_a_channel_in_common(one: Robot, other: Robot) -> bool:
    return bool({*one.sensors, *one.actuators} & {*other.sensors, *other.actuators})


@contextmanager
def with_settings(trained: FolderTask, settings: list[Difference]) -> Iterator[Task]:
    """Yield the trained robot with the deployment `settings` applied.

    The robot is loaded from an edited temporary copy of its files, so the new settings are
    validated like any other robot.toml. The copy is deleted when the block ends.
    """
    if not settings:
        yield trained
        return
    text = _edited_toml(trained.robot_toml, settings)
    with TemporaryDirectory() as scratch:
        folder = copy_together(trained.files(), Path(scratch))
        (folder / "robot.toml").write_text(text, encoding="utf-8")
        try:
            task = load_robot(trained.name, folder, from_training_run=True)
        except InputError as error:
            keys = join_first_few([each.key for each in settings])
            raise InputError(
                f"You changed {keys} in robot.toml after training, and that change makes the "
                f"training run's own copy of the robot invalid: {error}"
            ) from error
        yield task


def _edited_toml(path: Path, settings: list[Difference]) -> str:
    """Return the content of the TOML file at `path`, with each setting at its new value."""
    data: Any = read_toml(path)
    for setting in settings:
        table = data
        for key in setting.path[:-1]:
            table = table.setdefault(key, {})
        table[setting.path[-1]] = setting.theirs
    return "\n".join(_toml_pairs(data))


def _toml_pairs(table: Mapping[str, Any]) -> list[str]:
    """Return a `key = value` string for each entry except None, which TOML lacks."""
    return [f"{_toml(key)} = {_toml(value)}" for key, value in table.items() if value is not None]


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"{{{', '.join(_toml_pairs(value))}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return repr(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)
