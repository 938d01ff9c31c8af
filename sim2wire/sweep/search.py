"""The search loop: choose each trial's point, run it in a pool, and record its result."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any

import optuna

from sim2wire.spec.errors import Sim2WireError
from sim2wire.spec.interrupts import StopRequest
from sim2wire.sweep.journal import Journal, Trial
from sim2wire.sweep.pool import LostTrial, TrialPool
from sim2wire.sweep.space import Dimension, Span, every_point

_RETRIES = 3
_RANDOM_TRIALS_FIRST = 8  # Optuna needs some scores before it can guide the search.
_STOP_CHECK_S = 0.2

Point = dict[str, Any]


def remaining(journal: Journal) -> int:
    """Return how many trials the sweep still has to run."""
    untried = _untried_points(journal)
    if untried is not None:
        return len(untried)
    return max(journal.plan.trials - len(journal.trials), 0)


def search(
    journal: Journal, pool: TrialPool, stop: StopRequest, on_trial: Callable[[], object]
) -> None:
    """Run the remaining trials, until all are done or `stop` is requested.

    Each trial is added to the journal as soon as it ends. A lost trial is retried a few times.
    """
    untried = _untried_points(journal)
    chooser = _OptunaSearch(journal) if untried is None else _GridSearch(untried)
    to_start = list(reversed(range(remaining(journal))))
    running: dict[int, Point] = {}
    losses: Counter[int] = Counter()
    given_up: list[LostTrial] = []
    while (to_start or running) and not stop.requested:
        while to_start and len(running) < pool.workers:
            number = to_start.pop()
            running[number] = chooser.ask(number)
            pool.submit(number, running[number])
        for number, result in pool.collect(_STOP_CHECK_S).items():
            if isinstance(result, Trial):
                del running[number]
                journal.add(result)
                chooser.tell(number, result)
                on_trial()
            elif losses[number] < _RETRIES:
                losses[number] += 1
                pool.submit(number, running[number])
            else:
                del running[number]
                given_up.append(result)
    if given_up:
        raise Sim2WireError(
            f"{len(given_up)} of the trials could not finish in {1 + _RETRIES} attempts. "
            f"{given_up[0].reason:.300}. The other trials are saved. Continue with --resume."
        )


def _untried_points(journal: Journal) -> list[Point] | None:
    """Return the grid points not yet tried, or None if the sweep has too few trials for a grid."""
    plan = journal.plan
    points: list[Point] | None
    if plan.space:
        points = every_point(plan.space, plan.trials)
    else:
        points = [{"seed": plan.seed + offset} for offset in range(plan.seeds)]
    if points is None:
        return None
    tried = {frozenset(trial.point.items()) for trial in journal.trials}
    return [point for point in points if frozenset(point.items()) not in tried]


class _GridSearch:
    """Tries each of the given points once."""

    def __init__(self, points: list[Point]) -> None:
        self._points = points

    def ask(self, number: int) -> Point:
        return self._points[number]

    def tell(self, number: int, trial: Trial) -> None:
        pass


class _OptunaSearch:
    """Chooses each point from the scores so far, with Optuna's TPE sampler."""

    def __init__(self, journal: Journal) -> None:
        plan = journal.plan
        # With the same seed, a resumed sweep would try the same random points again.
        seed = (plan.seed + len(journal.trials)) % 2**32
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS_FIRST)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._study = optuna.create_study(direction="maximize", sampler=sampler)
        self._distributions = {key: _distribution(each) for key, each in plan.space.items()}
        self._asked: dict[int, Any] = {}
        for trial in journal.trials:
            earlier = optuna.trial.create_trial(
                params=trial.point, distributions=self._distributions, value=_objective(trial)
            )
            self._study.add_trial(earlier)

    def ask(self, number: int) -> Point:
        self._asked[number] = self._study.ask(self._distributions)
        return dict(self._asked[number].params)

    def tell(self, number: int, trial: Trial) -> None:
        self._study.tell(self._asked.pop(number), _objective(trial))


def _objective(trial: Trial) -> float:
    """Return the score for Optuna. A failure counts as the worst, to steer the search away."""
    return -math.inf if trial.score is None else trial.score


def _distribution(dimension: Dimension) -> Any:
    if not isinstance(dimension, Span):
        return optuna.distributions.CategoricalDistribution(range(len(dimension)))
    low, high, log = dimension.low, dimension.high, dimension.is_logarithmic
    if dimension.is_whole:
        return optuna.distributions.IntDistribution(low, high, log=log)
    return optuna.distributions.FloatDistribution(low, high, log=log)
