"""The Warp back end: on the CPU here, and on a GPU where there is one."""

import mujoco
import numpy as np
import pytest
import torch
import warp
from helpers import edit, served
from torch.overrides import TorchFunctionMode

from sim2wire.envs import load_task
from sim2wire.envs.physics.warp_engine import WarpBatch, WarpEngine
from sim2wire.envs.task import FolderTask
from sim2wire.export import export
from sim2wire.runtime import run
from sim2wire.spec.errors import InputError, TrainingError
from sim2wire.train import train
from sim2wire.train.backends import warp_is_faster
from sim2wire.train.runs.curves import read_curves

CPU = torch.device("cpu")
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


@pytest.fixture
def same_draws(monkeypatch):
    """Make the Warp engine draw the same random numbers as a CPU engine with seed 0."""
    rng = np.random.default_rng(0)

    def uniform(engine, low, high, shape):
        return low + (high - low) * engine.array(rng.random(shape))

    monkeypatch.setattr(WarpEngine, "uniform", uniform)
    monkeypatch.setattr(
        WarpEngine, "normal", lambda engine, shape: engine.array(rng.normal(size=shape))
    )


class ForbidNumpy(TorchFunctionMode):
    """Catches the operations that would fail, or would copy memory, on a GPU."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        name = getattr(function, "__name__", "")
        flat = [
            x for each in arguments for x in (each if isinstance(each, tuple | list) else [each])
        ]
        assert name not in ("numpy", "__array__", "tolist"), name
        assert name == "tensor" or not any(isinstance(each, np.ndarray) for each in flat), name
        return function(*arguments, **(options or {}))


@pytest.mark.usefixtures("same_draws")
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["furuta", "balancer", "arm", "quadruped", "Hopper-v5", "Ant-v5"])
def test_it_steps_as_the_cpu_does_through_randomisation_and_resets(name, device):
    task, num_envs = load_task(name), 3
    if isinstance(task, FolderTask):  # Short episodes, with a push and new setpoints in each.
        simulation, period_s = task.file.simulation, task.robot.period_s
        soon = {"every_s": (2.2 * period_s, 2.8 * period_s)}
        vars(simulation).update(
            episode_s=6 * period_s,
            setpoints=simulation.setpoints.model_copy(update=soon),
            pushes=simulation.pushes and simulation.pushes.model_copy(update=soon),
        )
    ours, theirs = (
        task.make_env(num_envs, 0, training=True, privileged=True, warp=warp)
        for warp in (torch.device(device), None)
    )
    low, high = torch.tensor([each.range for each in task.robot.actuators.values()]).T
    draws = torch.randn((10, num_envs, len(low)), generator=torch.Generator().manual_seed(0))
    # An accelerometer on the floor feels the solver's rounding.
    within = torch.tensor([0.1 if ".accel_" in each else 0.01 for each in task.inputs])
    within = torch.cat([within, torch.full((task.privileged_size,), 0.01)])
    assert ((ours.reset().cpu() - theirs.reset()).abs() <= within).all()
    for command in (high - low) / 20 * draws:
        with ForbidNumpy():
            step = ours.step(command.to(device))
        expected = theirs.step(command)
        for field in ("observation", "next_observation"):
            assert ((getattr(step, field).cpu() - getattr(expected, field)).abs() <= within).all()
        assert step.reward.tolist() == pytest.approx(expected.reward.tolist(), abs=2e-3)
        assert step.truncated.tolist() == expected.truncated.tolist()
    assert not ours.diverged


@pytest.mark.parametrize("device", DEVICES)
def test_a_policy_trained_on_warp_balances_through_the_port(device):
    settings = {"until_success": 1}
    trained = train("furuta", backend="warp", device=device, until=380, settings=settings)
    assert (trained.backend, trained.device, trained.reached) == ("warp", device, True)
    plant = load_task("furuta").make_plant(1)
    with served(plant) as (port, _):
        run(export(trained.run).policy, port, seconds=10, yes=True)
    assert plant.episodes[-1].success


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("algo", ["ppo", "sac", "dqn", "reinforce", "acer"])
def test_other_learners_take_warps_tensors(algo, device):
    settings = {"envs": 4, "rollout": 4, "eval_episodes": 1, "eval_every": 32}
    assert (
        train("furuta", algo=algo, backend="warp", device=device, steps=32, settings=settings).steps
        == 32
    )


def test_a_world_that_diverges_is_reset_and_counted_and_the_rest_go_on():
    env = load_task("furuta").make_env(3, 0, training=True, warp=CPU)
    env.reset()
    env.physics.batch.bind("qvel")[1] = 1e9
    step = env.step(torch.zeros(3, 1))
    assert (step.truncated.tolist(), int(env.diverged)) == ([False, True, False], 1)
    assert all(each.isfinite().all() for each in step[:3])
    assert not env.step(torch.zeros(3, 1)).truncated.any()


def test_a_world_that_overflows_is_reset_and_counted(monkeypatch):
    import mujoco_warp

    make_data = mujoco_warp.make_data
    monkeypatch.setattr(mujoco_warp, "make_data", lambda *given, **_: make_data(*given, nconmax=1))
    env = load_task("quadruped").make_env(3, 0, training=True, warp=CPU)
    env.reset()
    assert env.step(torch.zeros(3, 8)).truncated.any()
    assert env.diverged


def test_a_model_that_always_diverges_stops_training(robot_folder):
    edit(robot_folder / "furuta.xml", 'gainprm="0.005"', 'gainprm="1e12"')
    with pytest.raises(TrainingError, match="diverged or overflowed on Warp"):
        train(robot_folder, backend="warp", device="cpu", steps=2000)


def test_it_has_room_for_a_model_with_many_contacts():
    feet = "".join(f'<geom size="0.01" pos="{x / 20} {x % 5 / 20} 0"/>' for x in range(80))
    model = mujoco.MjModel.from_xml_string(
        '<mujoco><worldbody><geom type="plane" size="9 9 1"/>'
        f'<body pos="0 0 0.009"><freejoint/>{feet}</body></worldbody></mujoco>'
    )
    mujoco.mj_forward(model, needed := mujoco.MjData(model))
    warp.init()
    room = WarpBatch(model, 1, CPU)._data
    assert (needed.ncon, needed.nefc) == (80, 320)
    assert room.naconmax >= needed.ncon
    assert room.njmax >= needed.nefc


@pytest.fixture
def gpu_that_warp_lacks(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(warp, "get_cuda_device_count", lambda: 0)


def test_warp_is_given_the_index_of_torchs_gpu(monkeypatch):
    """Warp's own look-up runs, in a list of two stand-ins for GPUs."""

    class DeviceChosen(Exception):
        pass

    def found(device):
        raise DeviceChosen(device)

    warp.init()
    monkeypatch.setattr(warp._src.context.runtime, "cuda_devices", ["first", "second"])
    monkeypatch.setattr(warp, "ScopedDevice", found)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 1)
    monkeypatch.setattr(torch, "Generator", lambda device: torch.default_generator.clone_state())
    with pytest.raises(DeviceChosen, match="second"):
        WarpEngine(0, torch.device("cuda")).batch(load_task("furuta").model.model, 1, 1)


