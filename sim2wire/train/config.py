"""A run's full configuration: defaults, then the task's preset, then what the user set."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, cast

from pydantic import Field

from sim2wire._util.files import read_toml
from sim2wire._util.number_parsing import parse_count
from sim2wire.envs.task import FolderTask, Task
from sim2wire.spec.errors import InputError, suggest
from sim2wire.spec.robot import Robot
from sim2wire.spec.validation import Fraction, Record, check_format, validate
from sim2wire.train.algorithms.registry import ALGORITHMS, algorithm_name, find_algorithm
from sim2wire.train.core.learner import LearnerConfig, Steps
from sim2wire.train.core.networks import NetworkSettings, make_network
from sim2wire.train.presets import PRESETS

FORMAT = 2
"""The version of config.json. Version 2 added `original_folder` and the setting `network`."""
SETTINGS_FORMAT = 2
"""The newest version of a settings file. Version 2 added `NULL`, so only such a file needs it."""
NULL = "null"
"""How a settings file writes None, which TOML lacks."""
_DEFAULT_EVALUATIONS = 25  # In a run, unless `eval_every` is set.


class Schedule(Record):
    """The settings that belong to no algorithm. A resumed run may change them."""

    steps: Steps
    until: float | None = None
    until_success: Fraction | None = None
    eval_every: Steps
    eval_episodes: Annotated[int, Field(ge=1, le=10_000)] = 20
    eager: bool = False


class RunConfig(Record):
    format: Literal[1, 2] = 2
    task: str
    robot_folder: str | None = None
    """Where the run keeps its copy of a robot's files, from the run's own folder."""
    original_folder: str | None = None
    """The user's folder that those files were copied from, also from the run's own folder."""
    init: str | None = None
    """The run whose weights it started from."""
    algorithm: str
    seed: Annotated[int, Field(ge=0, lt=2**32)]
    discrete: bool
    schedule: Schedule
    settings: dict[str, Any]
    robot: Robot
    inputs: list[str]

    def learner_config(self, source: str = "Settings") -> LearnerConfig:
        kind = find_algorithm(self.algorithm).config
        return cast(LearnerConfig, validate(kind, self.settings, source))

    def check_consistent(self, source: str) -> None:
        """For one that was read from a file, which may have been edited."""
        if (algorithm := ALGORITHMS.get(self.algorithm)) is None:
            raise InputError(
                f"{source}: there is no algorithm '{self.algorithm}'; "
                f"{suggest(self.algorithm.lower(), ALGORITHMS)}"
            )
        if algorithm.discrete not in (None, self.discrete):
            discrete = str(self.discrete).lower()
            raise InputError(f"{source}: {self.algorithm} can't have discrete={discrete}.")
        self.learner_config(f"{source}: settings")


def new_config(task: Task, algorithm: str | None, seed: int, given: Mapping[str, Any]) -> RunConfig:
    asked = validate(bool, given["discrete"], "Settings: discrete") if "discrete" in given else None
    own = checked_preset(task)
    own_algorithm = None
    if isinstance(task, FolderTask) and task.preset:
        own_algorithm = algorithm_name(str(task.preset["algo"]))
    if algorithm is None and asked is None:
        algorithm = own_algorithm
    if algorithm is None:
        algorithm = "ppo" if _is_discrete(task, asked, "discrete can't be set so") else "ddpg"
    algorithm = algorithm_name(algorithm)
    entry = find_algorithm(algorithm)
    if None not in (asked, entry.discrete) and asked != entry.discrete:
        raise InputError(f"{algorithm} can't have discrete={str(asked).lower()}; ppo can.")
    wanted = asked if entry.discrete is None else entry.discrete
    discrete = _is_discrete(task, wanted, f"{algorithm} doesn't fit")

    preset = PRESETS.get((task.robot.name, algorithm), {})
    preset = preset | own if algorithm == own_algorithm else preset
    schedule, settings = _split(algorithm, {"steps": entry.steps, **preset, **given})
    learner_config = validate(entry.config, settings, "Settings")
    entry.check(learner_config, task)
    if isinstance(learner_config, NetworkSettings):
        # This refuses an unknown or recurrent network before the run's folder is made.
        features = task.observation_pipeline().feature_size
        make_network(learner_config, features, task.action_pipeline(discrete).size, "relu")
    schedule.setdefault("eval_every", 1)
    plan = validate(Schedule, schedule, "Settings")
    _check_can_succeed(task, plan)
    if "eval_every" not in {**preset, **given}:
        plan = plan.model_copy(update={"eval_every": max(plan.steps // _DEFAULT_EVALUATIONS, 1)})
    return RunConfig(
        task=task.name,
        algorithm=algorithm,
        seed=seed,
        discrete=discrete,
        robot=task.robot,
        inputs=task.inputs,
        schedule=plan,
        settings=learner_config.model_dump(),
    )


def read_settings(path: Path) -> dict[str, Any]:
    """A TOML file of settings, which may name their `algo`."""
    check_format(data := read_toml(path), SETTINGS_FORMAT, str(path))
    settings = validate(dict[str, Any], data, str(path))
    if "algo" in settings:
        settings["algo"] = algorithm_name(validate(str, settings["algo"], f"{path}: algo"))
    return {key: _with_none(value) for key, value in settings.items() if key != "format"}


def _with_none(value: Any) -> Any:
    if isinstance(value, list):
        return [_with_none(each) for each in value]
    return None if value == NULL else value


def checked_preset(task: Task) -> dict[str, Any]:
    """The settings under `[training]` in a robot's file, which are for the `algo` named there."""
    if not (isinstance(task, FolderTask) and task.preset):
        return {}
    own = dict(task.preset)
    source = f"{task.robot_toml}: training"
    if "algo" not in own:
        raise InputError(
            f"{source}.algo is missing; name the algorithm that these settings are for."
        )
    name = str(own.pop("algo"))
    if "discrete" in own:
        raise InputError(f"{source}: discrete can't be set here; give it with --set.")
    try:
        schedule, settings = _split(name, own)
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    validate(find_algorithm(name).config, settings, source)
    validate(Schedule, {"steps": 1, "eval_every": 1} | schedule, source)
    return own


