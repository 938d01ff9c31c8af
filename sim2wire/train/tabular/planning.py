"""Policy evaluation, value iteration and policy iteration (Sutton and Barto, chapter 4)."""

import copy
import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.linalg import bicgstab, spsolve

from sim2wire.spec.errors import InputError
from sim2wire.spec.validation import Fraction, validate
from sim2wire.train.tabular import endings
from sim2wire.train.tabular.maths import Array, action_probabilities
from sim2wire.train.tabular.model import Model

__all__ = ["Model", "Plan", "evaluate_policy", "policy_iteration", "value_iteration"]

MAX_SWEEPS = 200_000
_CONVERGED = 1e-12
"""Sweeps stop when no value changes by more than this fraction of the largest value."""
_TIED = 1e-9
"""Two action values are tied if they differ by at most this fraction of the largest value."""
_MAX_EPISODE_STEPS = 1e6
"""A bound on an episode's length. A longer one would need more than `MAX_SWEEPS` sweeps."""
_MAX_STATES_SOLVED_DIRECTLY = 2000
"""With more states than this, factorising the linear system may run out of memory."""


@dataclass(frozen=True)
class Plan:
    """A planner's solution of a model."""

    values: Array
    action_values: Array
    policy: Array
    """A best action for each state."""
    iterations: int
    """The number of sweeps of value iteration, or of improvements of policy iteration."""


def evaluate_policy(model: Model, policy: ArrayLike, gamma: float) -> Array:
    """Return each state's value. `policy` is an action per state, or probabilities `[s, a]`."""
    probabilities = action_probabilities(policy, model.states, model.actions)
    return _evaluate(model, probabilities, _checked(gamma), np.zeros(model.states))


def value_iteration(model: Model, gamma: float) -> Plan:
    """Solve the model by repeating V(s) ← max Q(s, a) until V converges."""
    gamma = check_solvable(model, gamma)

    def sweep(values: Array, number: int) -> Array:
        action_values = model.action_values(values, gamma)
        best = _best(action_values)
        if gamma == 1 and number >= 64 and number.bit_count() == 1:
            _check_gain(model, action_values.argmax(1), best - values, values)
        return best

    # Without a discount, the values must start too low. If they started too high, a loop with no
    # reward would keep values that no policy can achieve.
    start = -_MAX_EPISODE_STEPS * np.abs(model.rewards).max() if gamma == 1 else 0.0
    values, sweeps = _sweep_until_converged(sweep, np.full(model.states, start))
    return _plan(model, values, gamma, sweeps)


def policy_iteration(model: Model, gamma: float) -> Plan:
    """Solve the model by evaluating a policy and making it greedy, until it stops changing."""
    gamma = check_solvable(model, gamma)
    policy = endings.actions_towards_an_end(model, np.ones(model.rewards.shape, bool))
    # That policy ends every episode, but may take so long that its values can't be computed. So
    # first find the policy that ends episodes soonest.
    if gamma == 1:
        hurried = copy.copy(model)
        hurried.rewards = np.full_like(model.rewards, -1)
        policy = _improve(hurried, policy, 1 - 1 / _MAX_EPISODE_STEPS).policy
    return _improve(model, policy, gamma)


def _improve(model: Model, policy: Array, gamma: float) -> Plan:
    values = np.zeros(model.states)
    states = np.arange(model.states)
    for improvements in range(1, MAX_SWEEPS):
        values = _evaluate(model, action_probabilities(policy, *model.rewards.shape), gamma, values)
        action_values = model.action_values(values, gamma)
        # Replace an action only with a clearly better one. Otherwise, ties could alternate forever.
        keeps = _nearly_best(action_values)[states, policy]
        if keeps.all():
            return _plan(model, values, gamma, improvements)
        policy = np.where(keeps, policy, action_values.argmax(1))
        if gamma == 1:
            _check_gain(model, policy, ~keeps * (_best(action_values) - values), 0 * values)
    raise _not_converged_error()


def check_solvable(model: Model, gamma: float) -> float:
    """Validate `gamma` and return it. If it is 1, check that every state can reach an end."""
    if (gamma := _checked(gamma)) == 1:
        transitions, _, ends = model.following(np.ones(model.rewards.shape))
        endings.check_episodes_can_end(transitions, ends, "whichever actions are chosen")
    return gamma


def _evaluate(model: Model, policy: Array, gamma: float, start: Array) -> Array:
    transitions, rewards, ends = model.following(policy)
    if gamma == 1:
        endings.check_episodes_can_end(transitions, ends, "under this policy")
    system = sparse.eye_array(model.states) - gamma * transitions
    if model.states <= _MAX_STATES_SOLVED_DIRECTLY:
        return np.atleast_1d(spsolve(system, rewards))

    def sweep(values: Array, number: int) -> Array:
        swept: Array = rewards + transitions @ (gamma * values)
        # Sweeps are converging slowly, so try an iterative linear solver.
        if number >= 256 and number.bit_count() == 1:
            with np.errstate(all="ignore"):
                guess, _ = bicgstab(system, rewards, swept, rtol=_CONVERGED / 100, maxiter=number)
                if np.abs(rewards - system @ guess).max() < np.abs(swept - values).max():
                    return np.asarray(guess)
        return swept

    return _sweep_until_converged(sweep, start)[0]


def _sweep_until_converged(
    sweep: Callable[[Array, int], Array], values: Array
) -> tuple[Array, int]:
    for number in range(1, MAX_SWEEPS + 1):
        before = values
        values = sweep(values, number)
        settled = np.abs(values - before).max() <= _CONVERGED * np.abs(values).max()
        # Also wait until no more states gain a value. A distant reward gives a tiny value, but that
        # value is what decides the state's action.
        if settled and np.count_nonzero(values) <= np.count_nonzero(before):
            return values, number
    raise _not_converged_error()


def _plan(model: Model, values: Array, gamma: float, iterations: int) -> Plan:
    action_values = model.action_values(values, gamma)
    policy = action_values.argmax(1)
    if gamma == 1:
        policy = endings.actions_towards_an_end(model, _nearly_best(action_values))
    return Plan(values, action_values, policy, iterations)


def _best(action_values: Array) -> Array:
    best: Array = functools.reduce(np.maximum, action_values.T)  # max(1) is slow on short rows.
    return best


def _nearly_best(action_values: Array) -> Array:
    best = _best(action_values)
    nearly: Array = action_values >= best[:, None] - _TIED * np.abs(best).max()
    return nearly


def _check_gain(model: Model, policy: Array, rises: Array, values: Array) -> None:
    transitions, _, ends = model.following(action_probabilities(policy, *model.rewards.shape))
    endings.check_no_endless_gain(transitions, ends, rises, _TIED * np.abs(values).max())


def _checked(gamma: float) -> float:
    return validate(Fraction, gamma, "gamma")


def _not_converged_error() -> InputError:
    return InputError(f"The values haven't converged in {MAX_SWEEPS:,} iterations. Lower gamma.")
