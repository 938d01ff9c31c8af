"""Step one of an export: turn a controller into a verified ONNX graph and its metadata.

Nothing here writes a file or imports `sim2wire.analysis`.
"""

from dataclasses import dataclass
from importlib.metadata import version

import onnx

from sim2wire import __version__
from sim2wire.envs.task import Task
from sim2wire.export import verify
from sim2wire.export.graph import Exportable, to_onnx
from sim2wire.runtime.policy import Graph
from sim2wire.spec.policy_file.metadata import Metadata, Provenance
from sim2wire.spec.policy_file.plugins import plugins_needed_by
from sim2wire.train.devices import torch_threads


@dataclass(frozen=True)
class VerifiedPolicy:
    """A policy in memory, whose graph has been checked against the controller it came from."""

    model: onnx.ModelProto
    graph: Graph
    """`model`, loaded into onnxruntime."""
    metadata: Metadata
    steps_verified: int
    largest_difference: float
    """The largest difference between graph and controller, as a fraction of an output's range."""


def build_policy(
    controller: Exportable, task: Task, origin: Provenance, model: onnx.ModelProto | None = None
) -> VerifiedPolicy:
    """Convert `controller` to ONNX and verify the graph. Raises ExportError if a check fails.

    Pass the controller's graph as `model` if torch can't produce it alone. The metadata has no
    tolerances and no preflight data yet: `add_measurements` adds them.
    """
    with torch_threads():
        reference = verify.record(controller, task)
    # An imported policy's memory has no declared range, so its spans are widened to cover the
    # values that were just recorded.
    seen_spans = 2 * reference.next_state.abs().amax(0)
    controller.state_spans = list(map(max, controller.state_spans, seen_spans.tolist()))

    model = model or to_onnx(controller, len(task.inputs))
    graph = Graph(model.SerializeToString())
    largest_difference = verify.check_equal(graph, controller, task, reference)
    verify.check_bounded(graph, task, reference)

    metadata = Metadata(
        robot=task.robot,
        inputs=task.inputs,
        outputs=list(task.robot.actuators),
        state_spans=controller.state_spans,
        state_names=_state_names(task, len(controller.state_spans)),
        plugins=plugins_needed_by(task.robot),
        provenance=origin,
        self_test=reference.self_test(),
    )
    return VerifiedPolicy(model, graph, metadata, len(reference.action), largest_difference)


def _state_names(task: Task, width: int) -> list[str]:
    """The observation pipeline's columns come first. The rest are the actor's own memory."""
    names = task.observation_pipeline(one_hot=False).state_names
    return [*names, *(f"actor.memory_{index}" for index in range(width - len(names)))]


def provenance(
    task: Task,
    algorithm: str,
    seed: int | None = None,
    steps: int | None = None,
    score: float | None = None,
) -> Provenance:
    """Record how a policy was trained, and the versions of the libraries that export it."""
    libraries = {name: version(name) for name in ("torch", "gymnasium", "mujoco-core")}
    versions = {"sim2wire": __version__, **libraries}
    return Provenance(
        task=task.name, algorithm=algorithm, seed=seed, steps=steps, score=score, versions=versions
    )
