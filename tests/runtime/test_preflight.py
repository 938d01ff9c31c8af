"""`preflight`, and what `run` does with it and with a policy's tolerances."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import BENCH_ROBOT, VERSION_1, edit, sim2wire
from worn import worn

from sim2wire.envs import load_task
from sim2wire.export import export
from sim2wire.runtime import Log, Policy, preflight, replay, run
from sim2wire.runtime.bringup.preflight.diagnosis import diagnose
from sim2wire.runtime.bringup.preflight.mistakes import WiringMistake
from sim2wire.runtime.bringup.preflight.nudges import Responses
from sim2wire.runtime.bringup.preflight.rest_pose import check_rest_pose
from sim2wire.runtime.bringup.preflight.sensor_ranges import SensorRangeCheck
from sim2wire.scaffold import new
from sim2wire.spec.errors import Fault, InputError
from sim2wire.spec.policy_file.reference_responses import Nudge, ReferenceResponses
from sim2wire.train import train


@pytest.fixture(scope="module")
def untrained(tmp_path_factory):
    """A preflight needs only the robot's description."""
    policies = {}

    def policy(robot):
        if robot not in policies:
            settings, out = {"envs": 2, "eval_episodes": 1}, tmp_path_factory.mktemp(robot)
            policies[robot] = Policy.load(
                export(train(robot, steps=1, settings=settings, out=out).run).policy
            )
        return policies[robot]

    return policy


@pytest.mark.parametrize(
    ("robot", "flaw", "named", "fixable"),
    [
        ("furuta", {"flip": "pendulum"}, ("flipped", "sensor", "pendulum"), True),
        ("furuta", {"flip_motor": "motor"}, ("flipped", "motor", "motor"), True),
        ("furuta", {"scale": "arm", "scale_by": 0.25}, ("scale", "sensor", "arm"), True),
        ("furuta", {"scale": "arm", "scale_by": 30}, ("scale", "sensor", "arm"), False),
        ("furuta", {"swap": "arm,pendulum"}, ("swapped", "sensor", "arm", "pendulum"), False),
        ("furuta", {"dead": "arm"}, ("dead", "sensor", "arm"), False),
        ("furuta", {"dead_motor": "motor"}, ("dead", "motor", "motor"), False),
        ("balancer", {"swap_motors": "left,right"}, ("swapped", "motor", "left", "right"), False),
        (
            "balancer",
            {"scale": "imu.gyro", "scale_by": 57.3},
            ("scale", "sensor", "imu.gyro_x"),
            True,
        ),
        (
            "balancer",
            {"offset": "imu.accel_x", "offset_by": 3},
            ("offset", "sensor", "imu.accel_x"),
            True,
        ),
        ("arm", {"flip": "elbow"}, ("flipped", "servo", "elbow"), True),
        ("arm", {"dead_motor": "wrist"}, ("dead", "servo", "wrist"), False),
    ],
    ids=str,
)
def test_a_mistake_is_named_and_its_fix_works(untrained, robot, flaw, named, fixable):
    with worn(robot, flaw) as (options, _):
        result = preflight(untrained(robot), fix=True, **options)
        (found,) = result.findings
        assert (found.kind, found.part, *found.names)[: len(named)] == named
        assert (result.passed, found.fixable, bool(result.calibration)) == (False, fixable, fixable)
        # An encoder that overstates its joint's travel also says that the nudges left it far off.
        # A dead one hides where they left it.
        at_rest = flaw.get("scale_by") == 30 or "dead" in flaw
        again = preflight(untrained(robot), at_rest=at_rest, **options)
    assert again.findings == [] if fixable else again.findings[0].kind == found.kind
    # Only the pendulum has nothing that a person must confirm.
    assert again.passed == (fixable and robot == "furuta")


def test_a_servo_far_from_its_zero_is_named_before_anything_moves(untrained):
    with worn("arm", {"offset": "pan", "offset_by": 0.28}) as (options, plant):
        before = json.loads(options["calibration"].read_text())["joints"]["pan"]
        (found,) = preflight(untrained("arm"), fix=True, **options).findings
        after = json.loads(options["calibration"].read_text())["joints"]["pan"]
    assert (found.kind, found.names, plant.episodes) == ("offset", ("pan",), [])
    assert (after["zero"] - before["zero"]) * before["direction"] % 4096 == pytest.approx(
        183, abs=1
    )


