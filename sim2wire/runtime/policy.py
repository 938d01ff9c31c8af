"""A policy file, loaded in onnxruntime and tested on this CPU."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from sim2wire.spec.errors import InputError, one_line
from sim2wire.spec.files import read_bytes
from sim2wire.spec.policy import FORMAT, METADATA_KEY, TOLERANCE, Metadata, disagreement
from sim2wire.spec.validation import check_format, validate

MAX_BYTES = 512 * 1024**2
_FATAL_ONLY = 4

Floats = NDArray[np.float32]


class Graph:
    """A controller's ONNX graph, with one signature whether or not it has memory."""

    def __init__(self, model: bytes) -> None:
        options = onnxruntime.SessionOptions()
        # The default pool spins on every core, and gains nothing at this size.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = _FATAL_ONLY
        self.session = onnxruntime.InferenceSession(
            model, options, providers=["CPUExecutionProvider"], enable_fallback=False
        )
        self._has_memory = any(each.name == "state" for each in self.session.get_inputs())

    def __call__(self, observation: Floats, state: Floats) -> tuple[NDArray[Any], Floats]:
        """Return the action, always `[batch, m]`, and the next state."""
        if self._has_memory:
            feeds = {"observation": observation, "state": state}
            action, state = self.session.run(["action", "next_state"], feeds)
        else:
            (action,) = self.session.run(["action"], {"observation": observation})
        return action.reshape(len(observation), -1), state


class Policy:
    """Call it with `(observation, state)` to get `(action, next_state)`."""

    def __init__(self, model: bytes, name: str) -> None:
        try:
            self._graph = Graph(model)
        except Exception as error:  # onnxruntime's errors have no common base.
            raise InputError(
                f"{name} is cut short, damaged or not an ONNX file; copy or export it again "
                f"({one_line(error):.200})."
            ) from error
        self.metadata = _read_metadata(self._graph, name)
        self._run_self_test(name)

    @classmethod
    def load(cls, path: str | Path) -> "Policy":
        path = Path(path)
        if path.is_dir():
            raise InputError(f"{path} is a folder, not a policy file; `sim2wire export` makes one.")
        return cls(read_bytes(path, MAX_BYTES), str(path))

    def __call__(self, observation: Floats, state: Floats) -> tuple[NDArray[Any], Floats]:
        return self._graph(observation, state)

    def initial_state(self, batch: int = 1) -> Floats:
        return np.zeros((batch, len(self.metadata.state_spans)), np.float32)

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
                f"{name} can't run its self-test; export it again ({one_line(error):.200})."
            ) from error
        if worst > TOLERANCE:
            raise InputError(
                f"{name} fails its self-test on this computer, by {worst:.2g} of an output's "
                "range; copy it again, or try another version of onnxruntime."
            )


def _read_metadata(graph: Graph, name: str) -> Metadata:
    try:
        data = json.loads(graph.session.get_modelmeta().custom_metadata_map[METADATA_KEY])
    except KeyError as error:
        raise InputError(
            f"{name} is an ONNX file but not a sim2wire policy; make one with `sim2wire export`."
        ) from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"The metadata of {name} is damaged; copy or export it again.") from error
    check_format(data, FORMAT, name)
    return validate(Metadata, data, f"The metadata of {name}")
