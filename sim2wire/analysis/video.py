"""Record a video of one episode."""

import itertools
import math
import os
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from sim2wire._util.files import atomic_replacement, check_output_path
from sim2wire.envs.task import Task, VecEnv
from sim2wire.spec.errors import InputError, Sim2WireError, one_line, require_extra
from sim2wire.train.core.evaluation import Player, play

_MAX_FRAMES_PER_SECOND = 30
_MAX_VIDEO_S = 60


def check_video_path(path: Path) -> None:
    """Raise an error if a video can't be written to `path`."""
    if path.suffix.lower() not in (".mp4", ".gif"):
        raise InputError(f"Can't write a video called {path.name}. End its name in .mp4 or .gif.")
    require_extra("train", "imageio", "imageio_ffmpeg")
    check_output_path(path)


def record_video(player: Player, task: Task, seed: int, path: Path) -> None:
    """Record the first episode that `seed` gives, for at most a minute, at its real speed."""
    import imageio.v2 as imageio

    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
        os.environ.setdefault("MUJOCO_GL", "egl")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    rate_hz = task.robot.rate_hz
    stride = math.ceil(rate_hz / _MAX_FRAMES_PER_SECOND)
    writer_options: dict[str, Any] = {"fps": rate_hz / stride, "macro_block_size": 2}
    if path.suffix.lower() == ".gif":
        writer_options = {"duration": 1000 * stride / rate_hz, "loop": 0}
    with (
        closing(task.make_env(1, seed, rendered=True)) as env,
        atomic_replacement(path, keep_previous=True) as scratch,
    ):
        frames = _frames(player, env, stride, round(_MAX_VIDEO_S * rate_hz))
        first = next(frames)  # If rendering fails, it does so before the writer starts.
        with imageio.get_writer(scratch, **writer_options) as writer:
            for frame in itertools.chain([first], frames):
                writer.append_data(frame)


def _frames(player: Player, env: VecEnv, stride: int, ticks: int) -> Iterator[NDArray[Any]]:
    for tick, moment in enumerate(itertools.islice(play(player, env), ticks)):
        # When an episode ends the environment resets, so this frame would show the next episode.
        over = moment.step.terminated | moment.step.truncated
        if tick == 0 or (tick % stride == 0 and not over):
            yield _render(env)


def _render(env: VecEnv) -> NDArray[Any]:
    try:
        frame = env.render()
    except Exception as error:  # Each graphics library fails in its own way.
        raise Sim2WireError(
            f"Can't draw this task ({one_line(error)}). To draw MuJoCo with no screen, install "
            "libegl1 and libgl1-mesa-dri."
        ) from error
    if frame.ndim != 3:
        raise InputError(
            "This task draws no pictures. Give its environment the render mode rgb_array."
        )
    return frame