def test_a_position_servo_needs_its_rest_pose_even_if_the_policy_sees_only_its_speed(copy_of):
    edit(
        (folder := copy_of("arm")) / "robot.toml",
        'joint = "pan"',
        'joint = "pan"\nspeed_only = true',
    )
    robot = load_task(folder).robot
    angles = dict.fromkeys(robot.sensor_channels, 0.0) | {"pan": 1.0}
    rig = SimpleNamespace(read_channels=lambda: angles)
    assert check_rest_pose(robot, rig, holding=()).names == ("pan",)


def test_an_arm_that_has_sagged_keeps_its_calibration(untrained):
    with worn("arm", {"unheld": True}) as (options, _):
        run(
            untrained("arm"),
            seconds=3,
            dry_run=True,
            setpoints={"target": [0.2, 0, 0.12]},
            **options,
        )
        result = preflight(untrained("arm"), fix=True, **options)
    assert "isn't in its rest pose" in result.findings[0].problem
    assert (result.passed, result.calibration) == (False, None)


def test_an_arm_that_holds_where_a_run_left_it_keeps_its_calibration_and_its_pass():
    policy, far_left = VERSION_1 / "arm.onnx", {"target": [0.18, 0.07, 0.12]}
    with worn("arm") as (options, plant):
        assert run(policy, seconds=1, setpoints=far_left, **options).stopped_by == "time"
        result = preflight(policy, fix=True, **options)
        assert (result.stopped_by, result.findings, result.calibration) == ("displaced", [], None)
        assert "power off and on" in result.fault
        episodes = len(plant.episodes)
        assert run(policy, seconds=0.1, setpoints=far_left, **options).stopped_by == "time"
    assert len(plant.episodes) == episodes + 1


def test_the_loads_in_a_second_pose_show_what_the_rest_pose_hides():
    """Its upper arm stands upright, so at rest its shoulder and its elbow bear the same load."""
    new("desk", Path(__file__).parents[2] / "examples/desk_arm.urdf", servos="STS3215")
    settings = {"envs": 2, "eval_episodes": 1}
    policy = Policy.load(export(train("desk", steps=1, settings=settings).run).policy)
    with worn("desk", {"offset": "pan", "offset_by": 0.001}) as (options, _):
        (unchecked,) = preflight(policy, **options).unchecked
    assert unchecked.startswith("the direction of pan")
    for flaw, named in [
        ({"flip": "shoulder"}, ("flipped", "shoulder")),
        ({"flip": "elbow"}, ("flipped", "elbow")),
        ({"dead_motor": "elbow"}, ("dead", "elbow")),  # It falls far from its goals.
        ({"swap": "shoulder,elbow"}, ("swapped", "shoulder", "elbow")),
    ]:
        with worn("desk", flaw) as (options, _):
            (found,) = preflight(policy, **options).findings
        assert (found.kind, *found.names) == named


@pytest.mark.parametrize("seed", [12, 13, 14, 15])
@pytest.mark.parametrize("loss", ["drop", "corrupt"])
def test_a_lossy_link_is_not_taken_for_a_wrong_encoder_and_hides_none(loss, seed):
    policy = VERSION_1 / "furuta.onnx"
    with worn("furuta", {loss: 0.05}, seed=seed) as (options, _):
        result = preflight(policy, fix=True, **options)
    assert (result.passed, result.findings, result.calibration) == (True, [], None)
    with worn("furuta", {loss: 0.05, "scale": "arm", "scale_by": 0.5}, seed=seed) as (options, _):
        (found,) = preflight(policy, **options).findings
    assert (found.kind, found.names) == ("scale", ("arm",))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("loss", ["drop", "corrupt"])
def test_a_healthy_arm_passes_over_a_lossy_bus(loss, seed):
    with worn("arm", {loss: 0.05}, seed=seed) as (options, _):
        assert preflight(VERSION_1 / "arm.onnx", **options).passed


def test_a_link_that_spoils_every_nudge_is_blamed():
    with worn("furuta", {"drop_to_device": 0.45}) as (options, _):
        result = preflight(VERSION_1 / "furuta.onnx", fix=True, **options)
    assert (result.stopped_by, result.findings, result.calibration) == ("link", [], None)


def test_a_preflight_does_not_arm_again_after_an_unplug():
    with worn("furuta", {"unplug_at_s": 0.05, "lasts_s": 0.2}) as (options, plant):
        result = preflight(VERSION_1 / "furuta.onnx", **options)
    assert (result.stopped_by, len(plant.episodes)) == ("link", 1)


def test_every_command_of_a_preflight_is_in_its_log():
    with worn("furuta", periods=(periods := [])) as (options, _):
        log = Log(preflight(VERSION_1 / "furuta.onnx", **options).log)
    sent = [tick["action"]["motor"] for tick in log if tick["sent"]]
    applied = [each.command[0] for each in periods if each.armed]
    assert list(filter(None, sent)) == list(filter(None, applied)) == [1] * 4 + [-1] * 4
    assert (log.header["purpose"], log.ending["stopped_by"]) == ("preflight", "time")
    with pytest.raises(InputError, match="no policy ran"):
        replay(log.path, VERSION_1 / "furuta.onnx")


