"""Run each page's `sh` and `python` blocks, in order, in a new folder. Other blocks are not run."""

import itertools
import re
import shutil
import sys
from pathlib import Path

import pytest
from helpers import shell

from sim2wire.envs import MockDevice
from sim2wire.runtime import run

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    if BLOCK.search(page.read_text())
]

# The files that a page assumes the reader already has. Other pages start in an empty folder.
STARTS_WITH = {
    "export.md": ["pendulum.onnx"],
    "logs.md": ["pendulum.onnx"],
    "policy-file.md": ["pendulum.onnx"],
    "report.md": ["flight.mcap", "pendulum.onnx"],
    "robot-from-model.md": ["examples"],
    "servos.md": ["examples"],
    "stress.md": ["pendulum.onnx"],
}


def provide(name, request):
    if name == "examples":
        shutil.copytree(ROOT / "examples", name)
    elif name == "pendulum.onnx":
        shutil.copy(request.getfixturevalue("furuta_file"), name)
    else:
        with MockDevice("furuta", lockstep=True) as device:
            run(request.getfixturevalue("furuta_file"), device.port, seconds=2, yes=True, log=name)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run_by_themselves(page, request):
    for name in STARTS_WITH.get(page.name, []):
        provide(name, request)
    for language, blocks in itertools.groupby(BLOCK.findall(page.read_text()), lambda x: x[0]):
        codes = [code for _, code in blocks]
        if language == "python":
            # The blocks share one interpreter, to import torch only once. They share no variables.
            script = "\n".join(f"exec({code!r}, {{'__name__': '__main__'}})" for code in codes)
            shell(script, sys.executable, "-c")
        else:
            for code in codes:
                shell(code)


def test_the_pages_with_examples_are_found():
    assert {page.name for page in PAGES} >= {"README.md", *STARTS_WITH}
