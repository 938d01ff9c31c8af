import atexit
import os
import shutil
import tempfile
from pathlib import Path

# This comes before the other imports, since some libraries look at the home folder as they load.
_HOME = tempfile.mkdtemp(prefix="sim2wire-home-")
atexit.register(shutil.rmtree, _HOME, ignore_errors=True)
for _variable in [name for name in os.environ if name.startswith("XDG_") and "HOME" in name]:
    del os.environ[_variable]
os.environ["HOME"] = _HOME
# Warp's kernels take minutes to compile, so caches last from one test run to the next.
os.environ["XDG_CACHE_HOME"] = str(Path(__file__).parent.parent / "build" / "cache")

import hypothesis
import pytest
import torch

from sim2wire.export import export
from sim2wire.runtime import Policy
from sim2wire.spec.robot_file import BUNDLED
from sim2wire.train import train

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

# Child processes need the toy environments too.
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(Path(__file__).parent / "support"), os.environ.get("PYTHONPATH")])
)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("there is no CUDA GPU")


def _move_into(folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(folder / "config"))
    monkeypatch.setenv("XDG_STATE_HOME", str(folder / "state"))


@pytest.fixture(autouse=True, scope="module")
def _give_each_module_a_scratch_folder(tmp_path_factory):
    """So that a module's fixtures find nothing that another module left."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        _move_into(tmp_path_factory.mktemp("module"), monkeypatch)
        yield


@pytest.fixture(autouse=True)
def _give_each_test_a_scratch_folder(tmp_path, monkeypatch):
    _move_into(tmp_path, monkeypatch)


@pytest.fixture(scope="session")
def furuta_run(tmp_path_factory):
    out = tmp_path_factory.mktemp("furuta")
    result = train("furuta", until=400, settings={"until_success": 1}, device="cpu", out=out)
    assert result.reached
    return result.run


@pytest.fixture(scope="session")
def furuta_file(furuta_run):
    return export(furuta_run).policy


@pytest.fixture(scope="session")
def furuta_policy(furuta_file):
    return Policy.load(furuta_file)


@pytest.fixture(scope="session")
def cartpole_file(tmp_path_factory):
    """A policy that has learnt nothing, for a task that needs no zeroing."""
    return export(train("CartPole-v1", steps=1, out=tmp_path_factory.mktemp("cartpole")).run).policy


@pytest.fixture
def copy_of(tmp_path):
    """Copies a bundled robot, to edit."""
    return lambda robot: Path(shutil.copytree(BUNDLED[robot], tmp_path / f"my {robot}"))


@pytest.fixture
def robot_folder(tmp_path):
    """A copy of the bundled pendulum to edit, under a path with a space and an accent."""
    return Path(shutil.copytree(BUNDLED["furuta"], tmp_path / "mon pendule é"))
