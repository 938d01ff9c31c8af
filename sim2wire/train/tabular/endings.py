"""Helpers for planning with γ = 1, where values are finite only if episodes end."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from sim2wire.spec.errors import InputError
from sim2wire.train.tabular.maths import Array
from sim2wire.train.tabular.model import Model

_SMOOTHING_STEPS = 100


def steps_to_an_end(transitions: Any, endings: Array) -> Array:
    """Return the fewest transitions from each state to one where the episode can end.

    The result is infinity for a state that can't reach one.
    """
    backwards = sparse.csr_array(transitions.T)
    exits = np.flatnonzero(endings)
    if not len(exits):
        return np.full(len(endings), np.inf)
    steps: Array = csgraph.dijkstra(backwards, indices=exits, unweighted=True, min_only=True)
    return steps


def check_episodes_can_end(transitions: Any, endings: Array, how: str) -> None:
    """Raise InputError if some state can't reach an end. `how` says with which actions."""
    if len(trapped := np.flatnonzero(np.isinf(steps_to_an_end(transitions, endings)))):
        raise InputError(
            "With gamma 1, values converge only if episodes end. But an episode that starts in "
            f"state {trapped[0]} never ends, {how}. Lower gamma, or give that state a path to an "
            "end."
        )


def actions_towards_an_end(model: Model, allowed: Array) -> Array:
    """Return, for each state, the allowed action that is most likely to move closer to an end.

    This breaks ties. Without a discount, walking into a wall forever can have the same value as
    walking to the goal.
    """
    transitions, _, endings = model.following(allowed)
    steps = steps_to_an_end(transitions, endings)
    moves = model.transitions
    rows = np.repeat(np.arange(model.rewards.size), np.diff(moves.indptr))
    nearer = moves.data * (steps[moves.indices] < steps[rows // model.actions])
    progress = np.bincount(rows, nearer, model.rewards.size).reshape(allowed.shape) + model.endings
    choices: Array = np.where(allowed, progress, -1).argmax(1)
    return choices


def check_no_endless_gain(transitions: Any, endings: Array, rises: Array, noise: float) -> None:
    """Raise InputError if a policy has a loop that it never leaves and whose values keep rising.

    `rises` is the latest change in each state's value. Changes up to `noise` are ignored.
    """
    _, loop = csgraph.connected_components(transitions, connection="strong")
    sources, targets = transitions.nonzero()
    for _ in range(_SMOOTHING_STEPS):  # This evens out a loop's rises, and keeps their mean.
        rises = (rises + transitions @ rises) / 2
    harmless = np.r_[
        loop[sources[loop[sources] != loop[targets]]], loop[(endings > 0) | (rises < 0)]
    ]
    if len(gaining := np.flatnonzero((rises > noise) & ~np.isin(loop, harmless))):
        raise InputError(
            f"With gamma 1, a loop through state {gaining[0]} earns reward forever, so the values "
            "can't converge. Lower gamma."
        )