def resumed_config(
    stored: RunConfig, task: Task, algorithm: str | None, seed: int | None, given: Mapping[str, Any]
) -> RunConfig:
    """The stored configuration with a new schedule. To ask for any other change is an error."""
    schedule, settings = _split(stored.algorithm, given)
    merged = stored.model_copy(update={"settings": stored.settings | settings})
    before = stored.learner_config().model_dump() | stored.model_dump()
    after = merged.learner_config().model_dump()
    named = {"algorithm": algorithm and algorithm_name(algorithm), "seed": seed}
    after |= {key: value for key, value in named.items() if value is not None}
    if "discrete" in given:
        after["discrete"] = validate(bool, given["discrete"], "Settings: discrete")
    for key, value in after.items():
        if value != before[key]:
            raise InputError(
                f"That run has {key} {before[key]}, not {value}, and resuming can't change it; "
                "leave it out, or start a new run."
            )
    plan = validate(Schedule, stored.schedule.model_dump() | schedule, "Settings")
    _check_can_succeed(task, plan)
    return stored.model_copy(update={"schedule": plan})


def _check_can_succeed(task: Task, plan: Schedule) -> None:
    if plan.until_success is not None and not task.defines_success:
        raise InputError(
            f"{task.name} defines no success, so until_success can't be met; use --until."
        )


def _is_discrete(task: Task, wanted: bool | None, problem: str) -> bool:
    try:
        return task.action_pipeline(wanted).discrete
    except InputError as error:
        own = task.action_pipeline().discrete
        fits = [name for name, each in ALGORITHMS.items() if each.discrete in (None, own)]
        raise InputError(
            f"{problem}, because {error}; use {', '.join(fits[:-1])} or {fits[-1]}."
        ) from error


def setting_names(algorithm: str) -> list[str]:
    return [*Schedule.model_fields, *find_algorithm(algorithm).config.model_fields, "discrete"]


def _split(algorithm: str, given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Part the schedule's settings from the algorithm's."""
    entry, known = find_algorithm(algorithm), setting_names(algorithm)
    own = entry.config.model_fields
    for key in given:
        if key in ("seed", "algo", "device", "out"):
            raise InputError(f"{key} is an option of its own; give it as --{key}.")
        if key not in known:
            raise InputError(f"{algorithm} has no setting '{key}'; {suggest(key, known)}")
    fields = Schedule.model_fields | own
    given = {
        key: _count(key, value) if key in fields and fields[key].annotation is int else value
        for key, value in given.items()
    }
    schedule = {key: value for key, value in given.items() if key in Schedule.model_fields}
    if entry.steps is None:
        schedule["steps"] = 1  # A planner's one round.
    return schedule, {key: value for key, value in given.items() if key in own}


def _count(key: str, value: Any) -> Any:
    """The value of a whole-number setting, which may be text such as 2M."""
    try:
        return parse_count(value) if isinstance(value, str) else value
    except InputError as error:
        raise InputError(f"{key}: {error}") from error
