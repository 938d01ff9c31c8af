"""Tests of `new`, `check` and `view`, on the kinds of model that users really have."""

import errno
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock
from xml.sax.saxutils import quoteattr

import mujoco
import numpy as np
import pytest
import torch
from helpers import edit, follow, sim2wire
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import least_squares

from sim2wire.analysis import check, view
from sim2wire.envs import load_task
from sim2wire.firmware import firmware
from sim2wire.scaffold import new
from sim2wire.spec.errors import InputError, Sim2WireError

ROOT = Path(__file__).parents[2]
ARM = ROOT / "examples/desk_arm.urdf"
CORNERS = ["0 0 0", "0.05 0 0", "0 0.05 0", "0 0 0.05"]
TEXT_STL = "solid t\n{}endsolid\n".format(
    "".join(
        "facet normal 0 0 0\nouter loop\n{}endloop\nendfacet\n".format(
            "".join(f"vertex {CORNERS[x]}\n" for x in face)
        )
        for face in ((0, 2, 1), (0, 1, 3), (0, 3, 2), (1, 2, 3))
    )
)
BALL = '<collision><geometry><sphere radius="0.04"/></geometry></collision>'
LIMIT = '<limit lower="-1" upper="1" effort="2" velocity="5"/>'


def write(path, text, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, **{"encoding": "utf-8"} | options)
    return Path(path)


def urdf_joint(name, kind, parent, more=LIMIT, shape=BALL, at="0 0 0.1"):
    return (
        f'<link name="{name}">{shape}</link><joint name="{name}" type="{kind}"><axis xyz="0 1 0"/>'
        f'<parent link="{parent}"/><child link="{name}"/><origin xyz="{at}"/>{more}</joint>'
    )


def mesh(part, address):
    return f'<{part} name="same"><geometry><mesh filename="{address}"/></geometry></{part}>'


def one_joint(joint='name="j" range="-60 60"', rest=""):
    body = (
        f'<body pos="0 0 1"><joint axis="0 1 0" {joint}/><geom size="0.05" pos="0.1 0 0"/></body>'
    )
    return write("m.xml", f"<mujoco><worldbody>{body}</worldbody>{rest}</mujoco>")


def test_the_tutorial_runs_as_it_is_written():
    quicker = "--out runs/so101 --steps 300000 --set eval_every=300000"
    fewer = "sed -i 's/TRIALS = 5/TRIALS = 1/' so101/test_so101.py; pytest"
    said = follow(
        "first-robot.md", {"SO101/scene.xml": ARM, "--out runs/so101": quicker, "pytest": fewer}
    )
    assert "2 passed" in said
    errors_m = re.findall(r"mean error \w+ ([\d.]+\d)", said)
    assert len(errors_m) == 3
    assert max(map(float, errors_m)) < 0.02


def test_every_corner_of_the_target_box_can_be_reached():
    task = load_task(new("r", ARM).folder)
    model, data = task.model.model, mujoco.MjData(task.model.model)
    limits = np.array([each.range for each in task.robot.actuators.values()]).T

    def miss(angles, corner):
        data.qpos[:] = angles
        mujoco.mj_kinematics(model, data)
        return data.body("tool").xpos - corner

    ranges = list(task.robot.setpoint_ranges.values())
    assert min(high - low for low, high in ranges) > 0.08
    for corner in np.array(np.meshgrid(*ranges)).reshape(3, -1).T:
        assert (
            np.abs(least_squares(miss, np.zeros(3), bounds=limits, args=[corner]).fun).max() < 1e-3
        )


