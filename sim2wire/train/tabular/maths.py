"""The maths that tabular methods share, as pure functions. A row is one environment or run."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sim2wire.spec.errors import InputError, one_line

Array = NDArray[Any]
TraceKind = Literal["accumulating", "replacing"]

PROBABILITY_TOLERANCE = 1e-6
_MIN_TRACE_WEIGHT = 1e-4
MAX_TRACE_STEPS = 2000


def numbers(values: ArrayLike, what: str) -> Array:
    """Return `values` as a finite float64 array. `what` names them in an error."""
    try:
        array = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"The {what} are not an array of numbers: {one_line(error)}.") from error
    if not np.isfinite(array).all():
        raise InputError(f"The {what} hold a NaN or an infinity.")
    return array


def epsilon_greedy(values: Array, epsilon: float, rng: np.random.Generator) -> Array:
    """Pick a random action with probability ε, and otherwise a best one. Ties break at random."""
    allowed = (values == values.max(1, keepdims=True)) | (rng.random((len(values), 1)) < epsilon)
    choices: Array = (rng.random(values.shape) + allowed).argmax(1)
    return choices


def upper_bounds(values: Array, counts: Array, step: int, weight: float) -> Array:
    """Return UCB's Q(a) + c √(ln t / N(a)), or infinity for an action that hasn't been tried."""
    bonus = weight * np.sqrt(math.log(step) / np.maximum(counts, 1))
    return np.where(counts, values + bonus, np.inf)


class Traces(NamedTuple):
    """Eligibility traces, stored as a list of recent visits so that a large table costs no more."""

    entries: Array
    """The indices of the visits in the flattened table, as `[num_envs, steps]`, newest first."""
    weights: Array

    @classmethod
    def empty(cls, num_envs: int, decay: float) -> "Traces":
        """Return zero traces, long enough for any weight that matters. `decay` is γλ."""
        steps = np.count_nonzero(decay ** np.arange(MAX_TRACE_STEPS) >= _MIN_TRACE_WEIGHT)
        return cls(np.zeros((num_envs, steps), np.intp), np.zeros((num_envs, steps)))

    def after_visit(self, entry: Array, decay: float, kind: TraceKind) -> "Traces":
        """Decay by γλ. Then add 1 to `entry` (accumulating), or set it to 1 (replacing)."""
        entry = entry[:, None]
        older = self.entries[:, :-1]
        weights = decay * self.weights[:, :-1]
        if kind == "replacing":
            weights = weights * (older != entry)
        return Traces(np.hstack([entry, older]), np.hstack([np.ones(entry.shape), weights]))

    def cleared(self, ended: Array) -> "Traces":
        """Return the traces with zeros for the environments whose episode has ended."""
        return self._replace(weights=self.weights * (1 - ended[:, None]))


def action_probabilities(policy: ArrayLike, states: int, actions: int) -> Array:
    """Validate a policy, and return its probabilities `[s, a]`. It may be an action per state."""
    given = numbers(policy, "policy's values")
    if given.shape == (states,):
        given = given[:, None] == np.arange(actions)
    if (
        given.shape != (states, actions)
        or given.min() < 0
        or np.abs(given.sum(1) - 1).max() > PROBABILITY_TOLERANCE
    ):
        raise InputError(
            f"A policy must give each of the {states} states an action from 0 to {actions - 1}, or "
            f"{actions} probabilities that sum to 1."
        )
    probabilities: Array = given / given.sum(1, keepdims=True)
    return probabilities
