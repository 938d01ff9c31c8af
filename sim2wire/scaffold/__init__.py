"""`new`: turn an MJCF or URDF model into a robot's folder that is ready to train."""

from sim2wire.spec.errors import require_extra

require_extra("train", "torch", "mujoco", "scipy")

from sim2wire.scaffold.create import NewRobot, new  # noqa: E402

__all__ = ["NewRobot", "new"]
