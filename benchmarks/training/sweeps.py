"""Measure a sweep's trials per minute with one worker and with two, including their start-up."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from sim2wire.sweep import sweep
from sim2wire.sweep.journal import Journal

TRIALS = 8

if __name__ == "__main__":
    print("| Workers | Seconds | Trials per minute | Seconds not spent in trials |")
    for workers in (1, 2):
        with TemporaryDirectory() as out:
            began_s = time.perf_counter()
            # Vary only the seed, so that no trial is stopped early and both sweeps do the same
            # work.
            sweep("furuta", seeds=TRIALS, workers=workers, out=out, progress_bar=False)
            seconds = time.perf_counter() - began_s
            in_trials_s = sum(trial.seconds for trial in Journal(Path(out)).trials) / workers
        rate = 60 * TRIALS / seconds
        print(f"| {workers} | {seconds:.1f} | {rate:.1f} | {seconds - in_trials_s:.1f} |")
