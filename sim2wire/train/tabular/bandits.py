"""k-armed bandits (Sutton and Barto, chapter 2), with many independent runs at once."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from sim2wire.spec.errors import InputError
from sim2wire.spec.validation import Fraction, NonNegative, Record, check_seed, validate
from sim2wire.train.core.learner import Count, Rate, Steps
from sim2wire.train.core.maths import linear
from sim2wire.train.tabular.maths import Array, epsilon_greedy, upper_bounds

MAX_ESTIMATES = 20_000_000
MAX_STEPS = 10_000_000


class _Size(Record):
    arms: Count
    runs: Count

    @model_validator(mode="after")
    def _fits_in_memory(self) -> "_Size":
        if self.arms * self.runs > MAX_ESTIMATES:
            raise ValueError(f"arms × runs may be up to {MAX_ESTIMATES:,}.")
        return self


class _Strategy(_Size):
    epsilon: Fraction = 0.0
    final_epsilon: Fraction | None = None
    decay_steps: Steps = 1000
    ucb: NonNegative = 0.0
    step_size: Rate | None = None
    initial_value: float = 0.0


class _Arms(_Size):
    drift: NonNegative


class Bandit:
    """An agent for a k-armed bandit. It is greedy unless its settings say otherwise.

    docs/reference/tabular-methods.md lists the settings.
    """

    def __init__(self, arms: int, *, runs: int = 1, seed: int = 0, **settings: Any) -> None:
        self._strategy = validate(_Strategy, {"arms": arms, "runs": runs, **settings}, "Bandit")
        self._rng = np.random.default_rng([check_seed(seed), 0])
        self.values = np.full((runs, arms), self._strategy.initial_value)
        self.counts = np.zeros((runs, arms), np.int64)
        self.steps = 0

    def choose(self) -> Array:
        """Return the arm that each run pulls next."""
        strategy = self._strategy
        values = self.values
        epsilon = self._strategy.epsilon
        if strategy.ucb:
            values = upper_bounds(values, self.counts, self.steps + 1, strategy.ucb)
        if strategy.final_epsilon is not None:
            epsilon = linear(epsilon, strategy.final_epsilon, self.steps / strategy.decay_steps)
        return epsilon_greedy(values, epsilon, self._rng)

    def learn(self, arm: ArrayLike, reward: ArrayLike) -> None:
        """Update Q ← Q + α (R − Q). α is `step_size`, or 1 / N (a sample average) by default."""
        runs, arms = self.values.shape
        arm = np.ravel(arm)
        reward = np.ravel(reward)
        if len(arm) != runs or arm.dtype.kind not in "iu" or arm.min() < 0 or arm.max() >= arms:
            raise InputError(f"Give one arm for each of the {runs} runs, from 0 to {arms - 1}.")
        if len(reward) != runs or reward.dtype.kind not in "biuf" or not np.isfinite(reward).all():
            raise InputError(f"Give one finite reward for each of the {runs} runs.")
        pulled = np.arange(runs), arm
        self.counts[pulled] += 1
        step_size = self._strategy.step_size or 1 / self.counts[pulled]
        self.values[pulled] += step_size * (reward - self.values[pulled])
        self.steps += 1


@dataclass(frozen=True)
class Outcome:
    """The learning curves of a testbed. Each has one value per step, averaged over the runs."""

    reward: Array
    best_arm_share: Array
    """The fraction of the runs that pulled the best arm."""


class Testbed:
    """Many random bandit problems, on which to compare strategies.

    Each arm's mean reward is drawn from N(0, 1), and changes by N(0, drift²) per step. A reward is
    that mean plus noise from N(0, 1).
    """

    __test__ = False  # Otherwise pytest would collect this class, because of its name.

    def __init__(
        self, arms: int = 10, *, runs: int = 2000, drift: float = 0, seed: int = 0
    ) -> None:
        self._arms = validate(_Arms, {"arms": arms, "runs": runs, "drift": drift}, "Testbed")
        self._seed = check_seed(seed)

    def play(self, steps: int = 1000, **settings: Any) -> Outcome:
        """Run a `Bandit` with these settings. Every call gets the same arms and the same noise."""
        steps = validate(Annotated[int, Field(ge=1, le=MAX_STEPS)], steps, "Testbed: steps")  # type: ignore[arg-type]
        arms = self._arms.arms
        runs = self._arms.runs
        drift = self._arms.drift
        if fixed := settings.keys() & {"arms", "runs", "seed"}:
            raise InputError(f"`{min(fixed)}` is an argument of Testbed(), not of play().")
        bandit = Bandit(arms, runs=runs, seed=self._seed, **settings)
        rng = np.random.default_rng([self._seed, 1])
        rows = np.arange(runs)
        means = rng.standard_normal((runs, arms))
        curves = Outcome(np.empty(steps), np.empty(steps))
        best = means.argmax(1)
        for step in range(steps):
            arm = bandit.choose()
            reward = means[rows, arm] + rng.standard_normal(runs)
            bandit.learn(arm, reward)
            curves.reward[step] = reward.mean()
            curves.best_arm_share[step] = (arm == best).mean()
            if drift:
                means += drift * rng.standard_normal(means.shape)
                best = means.argmax(1)
        return curves
