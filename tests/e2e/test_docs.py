"""Check that the docs agree with the code. test_doc_examples.py runs their examples."""

import configparser
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest
from helpers import doc_text, sim2wire

from sim2wire.envs.mock_robot.faults import RobotFaults
from sim2wire.hardware.mcu.messages import Kind, Message
from sim2wire.hardware.mock.faults import Faults
from sim2wire.hardware.servo_bus.driver import ServoBusDriver
from sim2wire.hardware.servo_bus.servo_config import Servo
from sim2wire.sensors.encoder.schema import Encoder
from sim2wire.sensors.imu.schema import Imu
from sim2wire.spec.calibration import (
    BoardCalibration,
    Calibration,
    Confirmation,
    JointCalibration,
    SensorCorrection,
)
from sim2wire.spec.channels import Actuator, JointChannel, SensorChannel
from sim2wire.spec.driver import Driver
from sim2wire.spec.errors import FaultCause
from sim2wire.spec.identified import Identified, JointFit, MotorFit
from sim2wire.spec.robot import FeatureSettings, GuardLimits, StartSettings
from sim2wire.spec.robot_file import Pushes, Randomise, RobotFile, SetpointSampling, Simulation
from sim2wire.spec.setpoints import Setpoint
from sim2wire.train.algorithms.registry import ALGORITHMS
from sim2wire.train.config import Schedule

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_example_tests_pass_with_the_plugin(furuta_file):
    shutil.copy(furuta_file, "pendulum.onnx")
    shutil.copy(ROOT / "examples/test_pendulum.py", ".")
    finished = subprocess.run([sys.executable, "-m", "pytest"], capture_output=True, text=True)
    assert "3 passed" in finished.stdout, finished.stdout


def test_the_service_waits_for_its_operator_and_never_restarts():
    unit = configparser.ConfigParser()
    unit.read(ROOT / "examples/sim2wire.service")
    _, *arguments = unit["Service"]["ExecStart"].split()
    assert (unit["Service"]["Restart"], arguments[-1]) == ("no", "--arm-on-signal")
    assert (
        "Can't read /opt/sim2wire/policy.onnx"
        in sim2wire(*arguments[:3], "absent", *arguments[4:]).stderr
    )


def test_the_service_runs_as_the_user_who_has_the_calibration():
    unit = configparser.ConfigParser()
    unit.read(ROOT / "examples/sim2wire.service")
    assert "User" in unit["Service"]
    assert not {"dynamicuser", "environment"} & set(unit["Service"])


def test_every_cause_of_a_stop_is_documented():
    page = doc_text("stop-causes.md")
    assert [cause for cause in get_args(FaultCause) if f"| `{cause}` |" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_has_a_target(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)", page.read_text()):
        headings = re.findall(r"(?m)^#+ (.*)", (page.parent / (target or page.name)).read_text())
        assert anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings]


@pytest.mark.parametrize(
    ("page", "records"),
    [
        ("training-settings.md", [Schedule, *(each.config for each in ALGORITHMS.values())]),
        ("mock-faults.md", [Faults, RobotFaults]),
        (
            "calibration-file.md",
            [Calibration, JointCalibration, BoardCalibration, SensorCorrection, Confirmation],
        ),
        ("identified-toml.md", [Identified, JointFit, MotorFit]),
        (
            "robot-toml.md",
            [
                RobotFile,
                Encoder,
                Imu,
                FeatureSettings,
                Pushes,
                Actuator,
                ServoBusDriver,
                Driver,
                Servo,
                Setpoint,
                SetpointSampling,
                StartSettings,
                GuardLimits,
                Simulation,
                Randomise,
            ],
        ),
    ],
)
def test_every_key_is_documented(page, records):
    keys = {key for record in records for key in record.model_fields}
    assert {key for key in keys if not re.search(rf"[`\[.]{key}[`\].=]", doc_text(page))} == set()


def test_every_algorithm_is_in_the_guide_and_the_help():
    listed = "".join(sim2wire("train", "--help").stdout.split())
    assert [
        x for x in ALGORITHMS if f"`{x}`" not in doc_text("choose-a-method.md") or x not in listed
    ] == []


def test_the_protocols_example_is_what_the_code_sends():
    assert Message(Kind.READ, 1).to_frame().hex(" ").upper() in doc_text("protocol.md")


@pytest.mark.parametrize("fields", [SensorChannel.__annotations__, JointChannel.__annotations__])
def test_every_field_of_a_channel_is_documented(fields):
    assert [x for x in fields if f"`{x}`" not in doc_text("plug-in-interfaces.md")] == []


def test_the_files_that_the_architecture_page_names_exist():
    paths = re.findall(r"`((?:\w+/)+\w+\.py)`", doc_text("architecture.md"))
    assert len(paths) > 5
    missing = [x for x in paths if not (ROOT / "sim2wire" / x.replace("MAKE", "feetech")).exists()]
    assert missing == []
