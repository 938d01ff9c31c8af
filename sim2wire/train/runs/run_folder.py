"""A run on disk: its configuration, its checkpoints and its own copy of the robot."""

import itertools
import logging
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from sim2wire._util.files import check_home_is_expanded, copy_together, read_json, write_atomically
from sim2wire.controller.controller import Controller
from sim2wire.controller.table_actor import TableActor
from sim2wire.envs.loading import load_robot, load_stored_task
from sim2wire.envs.task import FolderTask, Task
from sim2wire.spec.differences import describe_differences, find_differences, join_first_few
from sim2wire.spec.errors import InputError
from sim2wire.spec.robot_file import BUNDLED, robot_folder
from sim2wire.spec.validation import check_format, validate
from sim2wire.train.algorithms.registry import find_algorithm
from sim2wire.train.config import FORMAT, RunConfig
from sim2wire.train.errors import writing
from sim2wire.train.runs import checkpoint
from sim2wire.train.runs.curves import CURVES_FILE, has_curves
from sim2wire.train.runs.robot_edits import edits_that_need_training

_log = logging.getLogger(__name__)
RUNS = Path("runs")
_CONFIG = "config.json"
_LOCK = ".lock"
_ROBOT = "robot"
_SET_UP_FILES = {_LOCK, _ROBOT, ".config.partial.json"}
"""The files that a run's folder may hold before its config.json, which set-up writes last."""
_FIXED_FOR_A_RUN = {"algorithm", "seed", "discrete", "settings"}
_MAX_CONFIG_BYTES = 16 * 1024**2


def plain_folder_name(name: str) -> str:
    """Replace the characters that don't belong in a folder's name with hyphens."""
    return re.sub(r"[^\w.-]+", "-", name)


def make_empty_folder(path: Path | None, stem: str) -> Path:
    """Make or reuse the empty folder `path`. If `path` is None, make a numbered one in runs/."""
    path = path or make_numbered_folder(stem)
    check_home_is_expanded(path)
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Can't make the folder {path}: {error.strerror}.") from error
    if any(each.name != _LOCK for each in path.iterdir()):
        raise InputError(f"{path} is not empty. Choose a new or empty folder.")
    return path


def make_numbered_folder(stem: str) -> Path:
    """Make the first free folder of runs/STEM-1, runs/STEM-2 and so on.

    Two processes never get the same folder.
    """
    for number in itertools.count(1):
        path = RUNS / f"{plain_folder_name(stem)}-{number}"
        try:
            path.mkdir(parents=True)
        except FileExistsError:
            if RUNS.is_dir():
                continue
        except OSError:
            pass
        else:
            return path
        break
    raise InputError(f"Can't make a folder in {RUNS.absolute()}. Choose another place with --out.")


