"""Configure a run that starts from another run's weights (`--init`)."""

import itertools
from collections.abc import Mapping
from typing import Any

from sim2wire.envs.task import Task
from sim2wire.spec.errors import InputError
from sim2wire.train.algorithms.registry import find_algorithm
from sim2wire.train.config import RunConfig, new_config
from sim2wire.train.runs.run_folder import RunFolder

_SHAPE_SETTINGS = ("network", "hidden", "critics", "bins", "ranges")
"""The settings that decide the shape of the weights, which fine-tuning must keep."""


def fine_tuning_config(
    source: RunFolder, task: Task, algorithm: str | None, seed: int, given: Mapping[str, Any]
) -> RunConfig:
    """Return a configuration with the algorithm and settings of `source`, overridden by `given`.

    Raises InputError if the weights of `source` would not fit the new run.
    """
    old = source.config
    if not source.last.exists():
        raise InputError(
            f"{source.path} has no checkpoint to start from. Train it first, or leave out --init."
        )
    if algorithm not in (None, old.algorithm):
        raise InputError(
            f"{source.path} is a run of {old.algorithm}, so {algorithm} can't start from it. "
            "Leave out --algo or --init."
        )
    if find_algorithm(old.algorithm).steps is None:
        raise InputError(
            f"{source.path} is a run of {old.algorithm}, which always plans from scratch. "
            "Leave out --init."
        )
    trained = source.task()
    # Loading refuses a checkpoint that is from another run, or whose network is not installed.
    source.controller(trained, last=True)
    config = new_config(
        task, old.algorithm, seed, old.settings | {"discrete": old.discrete, **given}
    )
    before, after = (
        x.learner_config().model_dump() | {"discrete": x.discrete} for x in (old, config)
    )
    for key in (*_SHAPE_SETTINGS, "discrete"):
        if before.get(key) != after.get(key):
            raise InputError(
                f"{source.path} used {key}={before[key]}, which --init can't change. Leave {key} "
                "out, or train without --init."
            )
    for was, now in itertools.zip_longest(
        *(_describe_inputs_and_outputs(each, old.discrete) for each in (trained, task))
    ):
        if was != now:
            raise InputError(
                f"The inputs or outputs of {task.name} differ from those of {source.path}. At the "
                f"first difference, the training run has {was or 'nothing'} and the task has "
                f"{now or 'nothing'}. Train without --init."
            )
    return config.model_copy(update={"init": str(source.path.absolute())})


def _describe_inputs_and_outputs(task: Task, discrete: bool) -> list[str]:
    """Describe the inputs and outputs of a run's networks, in words that an error can quote."""
    return [
        *(each.name for each in task.observation_pipeline(one_hot=False).features),
        f"{task.observation_pipeline().feature_size} features and "
        f"{task.privileged_size} privileged values",
        *task.robot.actuators,
        f"{task.action_pipeline(discrete).size} actions",
    ]
