"""A robot that is quick to export and stress: a cart with a pole, in episodes of 20 ticks."""

from pathlib import Path

import numpy as np
import onnx

from sim2wire.envs import load_task

MODEL = """
<mujoco>
  <option timestep="0.005"/>
  <worldbody>
    <body>
      <joint name="cart" type="slide" axis="1 0 0" damping="6"/>
      <geom size="0.03" mass="0.35" contype="0"/>
      <body>
        <joint name="pole" axis="0 1 0" damping="0.002"/>
        <geom type="capsule" fromto="0 0 0 0 0 -0.3" size="0.005" mass="0.08" contype="0"/>
      </body>
    </body>
  </worldbody>
  <actuator><motor name="motor" joint="cart"/></actuator>
</mujoco>
"""
ROBOT = """
format = 1
name = "slider"
rate_hz = 50

[sensors.cart]
kind = "encoder"
joint = "cart"
unit = "m"
counts_per_turn = 2000
metres_per_turn = 0.08
range = [-0.3, 0.3]
max_speed = 0.2

[sensors.pole]
kind = "encoder"
joint = "pole"
unit = "rad"
counts_per_turn = 2000
range = [-1, 1]

[actuators.motor]
unit = "V"
range = [-1, 1]
safe = "brake"

[simulation]
model = "slider.xml"
episode_s = 0.4
"""
TASK = """
import torch

def reward(state):
    return torch.ones(len(state))
"""
NEVER_SUCCEEDS = """
def success(state):
    return torch.zeros(len(state), dtype=torch.bool)
"""


def make_slider(folder, more_code=""):
    """Write the robot's folder. Its task defines no `success` unless `more_code` adds one."""
    (folder := Path(folder)).mkdir(parents=True)
    (folder / "slider.xml").write_text(MODEL)
    (folder / "robot.toml").write_text(ROBOT)
    (folder / "task.py").write_text(TASK + more_code)
    return folder


def make_idle_actor(folder, path):
    """Write a plain ONNX actor that always commands 0, for the robot in `folder`."""
    features, make = load_task(folder).observation_pipeline().feature_size, onnx.helper
    graph = make.make_graph(
        [make.make_node("MatMul", ["features", "weights"], ["action"])],
        "idle",
        [make.make_tensor_value_info("features", onnx.TensorProto.FLOAT, ["batch", features])],
        [make.make_tensor_value_info("action", onnx.TensorProto.FLOAT, ["batch", 1])],
        [onnx.numpy_helper.from_array(np.zeros((features, 1), np.float32), "weights")],
    )
    onnx.save(
        make.make_model(graph, ir_version=10, opset_imports=[make.make_opsetid("", 18)]), path
    )
    return path
