"""Captured functions must give the same results as eager torch, or fall back to it."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import edit
from hypothesis import given, settings
from hypothesis import strategies as st

from sim2wire.envs import load_task
from sim2wire.envs.gym.mujoco_vec_env import RULES
from sim2wire.train.capture import Call, CheckedCall, Repeated

LATER = torch.tensor([[1.0, 2], [3, 4]])
STEPS = [
    lambda x, y: x + y,
    lambda x, y: x * y.t().t() - 1,
    lambda x, y: x.relu() @ y.t() @ y / 9,
    lambda x, y: torch.where((x > y) | ~(x != 0), x, y.abs().sqrt()),
    lambda x, y: torch.stack([x[0], y[1], x[2]]),
    lambda x, y: torch.cat([x[:, 1:], y.amax(1, keepdim=True)], 1),
    lambda x, y: x.clamp(-1, 0.5) ** 2 - y.mean(0),
    lambda x, y: x.flatten().split([4, 8])[1].view(2, 4).sum(0) + y,
    lambda x, y: y,
]


@settings(max_examples=40)
@given(st.lists(st.sampled_from(STEPS), min_size=1, max_size=5))
def test_a_captured_function_matches_the_original_on_new_arguments(steps):
    def function(x, y):
        values = [x, y]
        for step in steps:
            values.append(step(values[-1], values[-2]))
        return tuple(values)

    call, generator = Call(function, eager=False), torch.Generator().manual_seed(0)
    for arguments in torch.randn((2, 2, 3, 4), generator=generator):
        torch.testing.assert_close(call(*arguments), function(*arguments), rtol=1e-4, atol=1e-4)
    assert call.captured.route == "onnxruntime"


@pytest.mark.parametrize("eager", [False, True])
def test_an_update_is_repeated_once_for_each_row_however_many_there_are(eager):
    def update(state, shared, row):
        return (torch.cat([state[0][1:], shared * state[0][:1] + row]), state[1] + 1), (row,)

    repeated, shared = Repeated(Call(update, eager=eager)), torch.tensor(2.0)
    state = expected = torch.arange(3.0), torch.zeros(())
    for count in (1, 2, 0, 3, 4):
        rows = torch.arange(float(count))[:, None]
        state, _ = repeated(state, shared, rows)
        for row in rows:
            expected, _ = update(expected, shared, row)
        torch.testing.assert_close(state, expected)


def change_a_view(x):
    y = x + 1
    y[0].mul_(3)
    return y


def swallow_errors(x):
    try:
        return x.cumsum(0)
    except Exception:
        return x


@pytest.mark.parametrize(
    ("function", "device"),
    [
        (swallow_errors, "cpu"),
        (change_a_view, "cpu"),
        (lambda x: x.add(x, alpha=2), "cpu"),
        (lambda x: x.argmax(), "cpu"),
        (lambda x: x * float(x.sum()), "cpu"),
        pytest.param(lambda x: x * float(x.sum()), "cuda", marks=pytest.mark.cuda),
        pytest.param(lambda x: x[x > 0], "cuda", marks=pytest.mark.cuda),
    ],
)
def test_what_cannot_be_captured_falls_back_to_eager(function, device):
    call = Call(function, eager=False, device=torch.device(device))
    call(torch.ones(2, 2))
    assert torch.equal(call(LATER).cpu(), function(LATER))
    assert call.captured.route == "eager"


def test_task_code_that_uses_numpy_falls_back_to_eager():
    call = CheckedCall(lambda x: x + torch.from_numpy(np.sin(x.numpy())))
    for x in torch.linspace(0, 1, 100)[:, None]:
        torch.testing.assert_close(call(x), x + x.sin())


@pytest.mark.parametrize("name", ["furuta", *RULES])
def test_captured_task_code_equals_eager(name):
    task, calls = load_task(name), []

    def capture(function):
        calls.append(Call(function, eager=False))
        return calls[-1]

    fast, eager = (task.make_env(3, 0, training=True, **how) for how in ({"capture": capture}, {}))
    fast.reset(), eager.reset()
    shape = (40, 3, len(task.robot.actuators))
    for action in torch.randn(shape, generator=torch.Generator().manual_seed(0)):
        torch.testing.assert_close(fast.step(action)[:5], eager.step(action)[:5])
    assert [call.captured.route for call in calls] == ["onnxruntime"]


def test_task_code_with_its_own_state_is_never_captured(robot_folder):
    counting = "    calls.append(0)\n    return 0 * height + (len(calls) > 20)"
    edit(robot_folder / "task.py", "    return height**2 / (1 + cost)", counting)
    edit(robot_folder / "task.py", "UPRIGHT_WITHIN_RAD =", "calls = []\nUPRIGHT_WITHIN_RAD =")
    env = load_task(robot_folder).make_env(1, 0, training=True, capture=CheckedCall)
    env.reset()
    assert [float(env.step(torch.zeros(1, 1)).reward) for _ in range(20)] == [0] * 18 + [1] * 2


def test_training_leaves_out_the_heavy_imports_that_it_does_not_need():
    program = (
        "import sys; from sim2wire.train import train; train('CartPole-v1', steps=1);"
        "print(*{'torch._dynamo', 'mujoco', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["torch"]
