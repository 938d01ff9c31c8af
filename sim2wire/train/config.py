"""Build a run's configuration from the defaults, the task's preset and the user's settings.

Each of those overrides the one before it.
"""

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
"""The newest version of a settings file. Only a file that uses `NULL` needs version 2."""
NULL = "null"
"""The text that stands for None in a settings file, because TOML has no null."""
_DEFAULT_EVALUATIONS = 25
"""The number of evaluations in a run, unless `eval_every` is set."""


class Schedule(Record):
    """The settings that are the same for every algorithm. A resumed run may change them."""

    steps: Steps
    until: float | None = None
    until_success: Fraction | None = None
    eval_every: Steps
    eval_episodes: Annotated[int, Field(ge=1, le=10_000)] = 20
    eager: bool = False


class RunConfig(Record):
    """The content of a run's config.json."""

    format: Literal[1, 2] = 2
    task: str
    robot_folder: str | None = None
    """The path of the run's copy of the robot's files, relative to the run's folder."""
    original_folder: str | None = None
    """The path that those files were copied from, also relative to the run's folder."""
    init: str | None = None
    """The run whose weights this run started from."""
    algorithm: str
    seed: Annotated[int, Field(ge=0, lt=2**32)]
    discrete: bool
    schedule: Schedule
    settings: dict[str, Any]
    robot: Robot
    inputs: list[str]

    def learner_config(self, source: str = "Settings") -> LearnerConfig:
        """Return the algorithm's validated settings. `source` names them in an error."""
        kind = find_algorithm(self.algorithm).config
        return cast(LearnerConfig, validate(kind, self.settings, source))

    def check_consistent(self, source: str) -> None:
        """Check that the fields agree with each other. A stored file may have been edited."""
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
    """Return the validated configuration of a new run. `given` holds the user's settings.

    If `algorithm` is None, the robot's `[training]` table chooses it. Without that table, it is ppo
    for discrete actions and ddpg for continuous ones.
    """
    discrete_setting = (
        validate(bool, given["discrete"], "Settings: discrete") if "discrete" in given else None
    )
    if discrete_setting is not None:
        _check_discrete_setting(task, discrete_setting)
    robot_preset = checked_preset(task)
    robot_algorithm = None
    if isinstance(task, FolderTask) and task.preset:
        robot_algorithm = algorithm_name(str(task.preset["algo"]))
    if algorithm is None and discrete_setting is None:
        algorithm = robot_algorithm
    if algorithm is None:
        algorithm = "ppo" if task.action_pipeline(discrete_setting).discrete else "ddpg"
    algorithm = algorithm_name(algorithm)
    entry = find_algorithm(algorithm)
    if None not in (discrete_setting, entry.discrete) and discrete_setting != entry.discrete:
        raise InputError(
            f"{algorithm} can't have discrete={str(discrete_setting).lower()}. Leave that setting "
            "out, or use ppo, which accepts both kinds of action."
        )
    needs_discrete = discrete_setting if entry.discrete is None else entry.discrete
    discrete = _is_discrete(task, needs_discrete, f"{algorithm} doesn't fit")

    preset = PRESETS.get((task.robot.name, algorithm), {})
    preset = preset | robot_preset if algorithm == robot_algorithm else preset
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
    """Read a TOML file of settings. The result includes `algo` if the file names one."""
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
    """Validate and return the settings in the `[training]` table of robot.toml, except `algo`."""
    if not (isinstance(task, FolderTask) and task.preset):
        return {}
    own = dict(task.preset)
    source = f"{task.robot_toml}: training"
    if "algo" not in own:
        raise InputError(
            f"{source}.algo is missing. Name the algorithm that these settings are for."
        )
    name = str(own.pop("algo"))
    if "discrete" in own:
        raise InputError(f"{source}: discrete can't be set here. Give it with --set.")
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
    """Return the stored configuration with a new schedule. Any other change is an error."""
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
                f"That training run used {key}={before[key]}, and resuming can't change it to "
                f"{value}. Leave {key} out, or start a new run."
            )
    plan = validate(Schedule, stored.schedule.model_dump() | schedule, "Settings")
    _check_can_succeed(task, plan)
    return stored.model_copy(update={"schedule": plan})


def _check_can_succeed(task: Task, plan: Schedule) -> None:
    if plan.until_success is not None and not task.defines_success:
        raise InputError(
            f"{task.name} defines no success, so until_success can never be met. Use --until, "
            "which stops at a score."
        )


def _check_discrete_setting(task: Task, discrete: bool) -> None:
    try:
        task.action_pipeline(discrete)
    except InputError as error:
        setting = f"discrete={str(discrete).lower()}"
        raise InputError(f"You set {setting}, but {error}. Leave that setting out.") from error


def _is_discrete(task: Task, needs_discrete: bool | None, problem: str) -> bool:
    """Return whether the actions are discrete.

    If the task doesn't have the kind of action that is needed, the error starts with `problem`.
    """
    try:
        return task.action_pipeline(needs_discrete).discrete
    except InputError as error:
        own = task.action_pipeline().discrete
        fits = [name for name, each in ALGORITHMS.items() if each.discrete in (None, own)]
        raise InputError(
            f"{problem}, because {error}. Use {', '.join(fits[:-1])} or {fits[-1]}."
        ) from error


def setting_names(algorithm: str) -> list[str]:
    return [*Schedule.model_fields, *find_algorithm(algorithm).config.model_fields, "discrete"]


def _split(algorithm: str, given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Check the names in `given`, and return the schedule's settings and the algorithm's."""
    entry = find_algorithm(algorithm)
    known = setting_names(algorithm)
    own = entry.config.model_fields
    for key in given:
        if key in ("seed", "algo", "device", "out"):
            raise InputError(f"{key} is an option, not a setting. Give it as --{key}.")
        if key not in known:
            raise InputError(f"{algorithm} has no setting '{key}'; {suggest(key, known)}")
    fields = Schedule.model_fields | own
    given = {
        key: _count(key, value) if key in fields and fields[key].annotation is int else value
        for key, value in given.items()
    }
    schedule = {key: value for key, value in given.items() if key in Schedule.model_fields}
    if entry.steps is None:
        schedule["steps"] = 1  # A planner solves its model in a single step.
    return schedule, {key: value for key, value in given.items() if key in own}


def _count(key: str, value: Any) -> Any:
    """Parse the value of a whole-number setting, which may be text such as 2M."""
    try:
        return parse_count(value) if isinstance(value, str) else value
    except InputError as error:
        raise InputError(f"{key}: {error}") from error
