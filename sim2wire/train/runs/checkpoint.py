"""Save and load checkpoints. They are safetensors files: tensors and JSON, but no pickles."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from sim2wire._util.files import atomic_replacement
from sim2wire.controller.controller import Actor, AnyActor
from sim2wire.controller.networks.base import (
    DEFAULT_NETWORK,
    NETWORKS,
    Activation,
    Network,
    OutputColumns,
)
from sim2wire.controller.normalisation import Scaler
from sim2wire.controller.table_actor import Discretiser, Table, TableActor
from sim2wire.spec.errors import InputError, TrainingError, one_line
from sim2wire.spec.validation import Record, check_format, validate
from sim2wire.train.config import RunConfig

FORMAT = 1
_KEY = "sim2wire"
_CONFIG_KEY = "sim2wire.config"


@dataclass(frozen=True)
class StoredNetwork:
    """What a checkpoint needs to rebuild a `Network`: its fields and its registered name."""

    sizes: tuple[int, ...]
    activation: Activation
    squashed: bool = False
    columns: OutputColumns | None = None
    name: str = DEFAULT_NETWORK


class Progress(Record):
    """A checkpoint's metadata: the form of its actor, and how far training had come."""

    format: Literal[1] = 1
    network: StoredNetwork | Table
    steps: int
    train_seconds: float
    score: float | None
    """The evaluation of exactly these weights. None if they were saved between evaluations."""
    success: float | None


def describe_actor(actor: AnyActor, config: RunConfig) -> StoredNetwork | Table:
    """Return the form of `actor`, as a checkpoint of this run stores it."""
    if isinstance(actor, TableActor):
        return actor.network
    net = actor.network
    name = config.settings.get("network", DEFAULT_NETWORK)
    return StoredNetwork(net.sizes, net.activation, net.squashed, net.columns, name)


def named_tensors(prefix: str, tree: Any) -> Iterator[tuple[str, Tensor]]:
    """Yield each tensor in nested named tuples, with a dotted name that starts with `prefix`."""
    if isinstance(tree, Tensor):
        yield prefix, tree
    elif tree is not None:
        for name, branch in tree._asdict().items():
            yield from named_tensors(f"{prefix}.{name}", branch)


def mismatch_error(path: Path, problem: str) -> InputError:
    """Return the error for a checkpoint that doesn't belong with its run's config.json."""
    return InputError(
        f"{path} doesn't fit its run's config.json ({problem}). Either it comes from another run, "
        "or config.json was edited. Restore the original file."
    )


def require_tensor(path: Path, tensors: Mapping[str, Tensor], name: str) -> Tensor:
    if name not in tensors:
        raise mismatch_error(path, f"it has no {name}")
    return tensors[name]


def restore_tree(path: Path, prefix: str, template: Any, tensors: Mapping[str, Tensor]) -> Any:
    """Reverse `named_tensors`. The result has the structure and the devices of `template`."""
    if isinstance(template, Tensor):
        tensor = require_tensor(path, tensors, prefix)
        if tensor.shape != template.shape:
            shapes = f"{list(tensor.shape)}, not {list(template.shape)}"
            raise mismatch_error(path, f"the shape of {prefix} is {shapes}")
        return tensor.to(template.device)
    branches = template._asdict().items()
    return type(template)(
        *(restore_tree(path, f"{prefix}.{x}", each, tensors) for x, each in branches)
    )


def save(
    path: Path, progress: Progress, actor: AnyActor, more: Mapping[str, Tensor], config: RunConfig
) -> None:
    """Write the actor and the tensors in `more` to a checkpoint, atomically.

    The run's `config` is stored too, so that a checkpoint from another run can be detected.
    """
    metadata = {_KEY: progress.model_dump_json(), _CONFIG_KEY: config.model_dump_json()}
    tensors = {**actor.state_dict(prefix="actor."), **more}
    # safetensors refuses tensors that share memory, as a target network does at first.
    tensors = {
        name: each.to("cpu", copy=not name.startswith("replay")) for name, each in tensors.items()
    }
    try:
        with atomic_replacement(path) as scratch:
            safetensors.torch.save_file(tensors, scratch, metadata)
    except (OSError, safetensors.SafetensorError) as error:
        raise TrainingError(f"Can't write {path}: {one_line(error)}.") from error


def load(path: Path, prefix: str = "") -> tuple[Progress, dict[str, Tensor]]:
    """Read a checkpoint's progress, and the tensors whose names start with `prefix`."""
    with _opened(path) as file:
        data = json.loads((file.metadata() or {})[_KEY])
        names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118
        tensors = {name: file.get_tensor(name).clone() for name in names}
    check_format(data, FORMAT, str(path))
    return validate(Progress, data, str(path)), tensors


def load_config(path: Path) -> RunConfig | None:
    """Return the configuration that a checkpoint stores, or None if it stores none."""
    with _opened(path) as file:
        text = (file.metadata() or {}).get(_CONFIG_KEY)
        return validate(RunConfig, json.loads(text), str(path)) if text else None


def load_actor(path: Path) -> tuple[Progress, AnyActor]:
    """Read a checkpoint's progress and its actor, without the rest of the learner's state."""
    progress, tensors = load(path, "actor.")

    def part(name: str) -> Tensor:
        return require_tensor(path, tensors, f"actor.{name}")

    if isinstance(progress.network, Table):
        return progress, TableActor(part("values"), Discretiser(*map(part, Discretiser._fields)))
    network = _rebuild_network(path, progress.network, len(part("weights")))
    return progress, Actor(network, part("weights"), Scaler(part("mean"), part("std")))


def _rebuild_network(path: Path, stored: StoredNetwork, weight_count: int) -> Network:
    try:
        kind = NETWORKS.load(stored.name)
    except InputError as error:
        raise InputError(f"{path} needs the network that it was trained with. {error}") from error
    network = kind(stored.sizes, stored.activation, stored.squashed, stored.columns)
    if network.weight_count != weight_count:
        raise InputError(
            f"The actor in {path} has {weight_count:,} weights, but the network '{stored.name}' "
            f"takes {network.weight_count:,}. Install the version of "
            f"{NETWORKS.package_of(stored.name)} that the run was trained with."
        )
    return network


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            yield file
    except (OSError, KeyError, ValueError, safetensors.SafetensorError) as error:
        raise InputError(f"{path} is damaged or not a checkpoint ({one_line(error)}).") from error


def all_finite(tree: Any) -> bool:
    """Return whether no tensor in nested named tuples holds a NaN or an infinity."""
    sums = [tensor.sum().double() for _, tensor in named_tensors("", tree)]
    return bool(torch.stack(sums).isfinite().all())
