"""`check`: load and briefly simulate a robot folder, to find mistakes before training."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import torch

from sim2wire.envs.loading import load_task
from sim2wire.envs.task import FolderTask, Task
from sim2wire.spec.errors import InputError
from sim2wire.spec.robot import Robot
from sim2wire.train.config import checked_preset

_NUM_ENVS = 8
_TICKS = 25


@dataclass(frozen=True)
class CheckResult:
    """What `check` found: the robot, and what its policy will receive."""

    robot: Robot
    features: dict[str, tuple[float, float]]
    """The actor's inputs, in order, with the range of each."""
    privileged: int
    """The number of extra values that only the critic receives."""
    reward_terms: list[str]
    identified: Path | None
    """The identified.toml whose values replace the model's, if there is one."""


def check(task: str | Path) -> CheckResult:
    """Load a task, and simulate it for a few ticks with random actions.

    Raises InputError for the first mistake in robot.toml, the model or the task file.
    """
    return check_loaded(load_task(task))


def check_loaded(loaded: Task) -> CheckResult:
    """Check a task that is already loaded, as `check` does."""
    checked_preset(loaded)
    observation_pipeline = loaded.observation_pipeline()
    action_pipeline = loaded.action_pipeline()
    generator = torch.Generator().manual_seed(0)
    for training in (False, True):
        with closing(loaded.make_env(_NUM_ENVS, 0, training=training, privileged=training)) as env:
            observation = env.reset()
            for tick in range(_TICKS):
                action = torch.rand((_NUM_ENVS, action_pipeline.size), generator=generator) * 2 - 1
                readings = observation[:, : len(loaded.inputs)]
                step = env.step(
                    action_pipeline(
                        action.argmax(1) if action_pipeline.discrete else action, readings
                    )
                )
                if not (step.reward.isfinite().all() and step.next_observation.isfinite().all()):
                    raise InputError(
                        f"{loaded.name} gives a reward or an observation that is NaN or infinite. "
                        "Check its task file and its model."
                    )
                if tick == 0 and step.terminated.all():
                    raise InputError(
                        f"Every episode of {loaded.name} ends at its first tick. Check `failed`, "
                        "`scatter`, and each sensor's range and max_speed."
                    )
                observation = step.observation
    features = {each.name: each.range for each in observation_pipeline.features}
    fit = loaded.identified_file if isinstance(loaded, FolderTask) else None
    return CheckResult(
        loaded.robot, features, loaded.privileged_size, list(loaded.reward_terms), fit
    )
