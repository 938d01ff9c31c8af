"""`eval`: score a training run or a policy file on its task."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from sim2wire.analysis.grid import controller_figure
from sim2wire.analysis.pictures import check_picture_path, save_picture
from sim2wire.analysis.video import check_video_path, record_video
from sim2wire.controller.table_actor import TableActor
from sim2wire.envs.loading import load_stored_task, load_task
from sim2wire.envs.task import FolderTask, Task
from sim2wire.runtime.policy import Graph, Policy
from sim2wire.spec import identified
from sim2wire.spec.differences import describe_differences
from sim2wire.spec.errors import InputError
from sim2wire.spec.policy_file.metadata import Metadata
from sim2wire.spec.robot import Robot
from sim2wire.spec.validation import check_seed
from sim2wire.train.core.evaluation import Evaluation, Player, score
from sim2wire.train.devices import torch_threads
from sim2wire.train.runs.run_folder import RunFolder

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_log = logging.getLogger(__name__)
MAX_EPISODES = 1_000_000


class PolicyPlayer:
    """Runs a policy file through the same interface as a torch controller.

    The policy's inputs and outputs are matched to the task's channels by name.
    """

    def __init__(self, policy: Policy | Graph, metadata: Metadata, task: Task) -> None:
        self._policy = policy
        self._state_size = len(metadata.state_spans)
        self.robot = metadata.robot
        self.state_names = metadata.state_names
        inputs = {name: column for column, name in enumerate(task.inputs)}
        if missing := set(metadata.inputs) - inputs.keys():
            raise InputError(
                f"The policy needs the input {min(missing)}, but {task.name} doesn't have it. Use "
                "--task to name the task that the policy was trained on."
            )
        self._inputs = [inputs[name] for name in metadata.inputs]
        self._outputs = [metadata.outputs.index(name) for name in task.robot.actuators]

    def initial_state(self, num_envs: int) -> Tensor:
        return torch.zeros(num_envs, self._state_size)

    def __call__(self, observation: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        action, next_state = self._policy(observation.numpy().take(self._inputs, 1), state.numpy())
        return torch.from_numpy(action.take(self._outputs, 1)), torch.from_numpy(next_state)


def evaluate(
    run_or_policy: str | Path,
    *,
    episodes: int = 20,
    seed: int = 0,
    video: str | Path | None = None,
    picture: str | Path | None = None,
    task: str | Path | None = None,
    last: bool = False,
) -> Evaluation:
    """Play `episodes` episodes without exploration, and return their mean score and success.

    `task` replaces the task that the training run or the policy file names. `last` takes a run's
    last checkpoint instead of its best. `video` records one episode, and `picture` draws the values
    and the policy of a grid world.
    """
    if not 1 <= episodes <= MAX_EPISODES:
        raise InputError(f"Episodes must be from 1 to {MAX_EPISODES:,}, not {episodes}.")
    check_seed(seed)
    if video:
        check_video_path(Path(video))
    path = Path(run_or_policy)
    if last and not path.is_dir():
        raise InputError(
            f"--last picks a training run's last checkpoint, but {path} is not a run. Give the "
            "run's folder, or leave out --last."
        )
    if picture:
        check_picture_path(Path(picture))
    player, loaded = open_player(path, task, last)
    figure = _values_figure(path, last) if picture else None
    with torch_threads():
        result = score(player, loaded, episodes, seed)
        # Files are written last, so that a failed evaluation replaces no existing file.
        if video:
            record_video(player, loaded, seed, Path(video))
    if figure and picture:
        save_picture(figure, Path(picture))
    return result


def open_player(path: Path, task: str | Path | None, last: bool = False) -> tuple[Player, Task]:
    """Load a training run's controller or a policy file, and the task to play it on."""
    return _open_run(path, task, last) if path.is_dir() else _open_policy(path, task)


def _values_figure(path: Path, last: bool) -> "Figure":
    run = RunFolder.open(path)
    task = run.task()
    controller = run.controller(task, last=last)[1]
    if not (isinstance(controller.actor, TableActor) or run.config.algorithm == "dqn"):
        raise InputError(
            f"The actor of {run.config.algorithm} holds no values to draw. --picture works only "
            "with dqn and the tabular methods."
        )
    return controller_figure(controller, task)


def _open_run(path: Path, task: str | Path | None, last: bool) -> tuple[Player, Task]:
    run = RunFolder.open(path)
    # Load the named task first. Naming it is what gives the trust that loading the run may need.
    named = load_task(task) if task else None
    trained = run.task()
    loaded = named or trained
    _check_same_robot(trained.robot, loaded)
    if loaded.inputs != trained.inputs:
        raise InputError(
            f"{task} lists its channels in a different order from the training run. Export the "
            "run, and evaluate the policy file, which matches channels by name."
        )
    loaded.log_notes()
    if not named and isinstance(trained, FolderTask):
        _warn_of_newer_fit(run, trained)
    return run.controller(trained, last=last)[1], loaded


def _open_policy(path: Path, task: str | Path | None) -> tuple[Player, Task]:
    policy = Policy.load(path)
    loaded = task_for_policy(policy.metadata, path, task)
    loaded.log_notes()
    return PolicyPlayer(policy, policy.metadata, loaded), loaded


def task_for_policy(metadata: Metadata, source: Path, task: str | Path | None) -> Task:
    """Load `task` or, by default, the task that the policy was trained on.

    Raises InputError if its robot's interface differs from the policy's.
    """
    loaded = load_task(task) if task else load_stored_task(metadata.provenance.task, source)
    _check_same_robot(metadata.robot, loaded)
    return loaded


def _check_same_robot(trained: Robot, task: Task) -> None:
    if found := trained.diff(task.robot, "interface"):
        differences = describe_differences(found, "in the policy", "in the task")
        raise InputError(f"{task.name} is not what the policy was trained on ({differences}).")


def _warn_of_newer_fit(run: RunFolder, trained: FolderTask) -> None:
    """Warn if the robot's folder has an identified.toml that this run wasn't trained with.

    A run is evaluated on its own copy of the robot, but a policy file on the robot's folder. The
    two would otherwise give different scores with no explanation.
    """
    folder = run.original_folder() or Path(trained.name)
    fit = folder / identified.FILE
    own = trained.identified_file
    if fit.is_file() and not (own and own.read_bytes() == fit.read_bytes()):
        _log.warning(
            "%s is evaluated on the model that it was trained on, without the later fit in %s. "
            "To use that fit, add --task %s",
            run.path,
            fit,
            folder,
        )
