"""A fully known Markov decision process, stored as a sparse matrix."""

from contextlib import closing
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from sim2wire.envs.gym.task import make_gym_env
from sim2wire.spec.errors import InputError, one_line
from sim2wire.train.tabular.maths import PROBABILITY_TOLERANCE, Array, numbers

_HARMLESS_WRAPPERS = {
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "TimeLimit",
}


class Model:
    """The transitions and rewards of a Markov decision process.

    `transitions` is a dense array `[s, a, s']`, or a scipy sparse matrix with one row for each `s *
    actions + a`. `rewards` is `[s, a]`. With dense transitions, it may also be `[s, a, s']`.

    `endings[s, a]` is the probability that the episode ends instead of making a transition. A state
    also ends the episode if every action leads back to it with no reward.
    """

    def __init__(self, transitions: Any, rewards: ArrayLike, endings: ArrayLike = 0) -> None:
        rewards = numbers(rewards, "rewards")
        if not sparse.issparse(transitions):
            transitions, rewards = _from_dense(numbers(transitions, "transitions"), rewards)
        if (
            rewards.ndim != 2
            or transitions.shape != (rewards.size, len(rewards))
            or not rewards.size
        ):
            raise InputError(
                f"Rewards of shape {rewards.shape} don't fit these transitions. For S states and A "
                "actions, give rewards as [S, A], and transitions as [S, A, S] or a sparse [S × "
                "A, S]."
            )
        self.states, self.actions = rewards.shape
        self.rewards = rewards
        self.transitions = sparse.csr_array(transitions, dtype=np.float64, copy=True)
        self.transitions.eliminate_zeros()
        self.endings = numbers(endings, "endings")
        if self.endings.shape not in ((), rewards.shape):
            raise InputError(f"The endings must have the rewards' shape, {rewards.shape}.")
        self.endings = np.broadcast_to(self.endings, rewards.shape).copy()
        self._normalise_probabilities()
        self._end_at_absorbing_states()

    @classmethod
    def from_gymnasium(cls, env: str | gymnasium.Env[Any, Any]) -> "Model":
        """Build a model from an environment's transition table `P`.

        `P[s][a]` is a list of (probability, next state, reward, terminated).
        """
        if isinstance(env, str):
            with closing(make_gym_env(env)) as made:
                return cls.from_gymnasium(made)
        name = env.spec.id if env.spec else "This environment"
        spaces: Any = env.observation_space, env.action_space
        numbered = all(isinstance(x, gymnasium.spaces.Discrete) and not x.start for x in spaces)
        if not (numbered and hasattr(env.unwrapped, "P")):
            raise InputError(
                f"{name} has no table P of transitions between numbered states, which planning "
                "needs. Use q-learning instead."
            )
        layer: Any = env
        while layer is not env.unwrapped:
            if type(layer).__name__ not in _HARMLESS_WRAPPERS:
                raise InputError(
                    f"{name} is wrapped in {type(layer).__name__}, so its table P may not describe "
                    "its behaviour. Use q-learning instead."
                )
            layer = layer.env
        states, actions = (int(each.n) for each in spaces)
        try:
            listed = [
                (state * actions + action, *outcome)
                for state in range(states)
                for action in range(actions)
                for outcome in env.unwrapped.P[state][action]
            ]
            row, probability, reached, reward, ends = np.array(listed, np.float64).T
            row = row.astype(int)
            reached = reached.astype(int)
            size = states * actions
            moves = sparse.coo_array((probability * (1 - ends), (row, reached)), (size, states))
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"The table P of {name} must list (probability, next state, reward, terminated) "
                f"for each state and action ({type(error).__name__}: {one_line(error)})."
            ) from error
        sums = (
            np.bincount(row, probability * x, size).reshape(-1, actions) for x in (reward, ends)
        )
        return cls(moves, *sums)

    def action_values(self, values: Array, gamma: float) -> Array:
        """Return Q(s, a) = r(s, a) + γ Σ p(s' | s, a) V(s')."""
        expected: Array = (self.transitions @ (gamma * values)).reshape(self.rewards.shape)
        expected += self.rewards
        return expected

    def following(self, policy: Array) -> tuple[Any, Array, Array]:
        """Return each state's transitions, reward and ending, weighted by `policy[s, a]`."""
        rows = np.flatnonzero(policy)
        shape = self.states, policy.size
        mix = sparse.csr_array((policy.flat[rows], (rows // self.actions, rows)), shape, np.float64)
        return mix @ self.transitions, mix @ self.rewards.ravel(), mix @ self.endings.ravel()

    def _normalise_probabilities(self) -> None:
        if not (self.transitions.data >= 0).all() or (self.endings < 0).any():
            raise InputError("A probability of this model is negative or NaN.")
        totals = self.transitions.sum(1) + self.endings.ravel()
        if len(wrong := np.flatnonzero(np.abs(totals - 1) > PROBABILITY_TOLERANCE)):
            state, action = divmod(wrong[0], self.actions)
            raise InputError(
                f"The probabilities of action {action} in state {state} sum to "
                f"{totals[wrong[0]]:.7g}, not 1."
            )
        # Remove rounding errors, which would compound over the many steps of a γ near 1.
        self.transitions.data /= np.repeat(totals, np.diff(self.transitions.indptr))

    def _end_at_absorbing_states(self) -> None:
        rows = np.arange(self.rewards.size)
        stays = self.transitions[rows, rows // self.actions].reshape(self.rewards.shape)
        absorbing = ((stays > 1 - 1e-12) & (self.rewards == 0)).all(1)
        self.endings[absorbing] = 1
        counts = np.diff(self.transitions.indptr)
        self.transitions.data[np.repeat(np.repeat(absorbing, self.actions), counts)] = 0
        self.transitions.eliminate_zeros()


def _from_dense(transitions: Array, rewards: Array) -> tuple[Array, Array]:
    if (
        transitions.ndim != 3
        or transitions.shape[0] != transitions.shape[2]
        or not transitions.size
    ):
        raise InputError(
            f"Dense transitions must have the shape [S, A, S], not {transitions.shape}."
        )
    if rewards.shape == transitions.shape:
        rewards = (transitions * rewards).sum(2)
    return transitions.reshape(-1, len(transitions)), rewards
