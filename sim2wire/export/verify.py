"""Check an exported graph against the trained controller, and against extreme inputs."""

from contextlib import closing
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sim2wire.envs.task import Task
from sim2wire.export.graph import Exportable
from sim2wire.runtime.policy import Graph
from sim2wire.spec.channels import FLOAT32_MAX
from sim2wire.spec.errors import ExportError
from sim2wire.spec.policy_file.metadata import TOLERANCE, SelfTest, disagreement
from sim2wire.train.core.evaluation import play

_EPISODES = 8
_SELF_TEST_ROWS = 32
_EXTREME_ROWS = 1024
_EXTREME_VALUES = [np.nan, np.inf, -np.inf, FLOAT32_MAX, -FLOAT32_MAX, 1e6, -1e6, 1e-40, 0.0]


class Reference(NamedTuple):
    """The trained controller's inputs and outputs over whole episodes, with one row per step."""

    observation: Tensor
    state: Tensor
    action: Tensor
    next_state: Tensor
    tied: Tensor
    """For each choice, whether it is the best or nearly so. Empty for continuous actions."""

    def self_test(self) -> SelfTest:
        """Pick evenly spaced rows for the self-test that runs whenever the policy is loaded.

        Rows where choices are nearly tied are skipped, because another CPU may round differently
        and pick another choice.
        """
        clear = (self.tied.sum(1) <= 1).nonzero().flatten()
        if not len(clear):
            raise ExportError(
                "In every test step, the policy's best actions were nearly tied. The file's "
                "self-test needs steps with a clear choice, so no file was written. Train the "
                "policy more."
            )
        rows = clear[
            np.unique(np.linspace(0, len(clear) - 1, min(_SELF_TEST_ROWS, len(clear)), dtype=int))
        ]
        return SelfTest(
            **{name: getattr(self, name)[rows].tolist() for name in SelfTest.model_fields}
        )


def record(controller: Exportable, task: Task) -> Reference:
    """Play a few episodes with `controller`, and record its inputs and outputs."""
    with closing(task.make_env(_EPISODES, seed=0)) as env:
        rows = [
            (each.observation[each.playing], each.state[each.playing])
            for each in play(controller, env)
        ]
    observation, state = map(torch.cat, zip(*rows, strict=True))
    action, next_state = controller(observation, state)
    tied = torch.zeros(len(action), 0, dtype=torch.bool)
    if controller.action_pipeline.discrete:
        tied = controller.nearly_best(observation, state)
    return Reference(observation, state, action.reshape(len(action), -1), next_state, tied)


def check_equal(graph: Graph, controller: Exportable, task: Task, reference: Reference) -> float:
    """Check that the graph gives the same outputs as the controller on the recorded steps.

    Returns the largest difference, as a fraction of an output's range. Raises ExportError if that
    is above `TOLERANCE`.
    """
    action, next_state = graph(reference.observation.numpy(), reference.state.numpy())
    expected = reference.action.numpy().copy()
    # Where choices are nearly tied, the graph may pick any of them.
    rows, choices = (reference.tied & (reference.tied.sum(1, keepdim=True) > 1)).nonzero().T
    for row, choice in zip(rows.tolist(), choices[:, None], strict=True):
        command = controller.action_pipeline(choice, reference.observation[row, None]).numpy()
        if (command == action[row]).all():
            expected[row] = action[row]
    low, high = _limits(task)
    worst = max(
        disagreement(action, expected, high - low),
        disagreement(next_state, reference.next_state, controller.state_spans),
    )
    if worst > TOLERANCE:
        raise ExportError(
            f"The ONNX graph differs from the trained controller by {worst:.2g} of an output's "
            f"range, but only {TOLERANCE:g} is allowed. No file was written."
        )
    return worst


def check_bounded(graph: Graph, task: Task, reference: Reference) -> None:
    """Check that commands stay in range and the state stays finite, even for NaN or huge inputs."""
    rng = np.random.default_rng(0)
    rows = rng.integers(len(reference.action), size=_EXTREME_ROWS)
    # Each row has its own fraction of values replaced by extreme ones.
    fraction = rng.uniform(size=(_EXTREME_ROWS, 1))
    observation, state = (
        np.where(
            rng.uniform(size=valid.shape) < fraction,
            rng.choice(_EXTREME_VALUES, valid.shape),
            valid,
        )
        for valid in (reference.observation.numpy()[rows], reference.state.numpy()[rows])
    )
    action, next_state = graph(observation.astype(np.float32), state.astype(np.float32))
    low, high = _limits(task)
    if not (((low <= action) & (action <= high)).all() and np.isfinite(next_state).all()):
        raise ExportError(
            "For inputs out of range, the ONNX graph gives commands that are out of range, or "
            "values that are not finite. No file was written."
        )


def _limits(task: Task) -> np.ndarray[tuple[int, ...], np.dtype[np.float32]]:
    return np.array([each.range for each in task.robot.actuators.values()], np.float32).T