class RunFolder:
    """The folder of one training run. Get one from `create`, `open` or `latest`."""

    def __init__(self, path: Path, config: RunConfig) -> None:
        self.path = path
        self.config = config
        self.best = path / "best.safetensors"
        self.last = path / "last.safetensors"
        self._made_folder = False

    @staticmethod
    def holds_a_run(path: Path) -> bool:
        return (path / _CONFIG).is_file()

    @classmethod
    def open(cls, path: Path) -> "RunFolder":
        """Open an existing run, and validate its config.json."""
        if _set_up_is_unfinished(path):
            raise InputError(
                f"An earlier `train` stopped before it had finished creating {path}, so that "
                "folder holds no training run. To start one there, run `sim2wire train` again "
                "without --resume."
            )
        if not cls.holds_a_run(path):
            raise InputError(f"{path} is not a run. Name a folder that `sim2wire train` made.")
        file = path / _CONFIG
        data = read_json(file, _MAX_CONFIG_BYTES)
        check_format(data, FORMAT, str(file))
        config = validate(RunConfig, data, str(file))
        config.check_consistent(str(file))
        return cls(path, config)

    @classmethod
    def latest(cls, task: str, algorithm: str | None, seed: int | None) -> "RunFolder":
        """Open the most recently modified run in runs/ that matches. None matches any value."""
        by_age = sorted(RUNS.glob(f"*/{_CONFIG}"), key=lambda file: -file.parent.stat().st_mtime)
        for file in by_age:
            try:
                run = cls.open(file.parent)
            except InputError:
                continue  # Other tools keep their results in runs/ too.
            config = run.config
            if (
                Path(config.task) == Path(task)
                and algorithm in (None, config.algorithm)
                and seed in (None, config.seed)
            ):
                return run
        raise InputError(
            f"{RUNS}/ has no training run of {task} to resume. If you gave --algo or --seed, the "
            "run must match those too. Name the run's folder with --out."
        )

    @classmethod
    def create(cls, path: Path | None, config: RunConfig, task: Task) -> "RunFolder":
        """Make a new run's folder, with a copy of the robot's files and a config.json."""
        if path and cls.holds_a_run(path):
            raise InputError(
                f"{path} already holds a run. Continue it with --resume, or choose another --out."
            )
        existed = bool(path and path.exists())
        if not (path and _set_up_is_unfinished(path)):
            path = make_empty_folder(path, f"{task.robot.name}-{config.algorithm}")
        run = cls(path, config)
        run._made_folder = not existed
        with run.locked():
            if cls.holds_a_run(path):  # Another process got here first.
                return cls.create(path, config, task)
            if (copy := path / _ROBOT).exists():
                run._move_aside(copy, task)
            with run.discarded_on_early_failure():
                if isinstance(task, FolderTask):
                    with writing(copy):
                        folder = copy_together(task.files(), copy).relative_to(path)
                    folders = {
                        "robot_folder": folder.as_posix(),
                        "original_folder": _relative_robot_folder(config.task, path),
                    }
                    run.config = config.model_copy(update=folders)
                run.save_config()
        return run

    @contextmanager
    def discarded_on_early_failure(self) -> Iterator[None]:
        """Undo `create` if the block fails before training starts. The caller holds the lock."""
        try:
            yield
        except BaseException:
            if not (self.path / CURVES_FILE).exists():
                shutil.rmtree(self.path / _ROBOT, ignore_errors=True)
                with suppress(OSError):
                    (self.path / _CONFIG).unlink(missing_ok=True)
                    (self.path / _LOCK).unlink(missing_ok=True)
                    if self._made_folder:
                        self.path.rmdir()
            raise

    def _move_aside(self, copy: Path, task: Task) -> None:
        """Rename an earlier copy of the robot. It is not deleted, as it may have been edited."""
        files = task.files() if isinstance(task, FolderTask) else []
        if any(file.resolve().is_relative_to(copy.resolve()) for file in files):
            raise InputError(f"{self.path} is not empty. Choose a new or empty folder.")
        names = (f"{_ROBOT}.previous-{number}" for number in itertools.count(1))
        kept = next(self.path / name for name in names if not (self.path / name).exists())
        with writing(kept):
            copy.rename(kept)
        _log.warning(
            (
                "An earlier `train` stopped before it had finished creating this folder. Its copy "
                "of the robot is kept as %s."
            ),
            kept,
        )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the run's lock. Raises InputError at once if another process holds it."""
        try:
            held = filelock.FileLock(self.path / _LOCK, blocking=False).acquire()
        except filelock.Timeout as error:
            raise InputError(
                f"Another process is training in {self.path}. Wait for it to finish."
            ) from error
        except OSError as error:
            raise InputError(f"Can't write in {self.path}: {error.strerror}.") from error
        with held:
            yield

    def save_config(self) -> None:
        file = self.path / _CONFIG
        if file.exists() and self.open(self.path).config == self.config:
            return
        with writing(file):
            write_atomically(file, self.config.model_dump_json(indent=2).encode() + b"\n")

    def check_has_last_checkpoint(self) -> None:
        """Refuse to resume a run that has results but has lost its last checkpoint.

        Training would start from scratch, and overwrite those results.
        """
        if not self.last.exists() and (self.best.exists() or has_curves(self.path)):
            raise InputError(
                f"{self.last} is missing, and resuming needs it. Restore that file, or start a new "
                "run in another folder."
            )

    def steps_taken(self) -> int:
        return checkpoint.load_actor(self.last)[0].steps if self.last.exists() else 0

    def original_folder(self) -> Path | None:
        """Return the robot's folder that the run was copied from, or None if it isn't there."""
        if self.config.original_folder is None:
            return None
        folder = (self.path / self.config.original_folder).resolve()
        return folder if (folder / "robot.toml").is_file() else None

    def task(self) -> Task:
        """Load the task as it was in training. A robot is loaded from the run's own copy."""
        config = self.config
        folder = self.config.robot_folder
        # A run may have been downloaded. By naming it, the user trusts only the code inside it.
        if not folder:
            task = load_stored_task(config.task, self.path)
        elif (self.path / folder).resolve().is_relative_to(self.path.resolve()):
            task = load_robot(config.task, self.path / folder, from_training_run=True)
        else:
            raise InputError(
                f"{self.path / _CONFIG}: robot_folder must be inside the run, and {folder} is not."
            )
        # The pipelines are rebuilt from the task, so a changed task would give a different
        # controller.
        changes = config.robot.diff(task.robot, "interface", "controller")
        found = describe_differences(changes, "in training", "now")
        if found or task.inputs != config.inputs:
            raise InputError(
                f"{config.task} has changed since {self.path} was trained on it "
                f"({found or 'its observations are in another order'}). Undo the change, or train "
                "a new run."
            )
        return task

    def check_resumable_as(self, name: str, own: Task) -> None:
        """Check that the task called `name` is the same as `own`, which is the run's own task.

        A resumed run uses its own copy of the robot, so it would silently ignore any difference.
        """
        if isinstance(own, FolderTask) and name not in BUNDLED and (folder := robot_folder(name)):
            if edits := edits_that_need_training(own, folder):
                raise InputError(
                    f"{name} differs from the robot that {self.path} was trained on, in "
                    f"{join_first_few(edits)}. Start a new run, or continue with the old robot by "
                    f"giving {own.folder} as the task."
                )
        elif Path(name) != Path(self.config.task):
            raise InputError(f"{self.path} is a run of {self.config.task}, not of {name}.")

    def controller(
        self, task: Task, *, last: bool = False
    ) -> tuple[checkpoint.Progress, Controller]:
        """Load the best checkpoint's progress and controller.

        The last checkpoint is used instead if `last` is true, or if there has been no evaluation.
        """
        path = self.best if self.best.exists() and not last else self.last
        if not path.exists():
            raise InputError(f"{self.path} has no checkpoint yet. Train it further with --resume.")
        self._check_saved_by_this_run(path)
        progress, actor = checkpoint.load_actor(path)
        observation_pipeline = task.observation_pipeline(one_hot=not isinstance(actor, TableActor))
        controller = Controller(
            observation_pipeline, actor, task.action_pipeline(self.config.discrete)
        )
        if problem := self._wrong_shape(controller):
            raise checkpoint.mismatch_error(path, problem)
        return progress, controller

    def _check_saved_by_this_run(self, path: Path) -> None:
        """Compare the configuration in a checkpoint with config.json."""
        saved_by = checkpoint.load_config(path) or self.config
        changes = self.config.robot.diff(saved_by.robot, "interface", "controller")
        ours = self.config.model_dump(mode="json", include=_FIXED_FOR_A_RUN)
        theirs = saved_by.model_dump(mode="json", include=_FIXED_FOR_A_RUN)
        changes += find_differences(ours, theirs)
        if changes:
            problem = describe_differences(changes, "in config.json", "in the checkpoint")
            raise checkpoint.mismatch_error(path, problem)

    def _wrong_shape(self, controller: Controller) -> str | None:
        """Say how the actor's shape differs from what the run needs, or return None.

        This matters for a checkpoint that stores no configuration, which nothing else can check.
        """
        actor = controller.actor
        if isinstance(actor, TableActor) != find_algorithm(self.config.algorithm).tabular:
            return f"its actor is not one that {self.config.algorithm} trains"
        inputs = actor.input_size
        outputs = actor.output_size
        needed = controller.observation_pipeline.feature_size, controller.action_pipeline.size
        if (inputs, outputs) != needed:
            return (
                f"its actor has {inputs} inputs and {outputs} outputs, "
                f"not {needed[0]} and {needed[1]}"
            )
        return None


def _set_up_is_unfinished(path: Path) -> bool:
    """Return whether `train` started to make this folder, and was killed or hasn't finished."""
    if not (path / _LOCK).is_file():
        return False
    names = (re.sub(r"\.previous-\d+$", "", each.name) for each in path.iterdir())
    return _SET_UP_FILES.issuperset(names)


def _relative_robot_folder(task: str, run: Path) -> str | None:
    """Return the robot's folder relative to the run, so that a project can be moved as a whole."""
    if task in BUNDLED or not (folder := robot_folder(task)):
        return None
    return Path(os.path.relpath(folder.resolve(), run.resolve())).as_posix()