def test_a_ros_package_saved_on_windows_is_read_completely():
    write("dépôt main/meshes/visual/link.STL", TEXT_STL)
    write("dépôt main/meshes/collision/link.stl", TEXT_STL.replace("0.05", "0.03"))
    write("dépôt main/meshes/skin.dae", "<COLLADA/>")
    shapes = (
        mesh("visual", "package://bot_description/meshes/visual/link.STL")
        + mesh("visual", "package://bot_description/meshes/skin.dae")
        + mesh("collision", r"..\meshes\collision\link.stl")
    )
    joints = (
        urdf_joint("lift", "prismatic", "base", shape=shapes)
        + urdf_joint("jaw", "revolute", "lift")
        + urdf_joint("other_jaw", "revolute", "jaw", LIMIT + '<mimic joint="jaw"/>')
    )
    text = f'<?xml version="1.0"?>\n<robot name="r">\n<link name="base"/>{joints}\n</robot>\n'
    source = write("dépôt main/urdf/r.urdf", text, encoding="utf-8-sig", newline="\r\n")
    made = new("mon bras é", source)
    assert (made.joints, made.floating) == (["lift", "jaw"], False)
    assert "skin.dae (visual)" in made.advice[0]
    shutil.rmtree("dépôt main")
    task = load_task(made.folder)
    assert (task.robot.name, task.robot.joint_channels["lift"].unit) == ("mon_bras_e", "m")
    assert len(set(task.model.model.geom_rbound[task.model.model.geom_dataid >= 0])) == 2


def test_includes_unnamed_parts_and_actuators_in_another_order():
    write("parts/shapes/t.stl", TEXT_STL.replace("solid t", "solid"))
    write(
        "parts/body.xml",
        '<mujoco><asset><mesh file="t.stl"/></asset><worldbody><body pos="0 0 1">'
        '<joint name="a" axis="0 0 1" armature="0.01"/><geom type="mesh" mesh="t"/>'
        '<body pos="0 0 0.2"><joint armature="0.01"/><geom size="0.01"/></body>'
        '<body><joint name="b" axis="0 0 1" armature="0.001"/><geom size="0.05"/></body>'
        "</body></worldbody>"
        '<actuator><motor joint="b" ctrlrange="-2 2"/><velocity joint="a" kv="0.01"/></actuator>'
        "</mujoco>",
    )
    scene = '<mujoco><compiler meshdir="parts/shapes"/><include file="parts/body.xml"/></mujoco>'
    task = load_task(new("r", write("scene.xml", scene)).folder)
    found = {name: (each.kind, each.unit) for name, each in task.robot.actuators.items()}
    assert found == {"a": ("velocity", "rad/s"), "b": ("effort", "Nm")}
    env = task.make_env(1, 0)
    env.reset()
    for _ in range(3):  # The first command is delayed.
        env.step(torch.tensor([[0.0, 0.01]]))
    assert env.physics.batch.joint("b").qvel[0, 0] > 0.1


def test_a_robot_on_wheels_floats_and_drives_forwards():
    endless = '<limit lower="-1e16" upper="1e16" effort="1" velocity="20"/>'
    wheels = "".join(
        urdf_joint(f"w{index}", "revolute", "base", endless, at=f"{x} {y} -0.05")
        for index, (x, y) in enumerate([(0.1, 0.1), (0.1, -0.1), (-0.1, 0.1), (-0.1, -0.1)])
    )
    base = urdf_joint("base", "fixed", "footprint", "", at="0 0 0.09")
    source = write(
        "r.urdf",
        f'<robot name="r"><link name="footprint"/>{base}{wheels}<gazebo><a:b/></gazebo></robot>',
    )
    made = new("r", source)
    assert made.floating
    assert {"imu.gravity_z", "speed", "turn"} <= check(made.folder).features.keys()
    env = load_task(made.folder).make_env(1, 0)
    env.reset()
    assert env.physics.batch.qpos[0, 2] == pytest.approx(0, abs=1e-3)
    for _ in range(50):
        env.step(torch.full((1, 4), 10.0))
    assert env.physics.batch.qvel[0, 0] == pytest.approx(0.4, rel=0.2)
    assert not new("fixed", source, base="fixed").floating


@pytest.mark.parametrize(
    ("drive", "unit"), [("torque", "Nm"), ("voltage", "V"), ("velocity", "rad/s")]
)
def test_each_drive_turns_its_joint_forwards(drive, unit):
    source = one_joint(rest='<option gravity="0 0 0"/><actuator><position joint="j"/></actuator>')
    task = load_task(new("r", source, drive=drive).folder)
    actuator, plant = task.robot.actuators["j"], task.make_plant(0)
    plant.drive([actuator.range[1] / 2])
    plant.advance(0.1)
    assert (actuator.unit, plant.sense()[0] > 10) == (unit, True)


