"""Find an arm's tip, and a box in which it can reach every point."""

import mujoco
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from sim2wire.scaffold.motors import Motor
from sim2wire.scaffold.names import unique_name
from sim2wire.scaffold.rest_pose import data_at, root_of
from sim2wire.spec.errors import InputError, suggest

_SAMPLES = 40_000
_CELLS_PER_REACH = 10
_MAX_SIDE_CELLS, _MIN_SIDE_CELLS = 7, 4


def _joints_above(model: mujoco.MjModel, body: int) -> list[int]:
    joints: list[int] = []
    while body:
        joints += np.flatnonzero(model.jnt_bodyid == body).tolist()
        body = model.body_parentid[body]
    return joints


def choose_tip(spec: mujoco.MjSpec, asked: str | None) -> str:
    """A site or a body: the farthest frame near the end of the longest chain, or a new site."""
    model = spec.compile()
    data, root = data_at(model), root_of(model)
    own = [x for x in range(model.nbody) if model.body_rootid[x] == root and model.body_weldid[x]]
    frames = {model.body(x).name: (x, data.xpos[x]) for x in own}
    sites = {
        model.site(x).name: (body, data.site_xpos[x])
        for x, body in enumerate(model.site_bodyid)
        if body in own
    }
    if asked:
        if asked not in (choices := frames | sites):
            raise InputError(
                f"--tip: no site or body that moves is '{asked}'; {suggest(asked, choices)}"
            )
        return asked
    depths = {body: len(_joints_above(model, body)) for body in own}
    ends = {
        name: frame
        for name, frame in frames.items()
        if not model.body_jntnum[frame[0]] and frame[0] not in model.body_parentid
    }
    # The last joint may be a gripper's.
    marked = {
        x: at
        for x, (body, at) in (ends | sites).items()
        if depths[body] >= max(depths.values()) - 1
    }
    if marked:
        return str(max(marked, key=lambda x: np.linalg.norm(marked[x] - data.xpos[root])))
    last = max(own, key=depths.__getitem__)
    name = unique_name("tip", [*frames, *(site.name for site in spec.sites)])
    spec.bodies[last].add_site(name=name, pos=2 * model.body_ipos[last], size=[0.005] * 3)
    return name


def reachable_box(
    model: mujoco.MjModel, tip: str, motors: list[Motor]
) -> NDArray[np.float64] | None:
    """Its two corners. None if the tip has no volume to move in, or hangs on a passive joint."""
    is_site = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_SITE, tip) >= 0
    chain = _joints_above(model, model.site(tip).bodyid[0] if is_site else model.body(tip).id)
    spans = {model.joint(x.joint).id: x.range if x.kind == "position" else x.travel for x in motors}
    if len(chain) < 3 or set(chain) - spans.keys():
        return None
    data = data_at(model)
    place = (data.site(tip) if is_site else data.body(tip)).xpos
    at_rest, touching_at_rest = place.copy(), data.ncon
    low, high = np.array([spans[joint] or (-np.pi, np.pi) for joint in chain]).T
    addresses, points = model.jnt_qposadr[chain], []
    for data.qpos[addresses] in np.random.default_rng(0).uniform(low, high, (_SAMPLES, len(chain))):
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        if data.ncon <= touching_at_rest:
            points.append(place.copy())
    return _largest_box(np.array(points), at_rest) if points else None


def _largest_box(
    points: NDArray[np.float64], near: NDArray[np.float64]
) -> NDArray[np.float64] | None:
    """A cube of cells that all hold points, as close to `near` as one of its size can be."""
    origin, cell_m = points.min(0), np.ptp(points, axis=0).max() / 2 / _CELLS_PER_REACH
    if not cell_m:
        return None
    cells = ((points - origin) / cell_m).astype(int)
    filled = np.zeros(cells.max(0) + 1, bool)
    filled[tuple(cells.T)] = True
    for side in range(_MAX_SIDE_CELLS, _MIN_SIDE_CELLS - 1, -1):
        fits = ndimage.minimum_filter(filled, side, mode="constant", origin=-(side // 2))
        if len(corners := origin + cell_m * np.argwhere(fits)):
            corner = min(corners, key=lambda x: np.linalg.norm(x + side * cell_m / 2 - near))
            # Most of an outer cell may be out of reach.
            return np.array([corner + cell_m, corner + (side - 1) * cell_m])
    return None
