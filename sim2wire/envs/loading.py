"""Find a task by its name.

Loading a robot's folder or a `module:Env-v0` runs its code. So a name that a user gives goes to
`load_task`, and a name that was read from a file goes to `load_stored_task`.
"""

import difflib
from pathlib import Path

import gymnasium

from sim2wire.envs.gym.task import GymTask
from sim2wire.envs.task import Task
from sim2wire.envs.trust import folder_location, is_trusted, module_location, trust
from sim2wire.spec.errors import InputError
from sim2wire.spec.robot_file import BUNDLED, robot_folder

_GYMNASIUM_IDS = {f"sim2wire/{name.capitalize()}-v0": name for name in BUNDLED}


def register_robots() -> None:
    """Register each bundled robot with Gymnasium, under an id such as `sim2wire/Furuta-v0`."""
    for gymnasium_id, name in _GYMNASIUM_IDS.items():
        gymnasium.register(gymnasium_id, "sim2wire.envs.gym_env:RobotEnv", kwargs={"robot": name})


def canonical_task_name(name: str | Path) -> str:
    """Replace a bundled robot's Gymnasium id with the robot's name. Other names are unchanged.

    The robot itself trains faster than its Gymnasium adapter, and its policy can run on hardware.
    """
    return _GYMNASIUM_IDS.get(str(name).removeprefix("sim2wire.envs:"), str(name))


def load_robot(name: str, folder: Path, *, from_training_run: bool = False) -> Task:
    """Load a robot folder, which runs its task.py.

    Set `from_training_run` if the folder is the copy inside a training run.
    """
    from sim2wire.envs.robot.task import RobotTask

    return RobotTask(name, folder, from_training_run=from_training_run)


def load_task(name: str | Path) -> Task:
    """Load a bundled robot, a robot folder or a Gymnasium id that the user has named.

    This also marks the task as trusted, so that a policy, a log or a training run may name it
    later.
    """
    trust_task(name)
    return _load(canonical_task_name(name))


def trust_task(name: str | Path) -> None:
    """Mark a task that the user has named as trusted, without loading it."""
    if location := _location_of_code(canonical_task_name(name)):
        trust(location)


def load_stored_task(name: str, source: Path) -> Task:
    """Load the task that the file `source` names.

    Raises InputError if that would run code that the user has never named.
    """
    name = canonical_task_name(name)
    if (location := _location_of_code(name)) and not is_trusted(location):
        raise InputError(
            f"{source} names the task {name}, which you have not used before, and loading it would "
            f"run its code ({location}). If you trust that code, name the task with --task."
        )
    if ":" in name and not location:
        raise InputError(
            f"{source} names the task {name}, but its module can't be found. Name the task with "
            "--task."
        )
    try:
        return _load(name)
    except InputError as error:
        raise InputError(
            f"{source} names a task that can't be loaded. Name another with --task. {error}"
        ) from error


def _location_of_code(name: str) -> str | None:
    """Return where the task's code is, or None if loading it would run no untrusted code.

    That is so for a bundled robot, a registered Gymnasium id, and a name that doesn't exist.
    """
    if folder := robot_folder(name):
        return None if name in BUNDLED else folder_location(folder)
    return module_location(name.partition(":")[0]) if ":" in name else None


def _load(name: str) -> Task:
    if folder := robot_folder(name):
        return load_robot(name, folder)
    if ":" in name or name in gymnasium.registry:
        return GymTask(name)
    if Path(name).is_dir():
        raise InputError(
            f"The folder {Path(name)} has no robot.toml, so it is not a robot's folder."
        )
    known = {each.lower(): each for each in [*BUNDLED, *gymnasium.registry]}
    nearest = difflib.get_close_matches(name.lower(), known, n=1)
    advice = (
        f"did you mean '{known[nearest[0]]}'?"
        if nearest
        else f"name {', '.join(BUNDLED)}, a robot's folder or a Gymnasium id."
    )
    raise InputError(f"There is no task '{name}'; {advice}")
