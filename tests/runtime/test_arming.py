"""When a robot may be armed: confirmed directions, passes that expire, and a policy's success."""

import dataclasses
import json
import shutil
from datetime import date
from pathlib import Path

import pytest
from helpers import VERSION_1, at_a_terminal, edit, sim2wire
from slider import make_slider
from worn import worn

from sim2wire.export import export
from sim2wire.runtime import Policy, preflight, run
from sim2wire.spec.errors import InputError
from sim2wire.spec.interrupts import StopRequest
from sim2wire.train import train

ARM, BALANCER, FURUTA = (VERSION_1 / f"{name}.onnx" for name in ("arm", "balancer", "furuta"))
REACH = {"setpoints": {"target": [0.2, 0, 0.12]}, "seconds": 0.2}
# So slight that nothing shows it, but the mock then doesn't vouch for its own wiring.
UNCONFIRMED_ARM = {"offset": "pan", "offset_by": 0.001}
ASKING = {"yes": False}


def test_a_reversal_that_nudges_cannot_measure_is_never_called_a_pass():
    with worn("arm", {"flip": "pan"}) as (options, _):
        for _ in range(2):  # The first attempt must not be stored as a pass.
            result = run(ARM, **REACH, **options)
            assert (result.stopped_by, result.ticks) == ("not-checked", 0)
        port = options["port"]["arm"]
        said = sim2wire("preflight", ARM, "--port", port, "--calibration=calibration.json", "--yes")
    assert (
        "direction of pan (it should start by moving anticlockwise, seen from above)"
        in result.fault
    )
    assert "direction of shoulder" not in result.fault
    assert (said.returncode, "not checked" in said.stderr) == (1, True)
    assert "passed" not in said.stdout + said.stderr
    assert Path(said.stdout.split("The log is ")[1].strip().rstrip(".")).is_file()


def test_an_operator_who_sees_a_joint_go_the_wrong_way_stops_the_run():
    with (
        worn("arm", {"flip": "pan"}) as (options, _),
        at_a_terminal(lambda words: "Did pan" not in words),
    ):
        result = run(ARM, **REACH, **options | ASKING)
    assert (result.stopped_by, result.ticks) == ("preflight", 0)
    assert "pan turns backwards" in result.fault


def test_a_person_confirms_each_joint_once_for_one_robot_and_model():
    with worn("arm", UNCONFIRMED_ARM) as (options, _):
        with at_a_terminal() as asked:
            assert preflight(ARM, **options | ASKING).passed
        assert [words.split()[1] for words in asked[1:]] == ["pan", "wrist", "shoulder"]
        shutil.rmtree("state")  # The confirmations are in the calibration, and not in the pass.
        assert run(ARM, **REACH, **options).stopped_by == "time"

    with worn("arm", UNCONFIRMED_ARM) as (options, _):
        options["calibration"] = confirmed = Path("calibration.previous.json")
        mirrored = Policy.load(ARM)
        vars(mirrored.metadata.preflight.nudges["pan"])["direction"] = "anticlockwise, from below"
        assert "direction of pan" in run(mirrored, **REACH, **options).fault

        calibration = json.loads(confirmed.read_text())
        calibration["joints"]["pan"]["direction"] *= -1
        confirmed.write_text(json.dumps(calibration))
        assert "direction of pan" in run(ARM, **REACH, **options).fault


def test_confirmations_are_named_and_can_be_asked_for_again(caplog):
    caplog.set_level("INFO")
    with worn("arm", {"flip": "pan"}) as (options, _):
        with at_a_terminal():  # A wrong answer.
            assert preflight(ARM, **options | ASKING).passed
        assert preflight(ARM, **options).passed
        assert "These were confirmed earlier: pan" in caplog.text
        with at_a_terminal(lambda words: "Did pan" not in words):
            (found,) = preflight(ARM, confirm_again=True, **options | ASKING).findings
        assert (found.kind, found.names) == ("flipped", ("pan",))
        assert run(ARM, **REACH, **options).stopped_by == "not-checked"


def cart_policy(reward):
    """Return a policy for a cart with one motor and one encoder."""
    folder = make_slider("cart", f"\ndef reward(state):\n    return {reward}\n")
    toml = (folder / "robot.toml").read_text()
    toml = toml[: toml.index("[sensors.pole]")] + toml[toml.index("[actuators") :]
    (folder / "robot.toml").write_text(toml.replace("max_speed = 0.2", "max_speed = 5"))
    edit(folder / "slider.xml", 'joint="cart"/>', 'joint="cart" gear="12"/>')
    settings = {"envs": 2, "eval_episodes": 1}
    return Policy.load(export(train(folder, steps=1, settings=settings).run).policy)


GO_FORWARD = "-abs(state.position('cart') - 0.1)"
STAY_CENTRED = "-abs(state.position('cart'))"
MIRRORED_CART = {"flip": "cart", "flip_motor": "motor"}


def test_a_motor_that_is_reversed_together_with_its_encoder_is_not_driven():
    policy = cart_policy(GO_FORWARD)
    with worn("./cart", MIRRORED_CART) as (options, _):
        result = run(policy, seconds=0.1, **options)
        assert (result.stopped_by, result.ticks) == ("not-checked", 0)
        assert "direction of motor (it should start by moving toward its front)" in result.fault

        # The operator sees the motor go the wrong way until it is fixed, and then the right way.
        named = []
        for is_cured in (False, True):
            with at_a_terminal(lambda words, is_cured=is_cured: is_cured or "Did" not in words):
                (found,) = preflight(policy, fix=True, **options | ASKING).findings
            named.append((found.kind, found.part))
        assert named == [("flipped", "motor"), ("flipped", "sensor")]
        assert run(policy, seconds=0.1, **options).stopped_by == "time"