def test_an_arm_that_would_sag_is_held_while_its_encoders_are_zeroed():
    made = new("r", ARM, drive="voltage")
    assert "hold it there" in made.advice[-1]
    plant = load_task(made.folder).make_plant(0)
    for command in (None, [0, 0, 0], None):
        plant.drive(command)
        plant.end_period()
        plant.advance(1)
        assert any(plant.sense()) == bool(command)
    edit(made.folder / "robot.toml", "held = true", "")
    with pytest.raises(InputError, match="shoulder falls from the rest pose"):
        load_task(made.folder)


def test_the_rezeroed_model_moves_as_the_original_did():
    text = """<mujoco><worldbody><frame euler="0 20 30" pos="0 0 1">
        <body euler="10 0 0" pos="0.1 0 0">
        <joint name="a" axis="0 1 0" pos="0.1 0 0.1" range="30 120" ref="10"/>
        <joint name="b" axis="1 0 0" pos="0 0.1 0" range="-60 60"/><geom size="0.05"/>
        <body name="end" pos="0.2 0 0"><joint name="c" type="slide" axis="0 1 1" range="0.1 0.3"/>
        <geom size="0.05"/></body></body></frame></worldbody>
        <tendon><fixed range="1 3"><joint joint="a" coef="2"/></fixed></tendon></mujoco>"""
    made = new("r", write("m.xml", text), rest={"b": 0.5})
    before, after = (mujoco.MjModel.from_xml_path(x) for x in ("m.xml", "r/model.xml"))
    rest, moved = np.array([np.radians(75), 0.5, 0.2]), np.array([0.3, -0.4, 0.05])
    assert "'a' at 1.31, 'b' at 0.5, 'c' at 0.2" in made.advice[0]
    assert after.jnt_range == pytest.approx(before.jnt_range - rest[:, None], abs=1e-5)
    assert after.tendon_range == pytest.approx(before.tendon_range - 2 * rest[0], abs=1e-4)
    places = []
    for model, qpos in ((before, rest + moved), (after, moved)):
        data = mujoco.MjData(model)
        data.qpos[:] = qpos
        mujoco.mj_kinematics(model, data)
        places.append(np.concatenate([data.body("end").xpos, data.body("end").xmat]))
    assert places[0] == pytest.approx(places[1], abs=1e-4)


AWKWARD_NAMES = [
    '"); import os #',
    "a\n[x]\\",
    "*/ int x; /*",
    "dt",
    "1st  # é",
    "\\g<0>",
    "{0}%s'",
    "x" * 80,
]


@settings(max_examples=12)
@given(st.lists(st.sampled_from(AWKWARD_NAMES), min_size=1, max_size=3).map("".join))
def test_a_name_from_a_model_stays_text(tmp_path_factory, name):
    folder = new(
        tmp_path_factory.mktemp("r"), one_joint(f'name={quoteattr(name)} range="-60 60"')
    ).folder
    ((channel, encoder),) = load_task(folder).robot.joint_channels.items()
    assert re.fullmatch(r"[A-Za-z]\w{0,30}", channel, re.ASCII)
    assert encoder.joint == mujoco.MjModel.from_xml_path("m.xml").joint(0).name
    firmware(folder, out=folder / "sketch")
    assert f"SENSOR_{channel}," in (folder / "sketch/robot.h").read_text()


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("", {}, "not valid XML"),
        ("<sdf/>", {}, "neither MJCF nor URDF"),
        ("<robot><xacro:include/></robot>", {}, "Expand it first"),
        (f"<robot>{urdf_joint('j', 'revolute', 'a', '<limit/>')}</robot>", {}, "'j' no travel"),
        (
            f'<robot><link name="a">{mesh("visual", "package://p/a.stl")}</link></robot>',
            {},
            "p/a.stl",
        ),
        (
            '<mujoco><asset><mesh file="gone.stl"/></asset></mujoco>',
            {},
            "gone.stl, which is missing",
        ),
        ("<mujoco><wrong/></mujoco>", {}, "MuJoCo can't load"),
        ("<mujoco/>", {}, "nothing to drive"),
        (None, {"servos": "sts3125"}, "did you mean 'STS3215'?"),
        (None, {"tip": "tol"}, "did you mean 'tool'?"),
        (None, {"rest": {"pan": 90}}, "moves from -1.5 to 1.5"),
    ],
)
def test_a_model_that_cannot_be_used_is_named_and_nothing_is_written(text, options, words):
    with pytest.raises(InputError, match=re.escape(words)):
        new("r", ARM if text is None else write("m.xml", text), **options)
    assert not Path("r").exists()


