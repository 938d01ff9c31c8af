"""What planning needs when γ is 1, and values are finite only if episodes end."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from sim2wire.spec.errors import InputError
from sim2wire.train.tabular.maths import Array
from sim2wire.train.tabular.model import Model

_SMOOTHING_STEPS = 100


def steps_to_an_end(transitions: Any, endings: Array) -> Array:
    """The fewest transitions from each state to one where the episode can end, or infinity."""
    backwards, exits = sparse.csr_array(transitions.T), np.flatnonzero(endings)
    if not len(exits):
        return np.full(len(endings), np.inf)
    steps: Array = csgraph.dijkstra(backwards, indices=exits, unweighted=True, min_only=True)
    return steps


def check_episodes_can_end(transitions: Any, endings: Array, how: str) -> None:
    if len(trapped := np.flatnonzero(np.isinf(steps_to_an_end(transitions, endings)))):
        raise InputError(
            f"With gamma 1, values settle only if episodes end, and from state {trapped[0]} "
            f"{how} ends one; lower gamma, or give that state a way out."
        )


def actions_towards_an_end(model: Model, allowed: Array) -> Array:
    """For each state, an allowed action that can bring an end nearer, if there is one.

    Without a discount, to walk into a wall for ever looks as good as to walk to the goal.
    """
    transitions, _, endings = model.following(allowed)
    steps, moves = steps_to_an_end(transitions, endings), model.transitions
    rows = np.repeat(np.arange(model.rewards.size), np.diff(moves.indptr))
    nearer = moves.data * (steps[moves.indices] < steps[rows // model.actions])
    progress = np.bincount(rows, nearer, model.rewards.size).reshape(allowed.shape) + model.endings
    choices: Array = np.where(allowed, progress, -1).argmax(1)
    return choices


def check_no_endless_gain(transitions: Any, endings: Array, rises: Array, noise: float) -> None:
    """Refuse a policy's loop that no episode leaves, and around which values only rise."""
    _, loop = csgraph.connected_components(transitions, connection="strong")
    sources, targets = transitions.nonzero()
    for _ in range(_SMOOTHING_STEPS):  # This keeps each loop's mean, and evens out its steps.
        rises = (rises + transitions @ rises) / 2
    harmless = np.r_[
        loop[sources[loop[sources] != loop[targets]]], loop[(endings > 0) | (rises < 0)]
    ]
    if len(gaining := np.flatnonzero((rises > noise) & ~np.isin(loop, harmless))):
        raise InputError(
            f"With gamma 1, a loop through state {gaining[0]} earns reward for ever, so values "
            "can't settle; lower gamma."
        )