@pytest.mark.usefixtures("gpu_that_warp_lacks")
def test_a_gpu_that_only_torch_sees_is_named_and_auto_uses_the_cpu(tmp_path, caplog):
    with pytest.raises(InputError, match=r"PyTorch sees a GPU, but Warp .* driver"):
        train("furuta", backend="warp")
    assert not (tmp_path / "runs").exists()
    settings = {"envs": 256, "rollout": 1, "eval_every": 1, "eval_episodes": 1}
    assert train("furuta", steps=2_000_000, until=-1, settings=settings).backend == "cpu"
    assert "training uses the CPU's physics" in caplog.text


def test_auto_goes_on_from_the_checkpoint_if_warp_fails_during_a_run(monkeypatch, caplog):
    ticks = iter(range(6))

    def advance(batch, steps, name):
        if next(ticks, None) is None:
            raise RuntimeError("Warp CUDA error 700: an illegal memory access")
        return real_advance(batch, steps, name)

    real_advance = WarpBatch.advance
    monkeypatch.setattr(WarpBatch, "advance", advance)
    monkeypatch.setattr("sim2wire.train.launch.choose_backend", lambda *_: CPU)
    settings = {"envs": 4, "rollout": 4, "eval_episodes": 1, "eval_every": 16}
    result = train("furuta", steps=32, settings=settings)
    assert (result.backend, result.steps) == ("cpu", 32)
    assert read_curves(result.run)["steps"] == [16, 32]
    assert "CPU's physics. The cause: Warp CUDA error 700" in caplog.text
    with pytest.raises(RuntimeError, match="error 700"):
        train("furuta", backend="warp", steps=32, settings=settings)


def test_auto_leaves_warp_where_it_is_slower():
    assert not warp_is_faster(load_task("furuta"), 8, CPU)


@pytest.mark.parametrize(
    ("task", "options", "words"),
    [
        ("furuta", {"backend": "wrap"}, "did you mean 'warp'"),
        ("CartPole-v1", {"backend": "warp"}, "leave out --backend"),
        ("furuta", {"backend": "warp", "algo": "a3c"}, "leave out --backend"),
    ],
)
def test_what_warp_cannot_do_is_refused_before_a_run_is_made(task, options, words, tmp_path):
    with pytest.raises(InputError, match=words):
        train(task, **options)
    assert not (tmp_path / "runs").exists()
