"""Stop the worse half of the trials at each stage, by asynchronous successive halving (ASHA)."""

import math
import statistics
from collections import defaultdict

_FIRST_STAGE_SEEDS = 0.5  # Trials are first compared halfway through their first seed.


def stage_reached(seeds_done: float) -> int:
    """Return a trial's stage after it has trained `seeds_done` seeds, which may be a fraction.

    The stage is 0 at first. It becomes 1 after half a seed, 2 after one seed, 3 after two, and so
    on.
    """
    if seeds_done < _FIRST_STAGE_SEEDS:
        return 0
    return 1 + math.floor(math.log2(seeds_done / _FIRST_STAGE_SEEDS))


class EarlyStopping:
    """Decides which trials to stop, from their scores at each stage. All workers share one."""

    def __init__(self) -> None:
        self._scores_by_stage: dict[int, dict[int, float]] = defaultdict(dict)

    def should_stop(self, trial_number: int, stage: int, score: float) -> bool:
        """Record the score, and say whether it is below the median of the other trials' scores."""
        scores = self._scores_by_stage[stage]
        scores.pop(trial_number, None)  # A trial that is retried doesn't compete with itself.
        is_worse = bool(scores) and score < statistics.median(scores.values())
        scores[trial_number] = score
        return is_worse
