"""A policy file, loaded in onnxruntime and tested on this CPU."""

import hashlib
import json
import struct
import timeit
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from sim2wire._util.files import read_bytes
from sim2wire.spec.errors import InputError, one_line
from sim2wire.spec.policy_file.checksum import checksum_matches, has_checksum
from sim2wire.spec.policy_file.metadata import (
    FORMAT,
    METADATA_KEY,
    TOLERANCE,
    Metadata,
    disagreement,
)
from sim2wire.spec.policy_file.plugins import require_plugins
from sim2wire.spec.validation import check_format, validate

MAX_BYTES = 512 * 1024**2
PROVIDERS = {
    "cpu": "CPUExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "tensorrt": "TensorrtExecutionProvider",
}
_FATAL_ONLY = 4  # The onnxruntime log level.
# A slower graph is limited by arithmetic and not by cold caches, so warming it would only make
# ticks late.
_MAX_WARMED_INFERENCE_S = 100e-6

Floats = NDArray[np.float32]


class Graph:
    """A controller's ONNX graph. It is called the same way whether or not it has memory."""

    def __init__(self, model: bytes, provider: str = "cpu") -> None:
        options = onnxruntime.SessionOptions()
        # The default pool spins on every core, and gains nothing at this size.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_cpu_mem_arena = False
        options.log_severity_level = _FATAL_ONLY
        self.session = onnxruntime.InferenceSession(
            model, options, providers=[PROVIDERS[provider]], enable_fallback=False
        )
        self.has_memory = any(each.name == "state" for each in self.session.get_inputs())

    def feeds(self, observation: Floats, state: Floats) -> dict[str, Floats]:
        return {"observation": observation} | ({"state": state} if self.has_memory else {})

    def __call__(self, observation: Floats, state: Floats) -> tuple[NDArray[Any], Floats]:
        """Return the action, always `[batch, m]`, and the next state."""
        if self.has_memory:
            action, state = self.session.run(
                ["action", "next_state"], self.feeds(observation, state)
            )
        else:
            (action,) = self.session.run(["action"], self.feeds(observation, state))
        return action.reshape(len(observation), -1), state


class Policy:
    """A loaded policy file that has passed its checksum and its self-test.

    Call it with `(observation, state)` to get `(action, next_state)`.
    """

    def __init__(self, model: bytes, name: str, provider: str = "cpu") -> None:
        _check_provider(provider, onnxruntime.get_available_providers())
        self.sha256 = hashlib.sha256(model).hexdigest()
        if has_checksum(model) and not checksum_matches(model):
            raise InputError(
                f"{name} doesn't match its checksum, so it was damaged or edited after it was "
                "written. Copy or export it again."
            )
        try:
            self._graph = Graph(model, provider)
        except Exception as error:  # onnxruntime's errors have no common base.
            raise InputError(
                f"{name} is cut short, damaged or not an ONNX file. Copy or export it again "
                f"({one_line(error):.200})."
            ) from error
        # onnxruntime silently skips a provider that can't start, as when a GPU driver is missing.
        _check_provider(provider, self._graph.session.get_providers())
        self.metadata = _read_metadata(self._graph, name)
        # Otherwise, damage to the checksum's own entry would switch the check off.
        if self.metadata.format > 1 and not has_checksum(model):
            raise InputError(
                f"{name} doesn't end in its checksum, so it was damaged or edited after it was "
                "written. Copy or export it again."
            )
        self._run_self_test(name)

    @classmethod
    def load(cls, path: str | Path, provider: str = "cpu") -> "Policy":
        return cls(read_policy_file(Path(path)), str(path), provider)

    def __call__(self, observation: Floats, state: Floats) -> tuple[NDArray[Any], Floats]:
        return self._graph(observation, state)

    def initial_state(self, batch: int = 1) -> Floats:
        return np.zeros((batch, len(self.metadata.state_spans)), np.float32)

    def stepper(self) -> "PolicyStepper":
        return PolicyStepper(self._graph, self.metadata)

    def _run_self_test(self, name: str) -> None:
        metadata, test = self.metadata, self.metadata.self_test
        try:
            observation = np.array(test.observation, np.float32).reshape(-1, len(metadata.inputs))
            action, state = self(observation, np.array(test.state, np.float32))
            worst = max(
                disagreement(action, test.action, metadata.action_spans),
                disagreement(state, test.next_state, metadata.state_spans),
            )
        except Exception as error:
            raise InputError(
                f"{name} can't run its self-test. Export it again ({one_line(error):.200})."
            ) from error
        if worst > TOLERANCE:
            raise InputError(
                f"{name} fails its self-test on this computer, by {worst:.2g} of an output's "
                "range. Copy it again, or try another version of onnxruntime."
            )


