"""The maths that tabular methods share, as pure functions. Each row is one copy or run."""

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
    try:
        array = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"The {what} are not an array of numbers: {one_line(error)}.") from error
    if not np.isfinite(array).all():
        raise InputError(f"The {what} hold a NaN or an infinity.")
    return array


def epsilon_greedy(values: Array, epsilon: float, rng: np.random.Generator) -> Array:
    """Any action with probability ε, and otherwise a best one. Ties are broken at random."""
    allowed = (values == values.max(1, keepdims=True)) | (rng.random((len(values), 1)) < epsilon)
    choices: Array = (rng.random(values.shape) + allowed).argmax(1)
    return choices


def upper_bounds(values: Array, counts: Array, step: int, weight: float) -> Array:
    """UCB: Q(a) + c √(ln t / N(a)), which is infinite for an action that is yet to be tried."""
    bonus = weight * np.sqrt(math.log(step) / np.maximum(counts, 1))
    return np.where(counts, values + bonus, np.inf)


class Traces(NamedTuple):
    """Eligibility, kept as the latest visits, so that its cost doesn't grow with the table."""

    entries: Array
    """`[num_envs, steps]`: places in the flattened table, the newest first."""
    weights: Array

    @classmethod
    def empty(cls, num_envs: int, decay: float) -> "Traces":
        """With room for every visit that `decay`, which is γλ, leaves a weight worth keeping."""
        steps = np.count_nonzero(decay ** np.arange(MAX_TRACE_STEPS) >= _MIN_TRACE_WEIGHT)
        return cls(np.zeros((num_envs, steps), np.intp), np.zeros((num_envs, steps)))

    def after_visit(self, entry: Array, decay: float, kind: TraceKind) -> "Traces":
        """e ← γλ e, and then e(entry) + 1 if accumulating, or 1 if replacing."""
        entry, older, weights = entry[:, None], self.entries[:, :-1], decay * self.weights[:, :-1]
        if kind == "replacing":
            weights = weights * (older != entry)
        return Traces(np.hstack([entry, older]), np.hstack([np.ones(entry.shape), weights]))

    def cleared(self, ended: Array) -> "Traces":
        return self._replace(weights=self.weights * (1 - ended[:, None]))


def action_probabilities(policy: ArrayLike, states: int, actions: int) -> Array:
    """`[s, a]`, from those probabilities or from an action for each state."""
    given = numbers(policy, "policy's values")
    if given.shape == (states,):
        given = given[:, None] == np.arange(actions)
    if (
        given.shape != (states, actions)
        or given.min() < 0
        or np.abs(given.sum(1) - 1).max() > PROBABILITY_TOLERANCE
    ):
        raise InputError(
            f"A policy gives each of the {states} states an action from 0 to {actions - 1}, or "
            f"{actions} probabilities that sum to 1."
        )
    probabilities: Array = given / given.sum(1, keepdims=True)
    return probabilities
