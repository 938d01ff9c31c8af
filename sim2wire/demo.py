"""The demo: train a pendulum policy, export it, and run it on a simulated device."""

import logging
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

from sim2wire.envs import MockDevice
from sim2wire.export import export
from sim2wire.runtime import RunResult, run
from sim2wire.spec.validation import check_seed
from sim2wire.train import train

_log = logging.getLogger(__name__)
_TASK = "furuta"
_RUN_S = 10
# Some evaluation episodes drop a tenth of their commands, which the demo's link never does.
# Training until all of those succeed too would take up to three times as long.
_STOP_TRAINING_AT = {"until": 380, "until_success": 0.98}


@dataclass(frozen=True)
class DemoResult:
    """The outcome of `demo`."""

    balanced: bool
    """Whether the simulated pendulum's true angle was within 15° of upright for the last 5 s."""
    held_s: float
    """How long the pendulum had been upright when the run ended."""
    policy: Path
    train_seconds: float
    seconds: float
    """The duration of the whole demo, including training."""
    run: RunResult


def demo(*, seed: int = 0, out: str | Path | None = None) -> DemoResult:
    """Train a rotary pendulum to swing up, export the policy, and run it on a simulated device.

    `out` is the folder for the training run, the policy file and the log.
    """
    started_s = perf_counter()
    with MockDevice(_TASK, seed=check_seed(seed)) as device:
        _log.info("1. Training a rotary pendulum to swing up, in simulation.")
        trained = train(_TASK, seed=seed, settings=_STOP_TRAINING_AT, out=out)
        _log.info("2. Exporting the policy, and checking that the file matches the trained one.")
        policy = export(trained.run).policy
        _log.info(
            "3. Running the policy for %d s on the simulated device at %s.", _RUN_S, device.port
        )
        ran = run(
            policy,
            device.port,
            seconds=_RUN_S,
            yes=True,
            preflight=False,
            log=trained.run / "demo.mcap",
        )
        episodes = device.finish().episodes
    return DemoResult(
        balanced=ran.stopped_by == "time" and any(each.success for each in episodes),
        held_s=max((each.held_s or 0.0 for each in episodes), default=0.0),
        policy=policy,
        train_seconds=trained.train_seconds,
        seconds=perf_counter() - started_s,
        run=ran,
    )
