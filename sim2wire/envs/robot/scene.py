"""A separate copy of a robot's model, for viewing and rendering."""

import copy
from functools import cached_property
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from sim2wire.envs.robot.model import RobotModel
from sim2wire.spec.robot_file import RobotFile

_PICTURE_PIXELS = 480


class Scene:
    """Shows the robot in a given pose.

    If a mocap body has the same name as a three-axis setpoint, it is moved to mark that point.
    """

    def __init__(self, robot: RobotFile, model: RobotModel) -> None:
        self._robot, self._source = robot, model.model
        self._renderer: Any = None

    @cached_property
    def model(self) -> mujoco.MjModel:
        model = copy.copy(self._source)
        model.vis.global_.offwidth = model.vis.global_.offheight = _PICTURE_PIXELS
        return model

    @cached_property
    def data(self) -> mujoco.MjData:
        return mujoco.MjData(self.model)

    def pose(self, qpos: NDArray[np.float64], setpoints: NDArray[np.float64]) -> None:
        self.data.qpos[:] = qpos
        values = dict(zip(self._robot.setpoint_ranges, setpoints, strict=True))
        for body in map(self.model.body, np.flatnonzero(self.model.body_mocapid >= 0)):
            setpoint = self._robot.setpoints.get(body.name)
            if setpoint and len(columns := setpoint.columns(body.name)) == 3:
                self.data.mocap_pos[body.mocapid] = [values[column] for column in columns]
        mujoco.mj_forward(self.model, self.data)

    def picture(self) -> NDArray[Any]:
        """Return an RGB image from the model's first camera, or else from the free camera."""
        from gymnasium.envs.mujoco.mujoco_rendering import MujocoRenderer

        if self._renderer is None:
            self._renderer = MujocoRenderer(
                self.model,
                self.data,
                width=_PICTURE_PIXELS,
                height=_PICTURE_PIXELS,
                camera_id=0 if self.model.ncam else -1,
            )
        return np.asarray(self._renderer.render("rgb_array"))

    def close(self) -> None:
        if self._renderer is not None:
            self._renderer.close()