def test_a_floating_robot_is_sized_by_its_base_and_not_by_its_last_body():
    legs = "".join(
        f'<body pos="{x} {y} 0"><joint axis="0 1 0" range="-40 40"/>'
        '<geom type="capsule" size="0.01" fromto="0 0 0 0 0 -0.3"/>'
        '<body pos="0 0 -0.3"><geom size="0.02"/></body></body>'
        for x in (-0.2, 0.2)
        for y in (-0.1, 0.1)
    )
    trunk = f'<body><geom type="box" size="0.2 0.1 0.03"/>{legs}</body>'
    model = write("m.xml", f"<mujoco><worldbody>{trunk}</worldbody></mujoco>")
    folder = new("dog", model, base="floating").folder
    lowest_m = float(re.search(r"LOWEST_M = (.*)", (folder / "task.py").read_text())[1])
    assert lowest_m == pytest.approx(0.32 / 2, abs=0.02)
    top_speed = load_task(folder).robot.setpoint_ranges["speed"][1]
    assert top_speed == pytest.approx(0.3 * (9.81 * 0.3) ** 0.5, abs=0.03)


@pytest.mark.parametrize("existed", [False, True])
def test_a_full_disk_leaves_no_part_of_a_folder(existed, monkeypatch):
    """The scratch folder is on another disk, which has room."""
    model, folder, copy_file = one_joint(), Path("robots/lever"), shutil.copyfile
    if existed:
        folder.mkdir(parents=True)
    copies_that_fit = iter(range(2))

    def fill_up(source, target, **options):
        copy_file(source, target, **options)
        if next(copies_that_fit, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    def rename(source, target, rename=os.rename):
        if Path.cwd() not in Path(source).absolute().parents:
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copyfile", fill_up)
        patch.setattr(os, "rename", rename)
        with pytest.raises(Sim2WireError, match="No space left"):
            new(folder, model)
    assert folder.parent.exists() == existed
    assert list(folder.parent.rglob("*")) == ([folder] if existed else [])
    assert len(list(new(folder, model).folder.iterdir())) == 4


def test_a_folder_in_use_is_left_alone():
    write("r/task.py", "mine")
    done = sim2wire("new", "r", "--from", ARM, "--json")
    assert (done.returncode, [*Path("r").iterdir()]) == (2, [Path("r/task.py")])
    assert "in use" in json.loads(done.stdout)["error"]


def test_view_plays_a_policy_in_a_window_and_says_when_there_is_no_screen(furuta_file):
    no_display = {key: value for key, value in os.environ.items() if "DISPLAY" not in key}
    with (
        mock.patch.dict(os.environ, no_display, clear=True),
        pytest.raises(Sim2WireError, match="no screen"),
    ):
        view("arm")
    if not (shutil.which("xvfb-run") or os.environ.get("CI")):
        pytest.skip("it needs xvfb")
    views = f"view({str(furuta_file)!r}, seconds=0.1).ticks, view('arm', seconds=0.06).ticks"
    command = [
        "xvfb-run",
        "-a",
        sys.executable,
        "-c",
        f"from sim2wire.analysis import view; print({views})",
    ]
    assert subprocess.check_output(command, env=no_display, text=True) == "5 3\n"
