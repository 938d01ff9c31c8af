"""Trained, exported and run over a real pty, judged by the device's own state."""

import os
import signal
from contextlib import closing

import numpy as np
import pytest
import torch
from helpers import BenchPlant, served

from sim2wire.envs import MockDevice, load_task
from sim2wire.export import export
from sim2wire.hardware.link import SerialLink
from sim2wire.runtime import Log, run
from sim2wire.spec.errors import InputError
from sim2wire.train import train
from sim2wire.train.runs.run_folder import RunFolder


@pytest.mark.parametrize(
    ("task", "algo", "until", "needed", "seconds"),
    [
        ("CartPole-v1", "ppo", 500, 475, 50),
        ("CartPole-v1", "dqn", 500, 475, 50),
        ("Pendulum-v1", "ddpg", -170, -200, 400),
        ("InvertedPendulum-v5", "ddpg", 1000, 950, 120),
        ("InvertedPendulum-v5", "ppo", 1000, 950, 120),
    ],
)
def test_gymnasium_tasks_reach_their_scores(task, algo, until, needed, seconds):
    trained = RunFolder.open(train(task, algo=algo, until=until, device="cpu").run)
    plant = load_task(task).make_plant(seed=1)
    with served(plant) as (port, periods):
        result = run(export(trained.path).policy, port, seconds=seconds, yes=True)
    assert (result.stopped_by, result.missed) == ("time", 0)
    assert np.mean([each.score for each in plant.episodes if each.finished]) >= needed

    driven = [each for each in periods if each.armed][1:]  # Arming comes before the first reading.
    assert len(driven) == result.ticks
    controller = trained.controller(trained.task())[1]
    sensors = torch.tensor([each.sensors for each in driven])
    expected = controller(sensors, controller.initial_state(len(driven)))[0].reshape(
        len(driven), -1
    )
    low, high = plant.robot.actuators[next(iter(plant.robot.actuators))].range
    np.testing.assert_allclose(
        [each.command for each in driven], expected, atol=1e-5 * (high - low)
    )


@pytest.mark.parametrize(("algo", "discrete"), [("ppo", False), ("ppo", True), ("dqn", True)])
def test_the_other_algorithms_balance_the_pendulum(algo, discrete):
    settings = {"discrete": discrete, "until_success": 1, "eval_episodes": 100}
    trained = train("furuta", algo=algo, until=380, settings=settings, device="cpu")
    plant = load_task("furuta").make_plant(seed=1)
    with served(plant) as (port, periods):
        run(export(trained.run).policy, port, seconds=10, yes=True, preflight=False)
    assert plant.episodes[0].success
    assert ({each.command[0] for each in periods} <= {-4, -1.5, 0, 1.5, 4}) == discrete


def test_the_device_applies_the_controllers_commands_tick_for_tick(furuta_run, furuta_file):
    with served(load_task("furuta").make_plant(seed=2)) as (port, periods):
        ticks = list(Log(run(furuta_file, port, seconds=10, yes=True, preflight=False).log))
    driven = [each for each in periods if each.armed][1:]
    observation, state, action = (
        np.float32([list(tick[group].values()) for tick in ticks])
        for group in ("observation", "state", "action")
    )
    assert [each.command for each in driven] == action.tolist()
    assert len(driven) == 500

    sensors = np.array([each.sensors for each in driven])
    np.testing.assert_allclose(np.exp(1j * observation[:, :2]), np.exp(1j * sensors), atol=1e-5)
    np.testing.assert_allclose(observation[1:, 2:4], np.diff(sensors, axis=0), atol=1e-5)
    folder = RunFolder.open(furuta_run)
    trained = folder.controller(folder.task())[1](torch.tensor(observation), torch.tensor(state))[0]
    np.testing.assert_allclose(action, trained, atol=8e-5)


def test_a_second_run_balances_although_the_pendulum_still_swings(furuta_policy):
    plant = load_task("furuta").make_plant(seed=3)
    with served(plant) as (port, periods):
        run(furuta_policy, port, seconds=10, yes=True, preflight=False)
        between = len(periods)
        run(furuta_policy, port, seconds=10, yes=True, preflight=False)
    assert np.ptp([each.sensors[1] for each in periods[between : between + 100]]) > 3
    assert [each.success for each in plant.episodes] == [True, True]


def test_it_balances_on_a_board_that_was_reset_mid_swing(furuta_policy):
    plant = load_task("furuta").make_plant(seed=4)
    plant.physics.batch.qpos[0] = [1.0, 2.0]
    with served(plant) as (port, periods):
        run(furuta_policy, port, seconds=10, yes=True, preflight=False)
    at_rest = next(each for each in periods if each.armed)
    assert at_rest.sensors[1] == pytest.approx(-2, abs=0.02)
    assert plant.episodes[0].success


def test_another_robot_is_never_armed(furuta_policy):
    refused = pytest.raises(InputError, match="Pendulum-v1 on the device and furuta in the policy")
    with served(load_task("Pendulum-v1").make_plant(0), lockstep=False) as (port, periods), refused:
        run(furuta_policy, port, yes=True)
    assert not any(each.armed for each in periods)


def test_a_port_in_use_is_left_alone(furuta_policy):
    refused = pytest.raises(InputError, match="Another program is using")
    with served(BenchPlant()) as (port, _), closing(SerialLink(port, 9600)), refused:
        run(furuta_policy, port, yes=True)


def test_a_mock_in_another_process_passes_on_its_errors():
    with MockDevice("furata") as device, pytest.raises(InputError, match="did you mean"):
        device.finish()


def test_ctrl_c_stops_the_device_and_then_the_script(furuta_policy):
    plant = load_task("furuta").make_plant(0)
    drive = plant.drive
    plant.drive = lambda command: (drive(command), command and os.kill(os.getpid(), signal.SIGINT))
    with served(plant) as (port, periods), pytest.raises(KeyboardInterrupt):
        run(furuta_policy, port, yes=True)
    assert [each.finished for each in plant.episodes] == [True]
    assert not periods[-1].armed