def test_a_mirror_image_that_does_the_task_as_well_needs_no_confirmation():
    policy = cart_policy(STAY_CENTRED)
    with worn("./cart", MIRRORED_CART) as (options, _):
        assert preflight(policy, **options).passed


def test_a_confirmation_ends_when_a_preflight_finds_that_channel_rewired():
    policy = cart_policy(GO_FORWARD)
    with worn("./cart", {"scale": "cart", "scale_by": 1.01}) as (options, plant):
        with at_a_terminal():
            assert preflight(policy, **options | ASKING).passed
        drive, sense = plant.drive, plant.sense
        plant.drive = lambda command: drive(command and [-command[0]])  # Its leads are swapped.
        assert "Or, equally likely" in preflight(policy, **options).findings[0].problem
        plant.sense = lambda: [-sense()[0]]  # The wrong one of the two is then changed.
        assert run(policy, seconds=0.1, at_rest=True, **options).stopped_by == "not-checked"


def test_a_sensor_that_nudges_do_not_move_is_confirmed_by_hand():
    with worn("balancer", {"flip": "imu.gyro_x"}) as (options, _):
        assert run(BALANCER, seconds=0.1, **options).stopped_by == "not-checked"
        with at_a_terminal(lambda words: "imu.gyro_x reads +0.0 rad/s" not in words):
            (found,) = preflight(BALANCER, fix=True, **options | ASKING).findings
        assert (found.kind, found.names) == ("flipped", ("imu.gyro_x",))
        with at_a_terminal() as asked:
            assert preflight(BALANCER, **options | ASKING).passed
        assert not any("imu.accel_y" in words for words in asked)  # It was confirmed before.
        assert run(BALANCER, seconds=0.1, **options).stopped_by == "time"


def test_a_pass_is_for_one_model_and_the_briefing_gives_its_date(furuta_run, furuta_file, caplog):
    caplog.set_level("INFO")
    other = Path(shutil.copytree(furuta_run, "reversed"))
    edit(other / "robot/furuta.xml", 'joint="arm"', 'joint="arm" gear="-1"')
    with worn("furuta") as (options, _):
        assert preflight(furuta_file, **options).passed
        run(furuta_file, seconds=0.02, **options)
        result = run(export(other, "reversed.onnx").policy, seconds=2, **options)
    assert f"The robot passed its preflight on {date.today()}" in caplog.text
    assert (result.stopped_by, result.ticks) == ("preflight", 0)
    assert "motor turns backwards" in result.fault


def test_a_run_that_soon_leaves_its_range_revokes_the_pass():
    with worn("furuta") as (options, plant):
        assert preflight(FURUTA, **options).passed
        drive = plant.drive
        plant.drive = lambda command: drive(command and [-command[0]])  # Its leads are swapped.
        assert run(FURUTA, seconds=5, **options).stopped_by in ("sensor", "jump")
        plant.physics.batch.qpos[:] = plant.physics.batch.qvel[:] = 0
        result = run(FURUTA, seconds=5, at_rest=True, **options)
    assert (result.stopped_by, result.ticks) == ("preflight", 0)


def test_the_briefing_gives_the_policys_success_and_a_mock_gets_only_a_warning(caplog):
    caplog.set_level("INFO")
    with worn("furuta") as (options, _):
        assert run(VERSION_1 / "furuta_dqn.onnx", seconds=0.1, **options).stopped_by == "time"
        run(FURUTA, seconds=0.1, **options)
    assert "In simulation the policy succeeded in only 0% of its episodes" in caplog.text
    success = Policy.load(FURUTA).metadata.tolerances.success
    assert f"In simulation the policy succeeded in {success:.0%} of" in caplog.text


def test_real_hardware_takes_a_failing_policy_only_with_an_option():
    with worn("furuta", lockstep=False) as (options, plant):
        firmware = plant.simulated_robot.devices["board"].firmware
        claims = dict.fromkeys(["simulated", "never_driven", "wired_as_modelled"], False)
        firmware.description = dataclasses.replace(firmware.description, **claims)
        options["stop"] = StopRequest(requested=True)
        with pytest.raises(InputError, match=r"only 0% .* --allow-low-success"):
            run(VERSION_1 / "furuta_dqn.onnx", **options)
        assert run(VERSION_1 / "furuta_dqn.onnx", allow_low_success=True, **options).ticks == 0
    assert plant.episodes == []


def test_with_no_home_folder_a_run_goes_on_without_a_log(monkeypatch):
    for name in ("HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"):
        monkeypatch.delenv(name)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    with worn("furuta") as (options, _):
        result = run(FURUTA, seconds=3, **options)
        assert (result.stopped_by, result.log) == ("time", None)
        assert "no home folder" in result.log_problem
        # Nothing could be stored, but the board itself shows that it has been moved.
        assert run(FURUTA, seconds=1, **options).stopped_by == "displaced"
    with worn("arm") as (options, _), pytest.raises(InputError, match="no home folder"):
        run(ARM, options["port"], yes=True, **REACH)
