"""Install as users do, in fresh environments outside the checkout. It tests what is committed."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import wait_for

pytestmark = [pytest.mark.install, pytest.mark.timeout(1200)]
ROOT = Path(__file__).parents[2]
GIT_URL = ROOT.as_uri().replace("file://", "git+file://localhost")  # pip 23 wants a host.


def call(*command):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    return subprocess.check_output(list(map(str, command)), env=environment, text=True)


def install(folder, python, *requirements):
    call(python, "-m", "venv", folder)
    call(Path(folder, "bin/pip"), "install", "--quiet", *requirements)
    return Path(folder, "bin").absolute()


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    call(
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--no-deps",
        "--wheel-dir",
        folder,
        GIT_URL,
    )
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs(wheel, source):
    requirement = f"{wheel}[train]" if source == "wheel" else f"sim2wire[train] @ {GIT_URL}"
    scripts = install("workstation", sys.executable, "torch==2.13.0", requirement)
    assert json.loads(call(scripts / "sim2wire", "demo", "--json"))["balanced"]


def test_the_base_install_runs_a_policy_on_the_oldest_versions(wheel, furuta_file):
    board = install(
        "board", os.environ.get("BOARD_PYTHON", "python3.10"), wheel, "onnxruntime==1.19.2"
    )
    assert call(board / "python", "--version").startswith("Python 3.10")
    assert "torch" not in call(board / "pip", "list")
    call(board / "sim2wire", "firmware", "furuta", "--out", "sketch")
    assert "ISR(" in Path("sketch/sketch.ino").read_text()
    command = [sys.executable, "-m", "sim2wire", "mock", "furuta", "--link=port", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as mock:
        try:
            wait_for(Path("port").exists)
            call(board / "sim2wire", "run", furuta_file, "--port=port", "--seconds=10", "--yes")
        finally:
            mock.terminate()
        assert json.load(mock.stdout)["episodes"][-1]["success"]  # after the preflight


@pytest.mark.parametrize("python", ["3.10", "3.11"])
def test_the_base_install_needs_no_compiler_on_aarch64(wheel, python):
    platforms = [f"--platform=manylinux{glibc}_aarch64" for glibc in ("_2_28", "_2_27", "2014")]
    options = ["--only-binary=:all:", f"--python-version={python}", "--dest=wheels", *platforms]
    call(sys.executable, "-m", "pip", "download", "--quiet", *options, wheel)
    names = [file.name for file in Path("wheels").iterdir()]
    assert any(name.startswith("onnxruntime") for name in names)
    assert all(name.endswith(("aarch64.whl", "any.whl")) for name in names)
