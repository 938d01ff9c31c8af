"""`export`: write a run's controller as a policy file, after it has passed every check."""

import logging
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import onnx

from sim2wire._util.files import check_output_path
from sim2wire.controller.policy_file import serialise_policy, write_policy_file
from sim2wire.envs.loading import canonical_task_name, trust_task
from sim2wire.envs.task import FolderTask, Task
from sim2wire.export.edits import find_edits, with_settings
from sim2wire.export.graph import Exportable
from sim2wire.export.measurements import QUICK_EPISODES, add_measurements
from sim2wire.export.verified_policy import VerifiedPolicy, build_policy, provenance
from sim2wire.runtime.policy import Policy
from sim2wire.spec.differences import describe_differences
from sim2wire.spec.errors import ExportError, InputError
from sim2wire.spec.policy_file.metadata import Provenance
from sim2wire.spec.policy_file.tolerances import LOW_SUCCESS
from sim2wire.train.runs.run_folder import RunFolder

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ExportResult:
    """What `export` or an importer wrote, and how well the policy did in the checks."""

    policy: Path
    steps_verified: int
    largest_difference: float
    """The largest difference between file and controller, as a fraction of an output's range."""
    success: float | None
    """The fraction of simulated episodes that succeed. None unless a robot's task defines it."""
    completed: float | None
    """If a robot's task defines no success: the fraction of episodes that last to the end."""
    settings_taken: dict[str, Any] = field(default_factory=dict)
    """The deployment settings that were edited after training, by their keys in robot.toml."""
    edits_not_taken: list[str] = field(default_factory=list)
    """The other keys and files that were edited after training. They need training."""


def export(
    run: str | Path,
    output: str | Path | None = None,
    *,
    last: bool = False,
    task: str | Path | None = None,
) -> ExportResult:
    """Export a run's best checkpoint as a policy file. Pass `last=True` for its last checkpoint.

    The file is `output`, or by default RUN/policy.onnx. It is written only if every check passes.

    The controller is always the trained one, but deployment settings come from the robot's folder
    as it is now. That folder is `task`, or by default the one that the run was trained on.
    """
    folder = RunFolder.open(Path(run))
    named = canonical_task_name(task) if task else None
    if named:
        trust_task(named)
    trained = folder.task()
    if not isinstance(trained, FolderTask):
        if named and named != trained.name:
            raise InputError(f"{run} is a run of {trained.name}, not of {named}. Leave out --task.")
        return _export_checkpoint(folder, trained, trained, output, last=last, named=named)

    edits = find_edits(folder, trained, named)
    with with_settings(trained, edits.settings) as deployed:
        result = _export_checkpoint(folder, trained, deployed, output, last=last, named=named)
    return replace(result, edits_not_taken=edits.need_training)


def _export_checkpoint(
    run: RunFolder,
    trained: Task,
    deployed: Task,
    output: str | Path | None,
    *,
    last: bool,
    named: str | None,
) -> ExportResult:
    """Write the controller of the task `trained`, with the deployment settings of `deployed`."""
    config = run.config
    progress, controller = run.controller(trained, last=last)
    origin = provenance(trained, config.algorithm, config.seed, progress.steps, progress.score)
    if named:
        origin = origin.model_copy(update={"task": named})
    path = check_policy_path(output or run.path / "policy.onnx")
    result = write_policy(controller, deployed, origin, path)

    # Compare with the run's config, because the run's own copy of robot.toml may be edited too.
    changed = config.robot.diff(deployed.robot, "deployment")
    for each in changed:
        setting = describe_differences([each], "in the run", "now")
        _log.warning("Exported with a setting that was edited after training: %s.", setting)
    return replace(result, settings_taken={each.key: each.theirs for each in changed})


def check_policy_path(output: str | Path) -> Path:
    """Return `output` as a path. Raises InputError if a policy file can't be written there."""
    if Path(output).suffix != ".onnx":
        raise InputError(f"Can't write a policy called {output}. Its name must end in .onnx.")
    check_output_path(Path(output))
    return Path(output)


def write_policy(
    controller: Exportable,
    task: Task,
    origin: Provenance,
    path: Path,
    model: onnx.ModelProto | None = None,
) -> ExportResult:
    """Verify a controller, measure it in simulation, and only then write its policy file.

    `export` and every importer end here. Pass the controller's graph as `model` if torch can't
    produce it alone.
    """
    policy = build_policy(controller, task, origin, model)
    policy = add_measurements(policy, task)
    _save(policy, path)

    success = completed = None
    if tolerances := policy.metadata.tolerances:
        if task.defines_success:
            success = tolerances.success
        else:
            completed = tolerances.success
        if tolerances.success < LOW_SUCCESS:
            _log.warning(
                "Warning: this policy fails in %.0f%% of simulated episodes. Train it more before "
                "it drives a real robot.",
                100 * (1 - tolerances.success),
            )
    return ExportResult(path, policy.steps_verified, policy.largest_difference, success, completed)


def _save(policy: VerifiedPolicy, path: Path) -> None:
    content = serialise_policy(policy.model, policy.metadata)
    replaces_stress = _was_stress_tested(path)
    try:
        Policy(content, "The new policy")  # Check that the runtime can load it.
        write_policy_file(path, content)
    except InputError as error:
        raise ExportError(str(error)) from error
    except OSError as error:
        raise ExportError(f"Can't write {path}: {error.strerror}.") from error
    if replaces_stress:
        _log.warning(
            "The earlier %s had limits that `stress` measured, but the new file has only rough "
            "estimates. Run `sim2wire stress` on it again.",
            path,
        )


def _was_stress_tested(path: Path) -> bool:
    """Whether `path` is a policy whose tolerances come from more episodes than an export plays."""
    try:
        tolerances = Policy.load(path).metadata.tolerances
    except InputError:  # There is no policy at that path.
        return False
    return tolerances is not None and tolerances.episodes > QUICK_EPISODES
