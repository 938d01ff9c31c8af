"""Choose the second pose of an arm's preflight.

Gravity loads each servo differently in each pose. The best pose is the one in which the servos'
loads rule out the most wiring mistakes.
"""

import mujoco
import numpy as np

from sim2wire.envs.robot.task import RobotTask
from sim2wire.runtime.bringup.preflight.diagnosis import DECISIVE_NATS
from sim2wire.runtime.bringup.preflight.likelihood import Rewiring
from sim2wire.runtime.bringup.preflight.loads import SWING_RAD, LoadModel
from sim2wire.runtime.bringup.preflight.mistakes import candidate_mistakes
from sim2wire.runtime.bringup.preflight.nudges import Floats
from sim2wire.spec.policy_file.reference_responses import SecondPose

_BEND_RAD = 0.4
# The search grows quickly, because each bend is tested against a swap of every pair of servos.
_MAX_SERVOS = 12
_MAX_BENT_JOINTS = 3


class _Arm:
    """The arm's model, for computing static loads and contacts in any pose."""

    def __init__(self, task: RobotTask) -> None:
        self._model = task.model.model
        self._data = mujoco.MjData(task.model.model)
        ids = task.model.actuator_ids
        joints = self._model.actuator_trnid[ids, 0]
        self._addresses = self._model.jnt_qposadr[joints]
        self._dofs = self._model.jnt_dofadr[joints]
        self._torque_limits = np.abs(self._model.actuator_forcerange[ids]).max(1)
        self._low, self._high = np.array([x.range for x in task.robot.actuators.values()]).T
        self.rest = np.clip(0.0, self._low + SWING_RAD, self._high - SWING_RAD)
        self._contacts_at_rest = self._contacts(self.rest)

    def loads(self, pose: Floats) -> Floats:
        """Return the torque that holds each joint in `pose`, as a fraction of its torque limit."""
        self._set_pose(pose)
        torques = (self._data.qfrc_bias - self._data.qfrc_passive)[self._dofs]
        return np.asarray(torques / self._torque_limits)

    def is_clear(self, pose: Floats) -> bool:
        """Whether the arm can reach `pose` and swing there, in range and with no new contact."""
        path = [(self.rest + pose) / 2, pose - SWING_RAD, pose + SWING_RAD]
        is_bent = ~np.isclose(pose, self.rest) & (np.abs(pose) > SWING_RAD + 1e-9)
        in_range = (self._low <= pose - SWING_RAD) & (pose + SWING_RAD <= self._high)
        touches = any(self._contacts(each) - self._contacts_at_rest for each in path)
        return bool(in_range[is_bent].all()) and not touches

    def _contacts(self, pose: Floats) -> set[tuple[int, int]]:
        self._set_pose(pose)
        return {(int(each.geom1), int(each.geom2)) for each in self._data.contact}

    def _set_pose(self, pose: Floats) -> None:
        self._data.qpos[self._addresses] = pose
        mujoco.mj_forward(self._model, self._data)


def choose_second_pose(task: RobotTask) -> SecondPose | None:
    """Bend a few joints, one at a time, while each bend helps to rule out wiring mistakes.

    This applies to an arm of integrated position actuators, such as bus servos, on a fixed base and
    with no gravity sensor. For any other robot, it returns None.
    """
    robot = task.robot
    is_arm = all(
        x in robot.integrated_actuators and y.kind == "position" for x, y in robot.actuators.items()
    )
    if not is_arm or robot.gravity_sensors or task.model.base or len(robot.actuators) > _MAX_SERVOS:
        return None
    arm = _Arm(task)
    bends = _BEND_RAD * np.eye(len(robot.actuators))
    if not arm.is_clear(arm.rest):
        return None
    differences = [arm.loads(arm.rest + bend) - arm.loads(arm.rest - bend) for bend in bends]
    slopes = np.array(differences).T / (2 * _BEND_RAD)

    def described(pose: Floats) -> SecondPose:
        return SecondPose(
            rest_goals=arm.rest.round(4).tolist(),
            goals=pose.round(4).tolist(),
            rest_loads=arm.loads(arm.rest).round(4).tolist(),
            loads=arm.loads(pose).round(4).tolist(),
            slopes=slopes.round(4).tolist(),
        )

    # The arm is bent before its wiring is fully checked, so the pose must also be safe under every
    # mistake that the rest pose can't rule out.
    mistakes = [each for each in candidate_mistakes(robot) if each.part == "servo"]
    undecided = list(LoadModel.of(robot, described(arm.rest)).undecided(mistakes))

    def is_safe(pose: Floats) -> bool:
        miswired = [Rewiring.of([each], list(robot.actuators)).apply(pose)[0] for each in undecided]
        return all(map(arm.is_clear, [pose, *miswired]))

    def missing_evidence(pose: Floats) -> float:
        return sum(LoadModel.of(robot, described(pose)).undecided(undecided).values())

    pose = arm.rest
    for _ in range(_MAX_BENT_JOINTS):
        unbent = [bend for bend, angle in zip(bends, pose - arm.rest, strict=True) if not angle]
        options = sorted(
            (pose + x * bend for bend in unbent for x in (1, -1)), key=missing_evidence
        )
        threshold = missing_evidence(pose) - DECISIVE_NATS / 2
        pose = next((x for x in options if missing_evidence(x) < threshold and is_safe(x)), pose)
    return described(pose)
