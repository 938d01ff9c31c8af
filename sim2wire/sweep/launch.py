"""`sweep`: check the options, start or resume the sweep, and write its summary."""

import shutil
from collections.abc import Mapping
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
from tqdm import tqdm

from sim2wire._util.cores import usable_cores
from sim2wire._util.files import copy_together, write_atomically
from sim2wire.envs.loading import load_task
from sim2wire.envs.task import FolderTask, Task
from sim2wire.spec.errors import InputError, TrainingError
from sim2wire.spec.interrupts import StopRequest, stop_on_signals
from sim2wire.spec.robot_file import robot_folder
from sim2wire.spec.validation import check_seed, validate
from sim2wire.sweep import cluster, ranking
from sim2wire.sweep.journal import SENT, Journal, Plan, read_sent_files
from sim2wire.sweep.pool import TrialPool
from sim2wire.sweep.process_pool import ProcessPool
from sim2wire.sweep.ranking import TrialResult
from sim2wire.sweep.search import remaining, search
from sim2wire.sweep.space import Dimension, as_whole_numbers, parse_space, values_to_check
from sim2wire.train.algorithms.registry import algorithm_name
from sim2wire.train.config import new_config
from sim2wire.train.runs.run_folder import make_empty_folder

MAX_WORKERS = 1000
MAX_SENT_BYTES = 1024**3
_DEFAULT_TRIALS = 20
_DEFAULT_SEEDS = 3


@dataclass(frozen=True)
class SweepResult:
    """A sweep's ranked trials, and the paths of its summary files."""

    folder: Path
    trials: list[TrialResult]
    """The trials, best first."""
    table: Path
    plot: Path
    config: Path | None
    """The best settings, for `train --config`. None if no trial finished every seed."""


def sweep(
    task: str | Path,
    *,
    algo: str | None = None,
    vary: Mapping[str, Any] | None = None,
    settings: Mapping[str, Any] | None = None,
    steps: int | None = None,
    trials: int | None = None,
    seeds: int | None = None,
    seed: int | None = None,
    workers: int | None = None,
    address: str | None = None,
    out: str | Path | None = None,
    resume: bool = False,
    progress_bar: bool = True,
) -> SweepResult:
    """Train `task` with several seeds and settings, and rank the settings by their mean score.

    `vary` maps each setting to search over to a range, `"LOW..HIGH"`, or to a list of choices.
    `settings` are the same in every trial. Without `vary`, each seed is trained once.

    Trials run in `workers` local processes, or on the Ray cluster at `address`. Pass `resume=True`
    to continue the sweep in `out`.
    """
    if workers is not None and not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"The number of workers must be from 1 to {MAX_WORKERS}, not {workers}.")
    fixed = dict(settings or {}) | ({} if steps is None else {"steps": steps})
    algo = algorithm_name(algo) if algo else None
    asked = {"task": str(task), "algo": algo, "trials": trials, "seeds": seeds, "seed": seed}
    asked |= {"settings": fixed or None, "space": parse_space(vary or {}) or None}  # type: ignore[dict-item]
    given: dict[str, Any] = {key: value for key, value in asked.items() if value is not None}
    with cluster.connected(address) if address else nullcontext():
        journal = _resume(out, given) if resume else _start_new(out, given)
        with _locked(journal.folder), stop_on_signals() as stop:
            journal = Journal.start(journal.folder, journal.plan)
            unedited = ranking.summary_files(journal)
            try:
                _run_remaining_trials(journal, bool(address), workers, stop, progress_bar)
            finally:
                _write_summary(journal, unedited)
    return _result(journal)


def _locked(folder: Path) -> AbstractContextManager[object]:
    try:
        return filelock.FileLock(folder / ".lock", blocking=False).acquire()
    except filelock.Timeout as error:
        raise InputError(
            f"Another process is running the sweep in {folder}. Wait for it to finish."
        ) from error


def _start_new(out: str | Path | None, given: dict[str, Any]) -> Journal:
    """Validate the options in `given`, and create the sweep's folder."""
    if out and Journal.is_in(Path(out)):
        raise InputError(
            f"{out} already holds a sweep. Continue it with --resume, or choose another --out."
        )
    task = load_task(given["task"])
    defaults = {
        "settings": {},
        "space": {},
        "trials": _DEFAULT_TRIALS,
        "seeds": _DEFAULT_SEEDS,
        "seed": 0,
    }
    algo = new_config(task, given.get("algo"), 0, given.get("settings", {})).algorithm
    plan = validate(Plan, defaults | given | {"algo": algo}, "The sweep")
    _check_trials(plan, given)
    check_seed(plan.seed)
    check_seed(plan.seed + plan.seeds - 1)
    space = {key: _checked_dimension(task, plan, key) for key in plan.space}
    plan = plan.model_copy(update={"space": space})
    files = _task_files(plan.task)
    if sum(each.stat().st_size for each in files) > MAX_SENT_BYTES:
        raise InputError(
            f"The files of {task.name} are larger than 1 GiB, which is the most that a sweep "
            "sends to its workers."
        )
    folder_is_new = not (out and Path(out).exists())
    folder = make_empty_folder(Path(out) if out else None, f"{task.robot.name}-sweep")
    try:
        if files:
            copy = copy_together(files, folder / SENT).relative_to(folder / SENT)
            if isinstance(task, FolderTask):
                plan = plan.model_copy(update={"robot_folder": copy.as_posix()})
        return Journal.start(folder, plan)
    except BaseException:
        # Clean up: a half-written folder could be neither resumed nor used for a new sweep.
        for made in [folder] if folder_is_new else [folder / SENT, folder / "trials"]:
            shutil.rmtree(made, ignore_errors=True)
        raise


