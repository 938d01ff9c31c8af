"""Making and stepping a `mujoco.batch.Batch`."""

import os

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError
from numpy.typing import NDArray

from sim2wire.spec.errors import TrainingError, one_line

_WORK_A_THREAD = 150  # In steps of one joint. With less, waking a thread costs more than it saves.
_DIVERGED = [
    int(mujoco.mjtWarning.mjWARN_BADQPOS),
    int(mujoco.mjtWarning.mjWARN_BADQVEL),
    int(mujoco.mjtWarning.mjWARN_BADQACC),
]

Ids = NDArray[np.intp]


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def new_batch(model: mujoco.MjModel, copies: int, steps: int, *, persistent: bool = False) -> Batch:
    """`steps` is how many a call will take."""
    stages = 4 if model.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4 else 1
    threads = min(copies * steps * stages * model.nv // _WORK_A_THREAD, copies, usable_cores())
    return Batch(model, copies, max(threads, 1), persistent)


def advance(batch: Batch, steps: int, model_name: str) -> None:
    try:
        batch.step(nstep=steps)
    except SimulationError as error:
        raise TrainingError(f"The simulation failed: {one_line(error)}.") from error
    # MuJoCo answers a divergence by quietly starting again, which would pass for physics.
    if batch.warning[:, _DIVERGED, 1].any():
        raise TrainingError(
            f"The simulation diverged; shorten the timestep in {model_name}, "
            "or check its masses and gains."
        )