class PolicyStepper:
    """Runs a policy for one robot, a tick at a time, in buffers that are allocated once."""

    def __init__(self, graph: Graph, metadata: Metadata) -> None:
        observation = np.zeros((1, len(metadata.inputs)), np.float32)
        self._state = np.zeros((1, len(metadata.state_spans)), np.float32)
        self._next_state = self._state.copy()
        action = graph.session.run(["action"], graph.feeds(observation, self._state))[0].copy()
        self._binding = binding = graph.session.io_binding()
        wrap = onnxruntime.OrtValue.ortvalue_from_numpy
        self._inputs = {
            name: wrap(each) for name, each in graph.feeds(observation, self._state).items()
        }
        binding.bind_ortvalue_output("action", wrap(action))
        if graph.has_memory:
            binding.bind_ortvalue_output("next_state", wrap(self._next_state))
        self._session = graph.session
        self._on_cpu = graph.session.get_providers()[0] == PROVIDERS["cpu"]
        self._bind_inputs()
        self._observation, self._action = observation, action.reshape(-1)
        self._fill = struct.Struct(f"{observation.size}f").pack_into
        self.inference_s = min(
            timeit.repeat(lambda: self.act(metadata.self_test.observation[0]), number=1, repeat=9)
        )
        self._quick = self.inference_s < _MAX_WARMED_INFERENCE_S

    def act(self, observation: Sequence[float]) -> list[float]:
        """Return the action. The state doesn't change until `advance` is called."""
        self._fill(self._observation.data, 0, *observation)
        if not self._on_cpu:
            self._bind_inputs()  # A GPU copies its inputs when they are bound, and not again.
        self._session.run_with_iobinding(self._binding)
        action: list[float] = self._action.tolist()
        return action

    def warm(self) -> None:
        """Run the graph and ignore the result.

        Cold caches would make `act` several times slower.
        """
        if self._quick:
            self._session.run_with_iobinding(self._binding)

    @property
    def state(self) -> list[float]:
        """The state that the next `act` starts from."""
        state: list[float] = self._state[0].tolist()
        return state

    @state.setter
    def state(self, values: list[float]) -> None:
        self._state[0] = values

    def advance(self) -> None:
        """Move on to the state that the last `act` computed."""
        self._state[:] = self._next_state

    def _bind_inputs(self) -> None:
        for name, value in self._inputs.items():
            self._binding.bind_ortvalue_input(name, value)


def read_policy_file(path: Path) -> bytes:
    if path.is_dir():
        raise InputError(f"{path} is a folder, not a policy file. Make one with `sim2wire export`.")
    return read_bytes(path, MAX_BYTES)


def _check_provider(name: str, available: list[str]) -> None:
    if name not in PROVIDERS:
        raise InputError(f"There is no provider '{name}'. Choose from {', '.join(PROVIDERS)}.")
    if PROVIDERS[name] not in available:
        raise InputError(
            f"This onnxruntime can't use {name}. Install onnxruntime-gpu for this computer's "
            "CUDA, or use the cpu provider."
        )


def _read_metadata(graph: Graph, name: str) -> Metadata:
    try:
        data = json.loads(graph.session.get_modelmeta().custom_metadata_map[METADATA_KEY])
    except KeyError as error:
        raise InputError(
            f"{name} is an ONNX file but not a sim2wire policy. Make one with `sim2wire export`."
        ) from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"The metadata of {name} is damaged. Copy or export it again.") from error
    check_format(data, FORMAT, name)
    require_plugins(data, name)
    metadata = validate(Metadata, data, f"The metadata of {name}")
    if tolerances := metadata.tolerances:
        return metadata.model_copy(
            update={"tolerances": tolerances.narrowed_to_runtime_limits(metadata.robot)}
        )
    return metadata
