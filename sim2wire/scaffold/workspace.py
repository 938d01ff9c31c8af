"""Find an arm's tip, and a box in which it can reach every point."""

import mujoco
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from sim2wire.scaffold.motors import Motor
from sim2wire.scaffold.names import unique_name
from sim2wire.scaffold.rest_pose import data_at, root_of
from sim2wire.spec.errors import InputError, suggest

_SAMPLES = 40_000  # How many random poses are tried.
_CELLS_PER_REACH = 10  # The workspace is divided into cubic cells, this many along its radius.
_MAX_SIDE_CELLS = 7
_MIN_SIDE_CELLS = 4


def _joints_above(model: mujoco.MjModel, body: int) -> list[int]:
    """Return the ids of the joints between `body` and the world."""
    joints: list[int] = []
    while body:
        joints += np.flatnonzero(model.jnt_bodyid == body).tolist()
        body = model.body_parentid[body]
    return joints


def choose_tip(spec: mujoco.MjSpec, asked: str | None) -> str:
    """Return the name of the site or body that is the arm's tip.

    This is `asked`, if the user named one. Otherwise it is the site or fixed end link that is
    farthest from the base, among those near the end of the longest chain. If there is none, a new
    site is added to the last link.
    """
    model = spec.compile()
    data = data_at(model)
    root = root_of(model)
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
                f"--tip: the model has no moving site or body called '{asked}'; "
                f"{suggest(asked, choices)}"
            )
        return asked
    depths = {body: len(_joints_above(model, body)) for body in own}
    ends = {
        name: frame
        for name, frame in frames.items()
        if not model.body_jntnum[frame[0]] and frame[0] not in model.body_parentid
    }
    # Also accept a frame before the last joint, because that joint may be a gripper's jaw.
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
    """Return the low and high corners, in m, of a box in which the tip can reach every point.

    Returns None if the tip's workspace has no room for a box, or if a joint without a motor moves
    the tip.
    """
    is_site = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_SITE, tip) >= 0
    chain = _joints_above(model, model.site(tip).bodyid[0] if is_site else model.body(tip).id)
    spans = {model.joint(x.joint).id: x.range if x.kind == "position" else x.travel for x in motors}
    if len(chain) < 3 or set(chain) - spans.keys():
        return None
    data = data_at(model)
    place = (data.site(tip) if is_site else data.body(tip)).xpos
    at_rest = place.copy()
    touching_at_rest = data.ncon
    low, high = np.array([spans[joint] or (-np.pi, np.pi) for joint in chain]).T
    addresses = model.jnt_qposadr[chain]
    points = []
    for pose in np.random.default_rng(0).uniform(low, high, (_SAMPLES, len(chain))):
        data.qpos[addresses] = pose
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        if data.ncon <= touching_at_rest:
            points.append(place.copy())
    return _largest_box(np.array(points), at_rest) if points else None


def _largest_box(
    points: NDArray[np.float64], near: NDArray[np.float64]
) -> NDArray[np.float64] | None:
    """Find the largest cube of cells that all hold `points`, as close as possible to `near`."""
    origin = points.min(0)
    cell_m = np.ptp(points, axis=0).max() / 2 / _CELLS_PER_REACH
    if not cell_m:
        return None
    cells = ((points - origin) / cell_m).astype(int)
    filled = np.zeros(cells.max(0) + 1, bool)
    filled[tuple(cells.T)] = True
    for side in range(_MAX_SIDE_CELLS, _MIN_SIDE_CELLS - 1, -1):
        fits = ndimage.minimum_filter(filled, side, mode="constant", origin=-(side // 2))
        if len(corners := origin + cell_m * np.argwhere(fits)):
            corner = min(corners, key=lambda x: np.linalg.norm(x + side * cell_m / 2 - near))
            # Leave out the outer cells, because most of such a cell may be out of reach.
            return np.array([corner + cell_m, corner + (side - 1) * cell_m])
    return None
