"""The names of a policy's state, and its list of plug-ins."""

import pytest
from helpers import VERSION_1

from sim2wire.envs import load_task
from sim2wire.runtime import Policy
from sim2wire.runtime.guard.tilt import TiltCheck
from sim2wire.spec.errors import Fault, InputError
from sim2wire.spec.limits import Limits
from sim2wire.spec.policy_file.metadata import Metadata
from sim2wire.spec.policy_file.plugins import require_plugins
from sim2wire.spec.validation import validate

GRAVITY = ["imu.gravity_x", "imu.gravity_y", "imu.gravity_z"]


def test_each_column_of_a_state_has_a_name_and_gravity_comes_first():
    pipeline = load_task("quadruped").observation_pipeline()
    names = pipeline.state_names
    assert len(set(names)) == len(pipeline.state_spans)
    assert names[:3] == GRAVITY
    assert "phase.sin" in names


def test_a_format_1_state_gets_names_for_its_gravity():
    assert Policy.load(VERSION_1 / "balancer.onnx").metadata.state_names[:4] == [*GRAVITY, "3"]


def test_the_guard_finds_gravity_by_its_name():
    check = TiltCheck(Limits.of(load_task("balancer").robot), ["other", *GRAVITY])
    check.check([0, 0, 0, -1])
    with pytest.raises(Fault, match="has fallen"):
        check.check([0, 0, -1, 0])


def test_a_state_without_the_gravity_that_the_guard_needs_is_refused():
    data = Policy.load(VERSION_1 / "balancer.onnx").metadata.model_dump(mode="json")
    data["state_names"][2] = "other"
    with pytest.raises(InputError, match="no estimate of gravity from the sensor imu"):
        validate(Metadata, data, "policy.onnx")


@pytest.mark.parametrize("package", ["x; rm -rf ~", "--index-url=elsewhere", "x\n"])
def test_a_file_cant_put_its_own_command_in_the_advice_to_install(package):
    plugins = [{"group": "sim2wire.sensors", "name": "sonar", "package": package}]
    with pytest.raises(
        InputError, match=r"list of plug-ins in policy\.onnx: 0: string should match"
    ) as error:
        require_plugins({"plugins": plugins}, "policy.onnx")
    assert "pip install" not in str(error.value)