def _checked_dimension(task: Task, plan: Plan, key: str) -> Dimension:
    """Return the values to try for the setting `key`, after checking that `train` accepts them."""
    if key in plan.settings:
        raise InputError(f"{key} is both set and varied. Use either --set or --vary for it.")

    def checked(dimension: Dimension) -> Dimension:
        for value in values_to_check(dimension):
            new_config(task, plan.algo, 0, plan.settings | {key: value})
        return dimension

    try:
        return checked(plan.space[key])
    except InputError:
        # The setting may take only whole numbers, as in batch_size=1e2..1e3.
        if whole_numbers := as_whole_numbers(plan.space[key]):
            return checked(whole_numbers)
        raise


def _check_trials(plan: Plan, given: dict[str, Any]) -> None:
    if "trials" in given and not plan.space:
        raise InputError(
            "--trials applies only with --vary. Add --vary, or leave out --trials to train each "
            "seed once."
        )


def _task_files(name: str) -> list[Path]:
    """Return the files that the workers need in order to load a task.

    These are a robot's files, or the module of a Gymnasium task if it is a single file in the
    current folder.
    """
    module = Path(f"{name.rpartition(':')[0]}.py")
    if robot_folder(name) and isinstance(task := load_task(name), FolderTask):
        return task.files()
    return [module] if module.is_file() else []


def _resume(out: str | Path | None, given: dict[str, Any]) -> Journal:
    """Open the sweep in `out`, and check that the `given` options and the task still match it."""
    if not out:
        raise InputError("Name the sweep to resume with --out.")
    journal = Journal(Path(out))
    old = journal.plan.model_dump(mode="json")
    asked = validate(Plan, journal.plan.model_dump() | given, "The sweep")
    for key, value in asked.model_dump(mode="json").items():
        if (
            key != "trials"
            and value != old[key]
            and (key != "task" or Path(value) != Path(old[key]))
        ):
            raise InputError(
                f"That sweep used {key}={old[key]}, so it can't go on with {value}. Only --trials "
                "can change when you resume."
            )
    journal.plan = journal.plan.model_copy(update={"trials": asked.trials})
    _check_trials(journal.plan, given)
    now = {each.read_bytes() for each in _task_files(journal.plan.task)}
    if now and now != set(read_sent_files(journal.folder).values()):
        raise InputError(
            f"{journal.plan.task} has changed since that sweep began. Start a new sweep, or "
            f"restore the files from {journal.folder / SENT}."
        )
    return journal


def _run_remaining_trials(
    journal: Journal, on_cluster: bool, workers: int | None, stop: StopRequest, progress_bar: bool
) -> None:
    if not (left := remaining(journal)):
        return
    pool: TrialPool
    if on_cluster:
        pool = cluster.ClusterPool(journal, workers)
    else:
        pool = ProcessPool(journal, workers or usable_cores())
    done = len(journal.trials)
    bar = tqdm(
        desc="sweep", total=done + left, initial=done, unit="trial", disable=not progress_bar
    )
    with bar, closing(pool):
        search(journal, pool, stop, bar.update)


def _write_summary(journal: Journal, unedited: Mapping[str, bytes]) -> None:
    """Write the table, the plot and the best settings. Back up any that the user has edited.

    `unedited` is the content that each file was given when the sweep last stopped.
    """
    for name, content in ranking.summary_files(journal).items():
        path = journal.folder / name
        is_edited = path.is_file() and path.read_bytes() != unedited.get(name)
        write_atomically(path, content, keep_previous=is_edited)


def _result(journal: Journal) -> SweepResult:
    results = ranking.ranked(journal)
    if not results:
        raise TrainingError("The sweep was interrupted before any trial ended.")
    if all(each.score is None for each in results):
        raise TrainingError(f"Every trial failed. The first one failed at {results[0].outcome}")
    has_a_winner = results[0].outcome == "complete"
    return SweepResult(
        folder=journal.folder,
        trials=results,
        table=journal.folder / ranking.TABLE,
        plot=journal.folder / ranking.PLOT,
        config=journal.folder / ranking.BEST_SETTINGS if has_a_winner else None,
    )
