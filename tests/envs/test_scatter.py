"""Free and ball joints in a task file: `scatter`, `position` and `velocity`."""

import pytest
import torch
from helpers import edit

from sim2wire.envs import load_task
from sim2wire.spec.errors import InputError
from sim2wire.train import train
from sim2wire.train.runs.run_folder import RunFolder

LOOSE_PARTS = """
<body pos="1 0 1" quat="0 1 0 0"><freejoint name="box"/><geom size="0.1"/></body>
<body pos="2 0 1"><joint name="socket" type="ball"/><geom size="0.1"/></body>
</worldbody>"""
TASK = """
import torch

def reward(state):
    return state.position("arm")

def privileged(state):
    return [get(x) for x in ("box", "socket") for get in (state.position, state.velocity)]

def scatter(uniform):
    return {}
"""


def first_state(folder, scatter, num_envs=3):
    """Reset with this `scatter`. Return the position and velocity of the box and the socket."""
    edit(folder / "furuta.xml", "</worldbody>", LOOSE_PARTS)
    (folder / "task.py").write_text(TASK.format(scatter))
    task = load_task(folder)
    observation = task.make_env(num_envs, 0, training=True, privileged=True).reset()
    return observation[:, len(task.inputs) :].split([7, 6, 4, 3], dim=1)


def test_scatter_sets_every_value_of_a_free_joint_and_a_ball_joint(robot_folder):
    box, box_speed, socket, socket_speed = first_state(
        robot_folder,
        """{
            "box": ([uniform(2, 3), 4, 5, 0, 0, 2, 0], [1, 2, 3, 4, 5, uniform(6, 6)]),
            "socket": (torch.tensor([[3.0, 0, 0, 4]]), torch.stack([uniform(7, 7)] * 3, dim=1)),
        }""",
    )
    assert len(set(box[:, 0].tolist())) == 3
    assert box[:, 1:].tolist() == [[4, 5, 0, 0, 1, 0]] * 3
    assert box_speed.tolist() == [[1, 2, 3, 4, 5, 6]] * 3
    torch.testing.assert_close(socket, torch.tensor([[0.6, 0, 0, 0.8]] * 3))
    assert socket_speed.tolist() == [[7, 7, 7]] * 3


def test_a_free_joint_given_only_a_place_keeps_its_orientation(robot_folder):
    box, box_speed, _, _ = first_state(robot_folder, '{"box": ((3, 4, 5), 0)}')
    assert box.tolist() == [[3, 4, 5, 0, 1, 0, 0]] * 3
    assert not box_speed.any()


def test_a_stored_run_that_gave_a_free_joint_one_value_keeps_its_meaning(robot_folder):
    first_state(robot_folder, "{}")
    run = train(robot_folder, steps=1, settings={"envs": 2, "eval_episodes": 1}).run
    (run / "robot/task.py").write_text(TASK.format('{"box": (uniform(3, 3), uniform(4, 4))}'))
    task = RunFolder.open(run).task()
    observation = task.make_env(1, 0, training=True, privileged=True).reset()
    box = observation[0, len(task.inputs) :][:13]
    assert box.tolist() == [3, 0, 1, 0, 1, 0, 0, 4, 0, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("scatter", "words"),
    [
        ('{"box": (uniform(0, 1), uniform(0, 1))}', "'box' is a free joint, .* 3 values"),
        ('{"box": ([1, 2, 3], [1, 2, 3])}', "a velocity of 6"),
        ('{"socket": (uniform(0, 1), 0)}', "'socket' is a ball joint, .* 4 values"),
        ('{"socket": ([0, 0, 0, 0], 0)}', "a quaternion of 0"),
    ],
)
def test_too_few_values_are_refused(robot_folder, scatter, words):
    with pytest.raises(InputError, match=f"task.py: .*{words}"):
        first_state(robot_folder, scatter)
