"""Each page's `sh` and `python` blocks run, in order, in a new folder. `console` blocks don't."""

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

# What a page takes the reader to have already. Every other page starts from an empty folder.
STARTS_WITH = {
    "logs.md": ["pendulum.onnx"],
    "new.md": ["examples"],
    "policy-file.md": ["pendulum.onnx"],
    "report.md": ["flight.mcap"],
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
            # They share an interpreter, which saves importing torch again, but no variables.
            script = "\n".join(f"exec({code!r}, {{'__name__': '__main__'}})" for code in codes)
            shell(script, sys.executable, "-c")
        else:
            for code in codes:
                shell(code)


def test_the_pages_with_examples_are_found():
    assert {page.name for page in PAGES} >= {"README.md", *STARTS_WITH}
