"""Importing from Stable-Baselines3, torch and plain ONNX: the result must act like the original."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import onnx
import pytest
import stable_baselines3 as sb3
import torch
import toy_envs  # noqa: F401
from helpers import edit, served, sim2wire
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnvWrapper, VecFrameStack, VecNormalize
from torch import nn

from sim2wire.analysis import evaluate
from sim2wire.envs import load_task
from sim2wire.envs.gym.spaces import flattener
from sim2wire.envs.gym_env import RobotEnv
from sim2wire.export import from_onnx, from_sb3, from_torch
from sim2wire.runtime import Policy, run
from sim2wire.spec.errors import InputError
from sim2wire.train.runs.run_folder import RunFolder


class Extractor(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 5)
        self.layers = nn.Sequential(nn.Linear(space.shape[0], 5), nn.LayerNorm(5), nn.Dropout(0.5))

    def forward(self, observation):
        return self.layers(observation)


def normalised(env):
    return VecNormalize(env, clip_obs=0.8)


def stacked(env):
    return VecFrameStack(env, 3)


def make_model(algo, task, wrappers=(), policy="MlpPolicy", **options):
    """Return a model whose normaliser has some statistics, and whose actions span their range."""
    env = make_vec_env(task.rpartition(":")[2], 2, seed=0)
    for wrapper in wrappers:
        env = wrapper(env)
    options.setdefault("policy_kwargs", {})["net_arch"] = [16, 16]
    options |= {"n_steps": 32} if algo in ("PPO", "A2C") else {"buffer_size": 100}
    model = getattr(sb3, algo)(policy, env, seed=0, device="cpu", **options).learn(64)
    with torch.no_grad():
        for weights in model.policy.parameters():
            weights.normal_(0, 0.4 if weights.ndim > 1 else 0.02)
    return model


def assert_equals_predict(model, policy):
    env, inner = model.get_env(), model.get_env().unwrapped
    if normaliser := model.get_vec_normalize_env():
        normaliser.training = False
    flatten, actions = flattener(inner.observation_space), []
    seen, state, episodes = env.reset(), policy.initial_state(2), 0
    while episodes < 6:
        raw = inner.buf_obs
        rows = [
            flatten(raw[None][x] if None in raw else {k: v[x] for k, v in raw.items()})
            for x in (0, 1)
        ]
        ours, state = policy(np.float32(rows), state)
        actions.append(model.predict(seen, deterministic=True)[0])
        np.testing.assert_allclose(ours, actions[-1].reshape(2, -1), atol=2e-5)
        seen, _, done, _ = env.step(actions[-1])
        state[done], episodes = 0, episodes + done.sum()
    assert len(np.unique(actions)) > 1


@pytest.mark.filterwarnings("ignore:.*render_mode")
@pytest.mark.parametrize(
    ("algo", "task", "wrappers", "options"),
    [
        ("PPO", "toy_envs:Lopsided-v0", [normalised, stacked], {}),
        ("PPO", "Pendulum-v1", [], {"use_sde": True, "policy_kwargs": {"squash_output": True}}),
        (
            "A2C",
            "toy_envs:Mixed-v0",
            [lambda x: VecNormalize(x, norm_obs_keys=["level"])],
            {"policy": "MultiInputPolicy"},
        ),
        ("DQN", "toy_envs:Casino-v0", [stacked, normalised], {}),
        ("DDPG", "toy_envs:Lopsided-v0", [stacked, normalised], {}),
        ("TD3", "Pendulum-v1", [], {"policy_kwargs": {"features_extractor_class": Extractor}}),
        ("SAC", "toy_envs:Lopsided-v0", [normalised], {}),
    ],
)
def test_an_imported_model_equals_predict_at_every_step(algo, task, wrappers, options):
    model = make_model(algo, task, wrappers, **options)
    assert_equals_predict(model, Policy.load(from_sb3(model, task, "policy.onnx").policy))


def test_a_model_trained_on_a_robots_environment_drives_the_robot():
    model = make_model("A2C", "sim2wire/Furuta-v0", [normalised, stacked])
    policy = from_sb3(model, "furuta", "policy.onnx").policy
    with served(load_task("furuta").make_plant(0)) as (port, periods):
        assert run(policy, port, seconds=0.2, yes=True, preflight=False).ticks == 10
    env = model.get_env()
    env.venv.training = False
    first = 4 * model.predict(env.reset(), deterministic=True)[0][0, 0]
    assert next(x.command[0] for x in periods if x.command[0]) == pytest.approx(first, abs=0.3)


class Doubled(VecEnvWrapper):
    def reset(self):
        return 2 * self.venv.reset()

    def step_wait(self):
        return self.venv.step_wait()


def test_what_cannot_be_reproduced_is_refused_by_name():
    model = make_model("A2C", "CartPole-v1", [normalised])
    model.save("model.zip")
    rescaled = make_vec_env("CartPole-v1", wrapper_class=gymnasium.wrappers.NormalizeObservation)
    for given, task, env, words in [
        (model, "CartPole-v1", Doubled(model.get_env()), "wrapper Doubled"),
        (model, "CartPole-v1", normalised(rescaled), "class NormalizeObservation"),
        (sb3.A2C.load("model.zip"), "CartPole-v1", None, "Pass env"),
        (sb3.A2C.load("model.zip"), "CartPole-v1", make_vec_env("CartPole-v1"), "a VecNormalize"),
        (model, "CartPole-v1", normalised(make_vec_env("CartPole-v1")), "has no statistics"),
        (model, "Acrobot-v1", None, "CartPoleEnv"),
        (model, "Pendulum-v1", None, "has continuous actions"),
        ("model.zip", "CartPole-v1", None, "not a str"),
    ]:
        with pytest.raises(InputError, match=words):
            from_sb3(given, task, "policy.onnx", env=env)
    assert not Path("policy.onnx").exists()
    loaded = sb3.A2C.load("model.zip")
    assert from_sb3(loaded, "CartPole-v1", "policy.onnx", env=model.get_env()).policy.exists()


class Lstm(nn.Module):
    def __init__(self):
        super().__init__()
        self.core, self.head = nn.LSTM(3, 8, num_layers=2), nn.Linear(8, 1)

    def forward(self, features, state):
        output, state = self.core(features[None], state)
        return 20 * self.head(output[0]), state


def test_a_recurrent_module_keeps_its_state_and_its_start():
    torch.manual_seed(0)
    module = Lstm()

    def initial_state(batch):
        return torch.full((2, batch, 8), 0.5), torch.zeros(2, batch, 8)

    policy = Policy.load(
        from_torch(module, "Pendulum-v1", "lstm.onnx", initial_state=initial_state).policy
    )
    ours, theirs = policy.initial_state(5), initial_state(5)
    for observation in torch.randn(30, 5, 3):
        action, ours = policy(observation.numpy(), ours)
        expected, theirs = module(observation, theirs)
        np.testing.assert_allclose(action, expected.detach().clamp(-2, 2), atol=4e-5)
    assert module.training


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, features):
        return self.function(features)


@pytest.mark.parametrize(
    ("module", "words"),
    [
        (nn.Linear(4, 1), r"\[batch, 3\], .* of Pendulum-v1. The first features are observation.0"),
        (nn.Linear(3, 2), r"shape \[2\] for each observation, but Pendulum-v1 needs \[1\]"),
        (Calls(lambda x: torch.randn_like(x[:, :1])), "return its mean action"),
        (Calls(lambda x: (x[:, :1], x[:, 1])), "gives a tuple"),
        (Calls(lambda x: x[:, :1] if x.sum() > 0 else -x[:, :1]), "torch can't export"),
    ],
)
def test_a_module_that_does_not_fit_is_refused_with_the_reason(module, words):
    with pytest.raises(InputError, match=words):
        from_torch(module, "Pendulum-v1", "policy.onnx")


def test_an_index_must_be_a_choice_and_an_invalid_one_gives_the_smallest_command():
    with pytest.raises(InputError, match="say so with --discrete"):
        from_torch(Calls(lambda x: x.argmax(1)), "furuta", "policy.onnx")
    with pytest.raises(InputError, match="none of the choices"):
        from_torch(Calls(lambda x: x.argmax(1) + 5), "furuta", "policy.onnx", discrete=True)
    wild = Calls(lambda x: torch.where(x[:, 4] > 59.9, 7, 3))
    policy = Policy.load(from_torch(wild, "furuta", "policy.onnx", discrete=True).policy)
    observations = np.float32([[0, 0, 0, 0, 0.02, 0], [0, 0, 0, 9, 0.02, 0]])
    assert policy(observations, policy.initial_state(2))[0].tolist() == [[1.5], [0]]


def test_a_model_of_another_robot_is_refused(robot_folder):
    edit(robot_folder / "robot.toml", "rate_hz = 50", "rate_hz = 100")
    model = sb3.A2C("MlpPolicy", RobotEnv(str(robot_folder)), device="cpu")
    with pytest.raises(InputError, match=r"another robot \(the period"):
        from_sb3(model, "furuta", "policy.onnx")


def plain_actor(path, layers, opset=13, batch=1, outputs=("y",)):
    """Write an ONNX actor without torch. `layers` is a list of (operator, constant)."""
    helper, nodes, constants, name = onnx.helper, [], [], "x"
    for index, (operator, constant) in enumerate(layers):
        inputs = [name]
        if constant is not None:
            constants.append(onnx.numpy_helper.from_array(np.asarray(constant), f"c{index}"))
            inputs.append(f"c{index}")
        nodes.append(helper.make_node(operator, inputs, [name := f"v{index}"]))
    nodes += [helper.make_node("Identity", [name], [each]) for each in outputs]
    ends = (
        [helper.make_tensor_value_info(each, 1, [batch, None]) for each in names]
        for names in (["x"], outputs)
    )
    graph = helper.make_graph(nodes, "actor", *ends, constants)
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", opset)]), path
    )
    return path


def test_a_plain_actor_and_a_robots_folder_make_a_policy_that_balances(furuta_run, robot_folder):
    folder = RunFolder.open(furuta_run)
    actor = folder.controller(folder.task())[1].actor
    layers, sizes = [("Sub", actor.mean), ("Div", actor.std)], actor.network.sizes
    pieces = actor.weights.split(actor.network.lengths())
    for inputs, matrix, bias in zip(sizes, pieces[::2], pieces[1::2], strict=False):
        layers += [("MatMul", matrix.view(inputs, -1)), ("Add", bias), ("Relu", None)]
    plain_actor("actor.onnx", [*layers[:-1], ("Tanh", None)], outputs=["value", "actions"])
    finished = sim2wire("import", "actor.onnx", robot_folder, "-o", "policy.onnx", "--json")
    assert evaluate(json.loads(finished.stdout)["policy"]).success >= 0.9
    assert "by an ONNX actor" in sim2wire("inspect", "policy.onnx").stdout


def test_a_discrete_actor_of_a_newer_opset():
    plain_actor("actor.onnx", [("MatMul", np.float32([[0, 0], [0, 0], [0, 1], [0, 0.3]]))], 20, "n")
    assert evaluate(from_onnx("actor.onnx", "CartPole-v1", "policy.onnx").policy).score > 400


def test_a_file_that_is_no_plain_actor_is_refused(furuta_file):
    layers = [("MatMul", np.ones((6, 1), np.float32))]
    Path("notes.onnx").write_text("my notes")
    for actor, output, words in [
        ("model.zip", "policy.onnx", "unpickled"),
        ("notes.onnx", "policy.onnx", "not a valid ONNX model"),
        (furuta_file, "policy.onnx", "a sim2wire policy already"),
        (plain_actor("new.onnx", layers, opset=23), "policy.onnx", "opset 21 or lower"),
        (plain_actor("two.onnx", layers, outputs="ab"), "policy.onnx", "one that is called action"),
        (plain_actor("same.onnx", layers), "same.onnx", "the actor itself"),
        (plain_actor("one.onnx", [*layers, ("Reshape", np.int64([1, 1]))]), "p.onnx", "batch"),
    ]:
        with pytest.raises(InputError, match=words):
            from_onnx(actor, "furuta", output)
