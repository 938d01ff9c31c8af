"""Draw a grid world's state values and policy."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from sim2wire.analysis.pictures import check_picture_path, save_picture
from sim2wire.controller.controller import Controller
from sim2wire.envs.gym.task import GymTask, make_gym_env
from sim2wire.envs.task import Task
from sim2wire.spec.errors import InputError
from sim2wire.train.tabular.maths import numbers

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_CELLS = 4_000_000
_MAX_LABELLED_CELLS = 400
_MAX_ARROWS = 10_000
_DIRECTIONS = {"up": (0, -1), "right": (1, 0), "down": (0, 1), "left": (-1, 0), "stay": (0, 0)}


def draw_grid(
    values: ArrayLike,
    policy: ArrayLike | None,
    path: str | Path,
    *,
    moves: Sequence[str] = ("up", "right", "down", "left"),
    blocked: Sequence[int] = (),
) -> None:
    """Save a picture of a grid world's values, with an arrow for each cell's action.

    `values` has the shape `[rows, columns]`. `policy` gives each cell's action, or is None for no
    arrows. `moves` gives the direction of each action. The states in `blocked`, such as walls and
    terminal states, are drawn grey.
    """
    path = check_picture_path(Path(path))
    save_picture(_grid_figure(values, policy, moves, blocked), path)


def _grid_figure(
    values: ArrayLike, policy: ArrayLike | None, moves: Sequence[str], blocked: Sequence[int]
) -> "Figure":
    from matplotlib.figure import Figure

    values = numbers(values, "values")
    if values.ndim != 2 or not 0 < values.size <= MAX_CELLS:
        raise InputError(
            f"The values must have the shape [rows, columns], with 1 to {MAX_CELLS:,} cells."
        )
    arrows = None if policy is None else _arrows(policy, moves, values.size)
    rows, columns = values.shape
    inches = min(0.7, 14 / max(rows, columns))
    figure = Figure(figsize=(columns * inches + 2, rows * inches + 1), layout="constrained")
    axis = figure.subplots()
    shown = ~np.isin(np.arange(values.size), blocked)
    image = axis.imshow(np.ma.array(values, mask=~shown.reshape(values.shape)), cmap="summer")
    figure.colorbar(image, label="value")
    y, x = np.indices(values.shape).reshape(2, -1)[:, shown]
    if arrows is not None and values.size <= _MAX_ARROWS:
        style: dict[str, Any] = {"units": "xy", "angles": "xy", "scale_units": "xy", "width": 0.04}
        axis.quiver(x, y - 0.1, *arrows[shown].T, pivot="middle", scale=2.4, **style)
    if values.size <= _MAX_LABELLED_CELLS:
        for column, row, value in zip(x, y, values.ravel()[shown], strict=True):
            axis.text(column, row + 0.32, f"{value:.3g}", ha="center", va="center", size=8)
    axis.set(xticks=[], yticks=[], facecolor="grey")
    return figure


def controller_figure(controller: Controller, task: Task) -> "Figure":
    """Draw the values and the greedy policy of a controller whose actor outputs action values."""
    if not isinstance(task, GymTask):
        raise _not_a_grid_error(task)
    with closing(make_gym_env(task.name)) as made:
        env: Any = made.unwrapped
        shape, moves = _layout(env, task)
        space = env.observation_space
        blocked = _unreachable_states(env) if hasattr(env, "P") and not space.start else []
    cells = torch.arange(space.start, space.start + space.n, dtype=torch.float32)[:, None]
    values = torch.cat(
        [controller.actor(controller.observation_pipeline(x, x)[0]) for x in cells.split(256)]
    )
    return _grid_figure(values.amax(1).view(shape), values.argmax(1), moves, blocked)


def _layout(env: Any, task: Task) -> tuple[tuple[int, int], Sequence[str]]:
    """Return the grid's `(rows, columns)`, and the direction of each action."""
    kinds = {kind.__name__ for kind in type(env).__mro__}
    if "FrozenLakeEnv" in kinds:
        return (env.nrow, env.ncol), ("left", "down", "right", "up")
    if "CliffWalkingEnv" in kinds:
        return env.shape, ("up", "right", "down", "left")
    cells = np.prod(getattr(env, "shape", 0))
    if hasattr(env, "moves") and cells == getattr(env.observation_space, "n", None):
        return env.shape, env.moves
    raise _not_a_grid_error(task)


def _not_a_grid_error(task: Task) -> InputError:
    return InputError(
        f"{task.name} is not a grid world that can be drawn. To draw your own environment, give "
        "it the attributes `shape` and `moves`."
    )


def _unreachable_states(env: Any) -> list[int]:
    """Return the states in which the agent never acts, such as walls and terminal states.

    Their values are never learnt, so they are not drawn.
    """
    waiting = [int(env.reset(seed=seed)[0]) for seed in range(100)]
    reached = set(waiting)
    while waiting:
        state = waiting.pop()
        outcomes = (each for x in range(env.action_space.n) for each in env.P[state][x])
        new = {
            int(to) for probability, to, _, ends in outcomes if probability and not ends
        } - reached
        reached |= new
        waiting += new
    return [state for state in range(env.observation_space.n) if state not in reached]


def _arrows(policy: ArrayLike, moves: Sequence[str], cells: int) -> Any:
    """Return the `(x, y)` direction of each cell's action."""
    if not set(moves) <= _DIRECTIONS.keys():
        raise InputError(f"Each move must be one of {', '.join(_DIRECTIONS)}.")
    actions = numbers(policy, "policy's actions").ravel()
    if len(actions) != cells or not np.isin(actions, range(len(moves))).all():
        raise InputError(f"Give each of the {cells} cells an action from 0 to {len(moves) - 1}.")
    return np.array([_DIRECTIONS[move] for move in moves])[actions.astype(int)]
