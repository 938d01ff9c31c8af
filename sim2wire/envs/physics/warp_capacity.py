"""Estimate how many contacts and constraints to allocate in Warp, which can't grow its arrays."""

import math
from typing import NamedTuple

import mujoco
import numpy as np

from sim2wire.envs.physics.mujoco_batch import warning_once

_TRIALS = 6
_TRIAL_S = 1.5
_MAX_STEPS = 1500
_COMMANDS_PER_TRIAL = 8
_MARGIN = 2
# Warp's own defaults, for any model.
_MIN_CONTACTS = 48
_MIN_CONSTRAINTS = 64
_ROUNDED_TO = 16


class Capacity(NamedTuple):
    """The number of contacts and constraints to allocate for each environment."""

    contacts: int
    constraints: int
    """The number of rows: several per contact, and one per joint with friction or at a limit."""


def capacity_for(model: mujoco.MjModel) -> Capacity:
    """Return at least twice the peak usage in CPU trials in which the robot moves at random.

    A model can ask for more with `<size nconmax="..." njmax="..."/>`.
    """
    contacts, constraints = _peak_usage(model)
    # Warp keeps the pairs that may be touching in the same array as the contacts.
    colliding_geoms = int(np.count_nonzero(model.geom_contype | model.geom_conaffinity))
    limits = int(model.jnt_limited.sum() + model.tendon_limited.sum())
    contacts = max(_MARGIN * contacts, colliding_geoms, _MIN_CONTACTS, model.nconmax)
    constraints = max(_MARGIN * constraints + limits, _MIN_CONSTRAINTS, model.njmax)
    return Capacity(*(_ROUNDED_TO * math.ceil(x / _ROUNDED_TO) for x in (contacts, constraints)))


def _peak_usage(model: mujoco.MjModel) -> Capacity:
    rng, data = np.random.default_rng(0), mujoco.MjData(model)
    steps = min(math.ceil(_TRIAL_S / model.opt.timestep), _MAX_STEPS)
    low, high = np.where(model.actuator_ctrllimited[:, None], model.actuator_ctrlrange, [-1, 1]).T
    contacts = constraints = 0
    with warning_once(lambda message: None):  # If it diverges, training will say so.
        # The commands grow from 0 in the first trial to their full range in the last.
        for strength in np.linspace(0, 1, _TRIALS):
            mujoco.mj_resetData(model, data)
            for step in range(steps):
                if step % math.ceil(steps / _COMMANDS_PER_TRIAL) == 0:
                    data.ctrl[:] = strength * rng.uniform(low, high)
                mujoco.mj_step(model, data)
                contacts = max(contacts, data.ncon)
                constraints = max(constraints, data.nefc)
    return Capacity(contacts, constraints)
