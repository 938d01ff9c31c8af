"""Create and step a `mujoco.batch.Batch`, which runs many simulations on the CPU."""

import functools
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError
from numpy.typing import NDArray

from sim2wire._util.cores import usable_cores
from sim2wire.spec.errors import TrainingError, one_line

# In physics steps × degrees of freedom. With less, waking a thread costs more than it saves.
_MIN_WORK_PER_THREAD = 150
_DIVERGED = [
    int(mujoco.mjtWarning.mjWARN_BADQPOS),
    int(mujoco.mjtWarning.mjWARN_BADQVEL),
    int(mujoco.mjtWarning.mjWARN_BADQACC),
]

Ids = NDArray[np.intp]


@functools.cache
def _log_once(message: str) -> None:
    logging.getLogger(__name__).warning("MuJoCo: %s", message)


@contextmanager
def warning_once(report: Callable[[str], None] = _log_once) -> Iterator[None]:
    """Within this block, send MuJoCo's warnings to `report`, which by default logs each once.

    Otherwise MuJoCo repeats a warning each time it loads the model, and also writes it to a file.
    """
    before = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(report)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(before)


class CpuBatch(Batch):  # type: ignore[misc]
    """MuJoCo's batch, with the extra methods that `WarpBatch` also has."""

    def advance(self, steps: int, model_name: str) -> Any:
        """Take `steps` physics steps, and raise TrainingError if any simulation diverges.

        It returns None. `WarpBatch.advance` returns a mask of the diverged simulations instead.
        """
        try:
            self.step(nstep=steps)
        except SimulationError as error:
            raise TrainingError(f"The simulation failed: {one_line(error)}.") from error
        # MuJoCo silently resets a simulation that diverges, which would look like real motion.
        if self.warning[:, _DIVERGED, 1].any():
            raise TrainingError(
                f"The simulation diverged. Shorten the timestep in {model_name}, or check its "
                "masses and gains."
            )

    def contact_forces(self) -> NDArray[np.float64]:
        """Return the contact force on each body, from the integrator's last stage.

        The batch must have been created with `persistent`.
        """
        forces = np.empty((self.nsim, self.model.nbody, 6))
        for index in range(self.nsim):
            mujoco.mj_rnePostConstraint(self.model, self.get_data(index, self._scratch))
            forces[index] = self._scratch.cfrc_ext
        return forces

    @functools.cached_property
    def _scratch(self) -> mujoco.MjData:
        return mujoco.MjData(self.model)


def new_batch(
    model: mujoco.MjModel, num_envs: int, steps: int, *, persistent: bool = False
) -> CpuBatch:
    """Create a batch with as many threads as are useful for `steps` physics steps per call."""
    stages = 4 if model.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4 else 1
    threads = min(
        num_envs * steps * stages * model.nv // _MIN_WORK_PER_THREAD, num_envs, usable_cores()
    )
    return CpuBatch(model, num_envs, max(threads, 1), persistent)
