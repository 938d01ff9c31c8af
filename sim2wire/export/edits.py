"""What was edited in a robot's folder after a run was trained on it.

Deployment settings don't change the controller, so `export` takes them from the folder. Any other
edit needs training. The folder's files are only read: none of its code runs.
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
    settings: list[Difference]
    """Deployment settings, from their trained values to the folder's."""
    need_training: list[str]
    """Every other key or file that differs."""


def find_edits(run: RunFolder, trained: FolderTask, named: str | None) -> Edits:
    """Compare the run's robot with the folder that is `named`, or else with the one it came from.

    It logs whatever the policy will lack.
    """
    name = named or trained.name
    folder = robot_folder(name) if named else run.original_folder()
    is_a_guess = not (named or folder or name in BUNDLED)
    folder = folder or robot_folder(name)
    try:
        now = load_robot_file(folder / "robot.toml") if folder else None
    except InputError as error:
        # Going on would drop the file's other edits, and one may be a tighter limit for the guard.
        raise InputError(
            f"{error} Or export the run as it was, with --task {trained.folder}"
        ) from error
    if not (folder and now and _have_a_channel_in_common(trained.robot, now)):
        if named:
            raise InputError(
                f"{named} is not a folder of the robot that {run.path} was trained on."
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
            f"{folder.absolute()} may be another robot of the same name: it differs from the "
            f"trained one in {join_first_few(need_training)}. To take its "
            f"{join_first_few([each.key for each in settings])} anyway, name it with --task. "
            f"Or export the run as it was, with --task {trained.folder}"
        )
    if need_training:
        _log.warning(
            "%s has edits that are NOT in this policy, because they need training: %s. "
            "To use them, train on the folder again; --init %s starts from this run's weights.",
            folder,
            join_first_few(need_training),
            run.path,
        )
    return Edits(settings, need_training)


def _have_a_channel_in_common(one: Robot, other: Robot) -> bool:
    return bool({*one.sensors, *one.actuators} & {*other.sensors, *other.actuators})


@contextmanager
def with_settings(trained: FolderTask, settings: list[Difference]) -> Iterator[Task]:
    """The trained robot with other deployment settings.

    It is loaded from a scratch copy of its files, so the settings pass every check of a folder.
    """
    if not settings:
        yield trained
        return
    text = _edited_toml(trained.robot_toml, settings)
    with TemporaryDirectory() as scratch:
        folder = copy_together(trained.files(), Path(scratch))
        (folder / "robot.toml").write_text(text, encoding="utf-8")
        try:
            task = load_robot(trained.name, folder, from_a_run=True)
        except InputError as error:
            keys = join_first_few([each.key for each in settings])
            raise InputError(f"The trained robot can't take the new {keys}: {error}") from error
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
    return [f"{_toml(key)} = {_toml(value)}" for key, value in table.items() if value is not None]


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"{{{', '.join(_toml_pairs(value))}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return repr(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)