def test_a_nudge_stops_when_a_sensor_that_is_not_an_encoder_leaves_its_range():
    ranges = SensorRangeCheck(BENCH_ROBOT, ["wheel", "supply"])
    ranges.check([0, -1], armed=True)  # It may be reversed, which the diagnosis reports.
    ranges.check([0, 12], armed=False)
    ranges.check([0, 21], armed=False)
    with pytest.raises(Fault, match="supply reached 21 during a nudge, outside its range of 0 to"):
        ranges.check([0, 21], armed=True)


def many_levers(count, members=24):
    """A robot of that many motors, each of which moves its own encoder and the next one."""
    wheel = BENCH_ROBOT.sensors["wheel"]
    robot = BENCH_ROBOT.model_copy(
        update={
            "sensors": {f"e{index}": wheel for index in range(count)},
            "actuators": {f"m{index}": BENCH_ROBOT.actuators["left"] for index in range(count)},
        }
    )
    responses = (
        (np.eye(count) + 0.4 * np.eye(count, k=1))[..., None] * [1, 3, 5, 6, 6, 6, 6, 6] / 10
    )
    gains = np.linspace(0.8, 1.2, members)[:, None, None, None]
    expected = ReferenceResponses.model_construct(
        nudges=dict.fromkeys(robot.actuators, Nudge(size=1, ticks=2)),
        rest=np.zeros((members, count)),
        answers=gains * responses,
    )
    return robot, expected, Responses(np.zeros(count), np.zeros(count), responses)


def test_a_swap_is_named_among_128_motors_and_a_stop_ends_the_search():
    robot, expected, measured = many_levers(128)
    measured.answers[[5, 77]] = measured.answers[[77, 5]]
    with pytest.raises(ZeroDivisionError):
        diagnose(robot, expected, measured, lambda: 1 / 0)
    assert diagnose(robot, expected, measured).mistakes == [
        WiringMistake("swapped", "motor", ("m5", "m77"), 0)
    ]


def test_run_has_one_small_preflight_for_each_pairing(furuta_policy):
    with worn("furuta", periods=(periods := [])) as (options, plant):
        run(furuta_policy, seconds=0.1, **options)
        nudged = [each for each in periods if each.armed][: plant.episodes[0].ticks - 2]
        assert np.abs([each.command for each in nudged]).max() == 1
        assert np.abs([each.sensors for each in nudged]).max() < 0.5
        run(furuta_policy, seconds=0.1, **options)
    assert len(plant.episodes) == 3


def test_run_stops_at_a_failed_preflight_and_balances_once_it_is_fixed(furuta_file):
    with worn("furuta", {"flip": "pendulum"}) as (options, plant):
        refused = run(furuta_file, seconds=10, **options)
        assert (refused.stopped_by, refused.ticks) == ("preflight", 0)
        assert "pendulum reads backwards" in refused.fault
        arguments = "preflight", furuta_file, "--port", options["port"]["board"]
        assert sim2wire(*arguments).returncode == 2  # There is no terminal to ask at.
        assert preflight(furuta_file, **options).calibration is None
        said = json.loads(sim2wire(*arguments, "--yes", "--fix", "--json").stdout)
        assert run(furuta_file, seconds=10, **options).stopped_by == "time"
    assert plant.episodes[-1].success
    with (
        worn("furuta") as (options, _),
        pytest.raises(InputError, match="holds corrections for the device"),
    ):
        run(furuta_file, calibration=said["calibration"], **options)


@pytest.mark.real_time
def test_run_refuses_a_link_that_is_slower_than_the_policy_tolerates(furuta_file):
    policy = Policy.load(furuta_file)
    policy.metadata.tolerances.limits["delay_s"] = 0, 0.004
    with worn("furuta", {"delay_s": 0.003}, lockstep=False) as (options, plant):
        result = run(policy, **options)
    assert (result.stopped_by, plant.episodes) == ("slow-link", [])
    assert "the policy tolerates only 4 ms" in result.fault


def test_run_reports_inputs_that_leave_their_range(furuta_file):
    policy = Policy.load(furuta_file)
    with worn("furuta") as (options, _):
        assert run(policy, seconds=3, **options).out_of_range == {}
        policy.metadata.tolerances.inputs["pendulum"] = -1, 1
        assert run(policy, seconds=3, **options).out_of_range["pendulum"] > 50
