"""Load a robot's task.py, which defines `reward` and some optional functions."""

import difflib
import re
import traceback
import types
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor

from sim2wire._util.files import read_bytes
from sim2wire.envs.state import Scatter, State, Uniform
from sim2wire.spec.errors import InputError, one_line

MAX_BYTES = 1024**2
_OPTIONAL = ("success", "error", "failed", "privileged", "scatter")


class TaskFile:
    """Calls the user's functions, and turns their mistakes into errors that name the line."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._module = types.ModuleType(__name__)
        self._module.__file__ = str(path)
        source = read_bytes(path, MAX_BYTES)
        with self.errors_located():
            exec(compile(source, path, "exec"), vars(self._module))
        if not self.defines("reward"):
            raise InputError(f"{path} has no function reward(state). Add one.")
        undefined = [name for name in _OPTIONAL if not self.defines(name)]
        for name, value in vars(self._module).items():
            unused = (
                isinstance(value, types.FunctionType)
                and len(re.findall(rb"\b%b\b" % name.encode(), source)) == 1
            )
            if unused and (meant := difflib.get_close_matches(name, undefined, 1, cutoff=0.8)):
                raise InputError(
                    f"{path} defines a function {name}, which sim2wire doesn't recognise. Did you "
                    f"mean '{meant[0]}'?"
                )
        self.reward_terms: list[str] | None = None
        """The terms' names, or None before the first call. Empty if the reward has no terms."""
        self.migrate_scatter: Callable[[Scatter], Scatter] = lambda scatter: scatter

    def defines(self, function: str) -> bool:
        return hasattr(self._module, function)

    def terms(self, state: State) -> list[Tensor]:
        """Call `reward`, and return its terms. The reward is their sum."""
        with self.errors_located():
            given = self._module.reward(state)
            terms = given if isinstance(given, Mapping) and given else {None: given}
            names = [name for name in terms if name is not None]
            if not all(isinstance(name, str) and name.isidentifier() for name in names):
                raise InputError(
                    "a term of the reward has an invalid name. Use letters, digits and "
                    "underscores, and don't start with a digit."
                )
            if self.reward_terms not in (None, names):
                raise InputError(
                    "reward must return the same terms at every call, in the same order."
                )
            self.reward_terms = names
            return [
                _check_one_per_env(
                    f"reward's term {name}" if name else "reward", term, state
                ).float()
                for name, term in terms.items()
            ]

    def success(self, state: State) -> Tensor:
        return self._call_predicate("success", state)

    def failed(self, state: State) -> Tensor:
        return self._call_predicate("failed", state)

    def error(self, state: State) -> Tensor:
        return self._call_per_env("error", state).float()

    def privileged(self, state: State) -> Tensor:
        with self.errors_located():
            given = self._module.privileged(state)
            parts = given if isinstance(given, list | tuple) and given else [given]
            if not all(isinstance(x, Tensor) and x.shape[:1] == (len(state),) for x in parts):
                raise InputError("privileged must return tensors with a row for each environment.")
            return torch.cat([each.float().reshape(len(state), -1) for each in parts], dim=1)

    def scatter(self, uniform: Uniform) -> Scatter:
        scatter: Scatter = getattr(self._module, "scatter", lambda _: {})(uniform)
        return self.migrate_scatter(scatter)

    def variables_snapshot(self) -> str:
        """Return the file's global variables as text, to detect code that changes them.

        Such code, a curriculum for example, can't be captured.
        """
        own = [
            (value, getattr(value, "__dict__", None))
            for name, value in vars(self._module).items()
            if not name.startswith("__") and not isinstance(value, types.ModuleType)
        ]
        return repr(own)

    @contextmanager
    def errors_located(self) -> Iterator[None]:
        """Turn any exception in this block into an InputError that names the line of task.py."""
        try:
            yield
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == str(self.path)]
            where = f"{self.path}, line {lines[-1]}" if lines else str(self.path)
            ours = isinstance(error, InputError)
            what = str(error) if ours else f"{type(error).__name__}: {one_line(error)}."
            raise InputError(f"{where}: {what}") from error

    def _call_predicate(self, function: str, state: State) -> Tensor:
        if (values := self._call_per_env(function, state)).dtype != torch.bool:
            raise InputError(
                f"{self.path}: {function} must return true or false for each environment. Return "
                "a comparison, such as `x < 1`."
            )
        return values

    def _call_per_env(self, function: str, state: State) -> Tensor:
        with self.errors_located():
            return _check_one_per_env(function, getattr(self._module, function)(state), state)


def _check_one_per_env(subject: str, values: object, state: State) -> Tensor:
    if not isinstance(values, Tensor) or values.shape != (len(state),):
        raise InputError(
            f"{subject} must give a tensor with one value for each environment, of shape "
            "[len(state)]."
        )
    return values
