"""The whole job in one call: train, export, and balance a simulated pendulum over a serial port."""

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
# Some evaluation episodes lose a tenth of their commands, which the demo's link never does. To wait
# for every one of those to succeed would take up to three times as long.
_GOOD_ENOUGH = {"until": 380, "until_success": 0.98}


@dataclass(frozen=True)
class DemoResult:
    balanced: bool
    """By the device's own state, the pendulum was within 15° of upright for the last 5 seconds."""
    held_s: float
    policy: Path
    train_seconds: float
    seconds: float
    run: RunResult


def demo(*, seed: int = 0, out: str | Path | None = None) -> DemoResult:
    started_s = perf_counter()
    with MockDevice(_TASK, seed=check_seed(seed)) as device:
        _log.info("1. Training a rotary pendulum to swing up, in simulation.")
        trained = train(_TASK, seed=seed, settings=_GOOD_ENOUGH, out=out)
        _log.info("2. Exporting the controller, and checking the file against it.")
        policy = export(trained.run).policy
        _log.info("3. Running it for %d s on the simulated device at %s.", _RUN_S, device.port)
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
