"""Convert Gymnasium's spaces to the flat, named channels of a policy file."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from sim2wire.spec.channels import FLOAT32_MAX
from sim2wire.spec.errors import InputError

MAX_FEATURES = 20_000
"""The limit on a network's inputs. A discrete observation counts once for each of its values."""
_MAX_EXACT_INDEX = 2**24

Space = spaces.Space[Any]


class Column(NamedTuple):
    """One number in a flattened observation or action."""

    name: str
    bounds: tuple[float, float]
    categories: range | None = None
    """The values that it can take, if it is discrete."""
    is_bit: bool = False


def observation_columns(space: Space, task: str) -> list[Column]:
    columns = list(itertools.islice(_columns(space, "observation", task), MAX_FEATURES + 1))
    check_feature_count(len(columns), task)
    return columns


def check_feature_count(count: int, task: str) -> None:
    if count > MAX_FEATURES:
        raise InputError(
            f"{task} has more than {MAX_FEATURES:,} features, which is the limit. Wrap the "
            "environment so that it observes less."
        )


def action_columns(space: Space, task: str) -> list[Column]:
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype or float, np.floating):
        if not space.is_bounded():
            raise InputError(
                f"The actions of {task} are unbounded, so its commands can't be scaled or "
                "checked. Give its action space finite limits."
            )
    elif not isinstance(space, spaces.Discrete):
        raise InputError(
            f"{task} takes {space} actions, which sim2wire doesn't support. Wrap it to take a "
            "Discrete or a Box of floats."
        )
    return list(_columns(space, "action", task))


def _columns(space: Space, name: str, task: str) -> Iterator[Column]:
    if isinstance(space, spaces.Dict):
        for key, part in space.spaces.items():
            yield from _columns(part, f"{name}.{key}", task)
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space.spaces):
            yield from _columns(part, f"{name}.{index}", task)
    elif isinstance(space, spaces.Discrete):
        yield _categorical(name, int(space.start), int(space.n), task)
    elif isinstance(space, spaces.MultiDiscrete):
        for index, (start, count) in enumerate(zip(space.start.flat, space.nvec.flat, strict=True)):
            yield _categorical(f"{name}.{index}", int(start), int(count), task)
    elif isinstance(space, spaces.MultiBinary):
        yield from (
            Column(f"{name}.{index}", (0, 1), is_bit=True) for index in range(spaces.flatdim(space))
        )
    elif isinstance(space, spaces.Box):
        if name.startswith("observation") and _is_image(space):
            raise InputError(
                f"{task} has image observations, of shape {space.shape}, but sim2wire can't train "
                "on images. Wrap it to observe its state."
            )
        bounds = np.stack([space.low, space.high], -1).reshape(-1, 2).astype(np.float64)
        for index, (low, high) in enumerate(bounds.clip(-FLOAT32_MAX, FLOAT32_MAX).tolist()):
            yield Column(f"{name}.{index}", (low, high))
    else:
        raise InputError(
            f"{task} observes a {type(space).__name__}, which sim2wire doesn't support. Wrap it "
            "to observe a Box, a Discrete, or a Tuple or Dict of them."
        )


def _categorical(name: str, start: int, count: int, task: str) -> Column:
    if max(abs(start), abs(start + count)) > _MAX_EXACT_INDEX:
        raise InputError(
            f"The discrete space {name} of {task} has values beyond 2**24, which float32 can't "
            "store exactly."
        )
    return Column(name, (start, start + count - 1), range(start, start + count))


def _is_image(space: spaces.Box) -> bool:
    return len(space.shape) >= 3 or (len(space.shape) == 2 and space.dtype == np.uint8)


def flattener(space: Space) -> Callable[[Any], NDArray[Any]]:
    """Return a function that flattens an observation, in the order of `observation_columns`."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        items = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        parts = [(key, flattener(part)) for key, part in items]
        return lambda value: np.concatenate([flatten(value[key]) for key, flatten in parts])
    return np.ravel


def unflatten_actions(space: Space, actions: NDArray[Any]) -> list[Any]:
    """Convert each row of `actions` to the type and shape that the environment takes."""
    if isinstance(space, spaces.Box):
        shaped = actions.reshape(-1, *space.shape).astype(space.dtype)
        # Rounding to float32 may have put an action just outside a float64 limit.
        return list(np.minimum(np.maximum(shaped, space.low), space.high))
    return [round(action) for action in actions.ravel().tolist()]
