"""`Robot.diff` and `Robot.fingerprint`."""

import pytest
from helpers import edit
from hypothesis import given
from hypothesis import strategies as st

from sim2wire.spec.robot_file import BUNDLED, load_robot_file

ARM = load_robot_file(BUNDLED["arm"] / "robot.toml")


@pytest.mark.parametrize(
    ("old", "new", "key", "scope"),
    [
        ('joint = "pan"', 'joint = "wrist"', "sensors.pan.joint", "interface"),
        (
            '"STS3215" }',
            '"STS3215", max_lead = 0.1 }',
            "buses.arm.servos.pan.max_lead",
            "controller",
        ),
        ("max_rate = 3", "max_rate = 2", "actuators.pan.max_rate", "controller"),
        ("id = 1", "id = 9", "buses.arm.servos.pan.id", "deployment"),
        ("rate_hz", "guard.missed_ticks = 5\nrate_hz", "guard.missed_ticks", "deployment"),
    ],
)
def test_a_difference_is_found_with_its_scope(copy_of, old, new, key, scope):
    edit(path := copy_of("arm") / "robot.toml", old, new)
    other = load_robot_file(path)
    assert [(each.key, each.scope) for each in ARM.diff(other)] == [(key, scope)]
    assert bool(ARM.diff(other, "interface")) == (scope == "interface")
    assert ARM.fingerprint != other.fingerprint


@given(st.permutations(list(ARM.sensors)))
def test_order_and_simulation_make_no_difference(order):
    other = ARM.without_simulation().model_copy(
        update={"sensors": {x: ARM.sensors[x] for x in order}}
    )
    assert (ARM.diff(other), ARM.fingerprint) == ([], other.fingerprint)
