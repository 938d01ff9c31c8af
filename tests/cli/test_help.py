"""Check that `--help` is complete, fits in 80 columns, and loads no heavy package."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from helpers import sim2wire

from sim2wire import cli

COMMANDS = typer.main.get_command(cli.app).commands


@pytest.fixture
def sections(monkeypatch):
    """Return the lines under each heading of `sim2wire --help` in an 80-column terminal."""
    monkeypatch.setenv("COLUMNS", "80")
    text = sim2wire("--help").stdout
    assert max(map(len, text.splitlines())) <= 80
    found = dict(re.findall(r"^(\S.*):\n((?:  .*\n)+)", text, re.MULTILINE))
    del found["Options"]
    return {heading: lines.splitlines() for heading, lines in found.items()}


def test_every_command_is_listed_in_exactly_one_stage(sections):
    assert list(sections) == list(cli.STAGES)
    listed = [line.split()[0] for lines in sections.values() for line in lines]
    assert sorted(listed) == sorted(COMMANDS)


def test_no_summary_is_cut_off_or_wrapped(sections):
    listed = dict(line.split(maxsplit=1) for lines in sections.values() for line in lines)
    assert listed == {name: each.help.split("\n\n")[0] for name, each in COMMANDS.items()}


def test_every_module_that_defines_a_command_is_registered():
    modules = Path(cli.__file__).parent.glob("[a-z]*.py")
    defined = {x.stem.rstrip("_") for x in modules if "with reporting(" in x.read_text()}
    assert defined == set(COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_has_a_description_and_help_for_every_option(name):
    command = COMMANDS[name]
    assert "\n\n" in command.help.strip()
    assert [x.name for x in command.params if not (x.help or "").endswith(".")] == []


def test_help_imports_no_heavy_package():
    absent = dict.fromkeys(["torch", "gymnasium", "mujoco", "onnx", "onnxruntime"])
    code = f"import sys; sys.modules.update({absent}); import sim2wire.__main__"
    subprocess.run([sys.executable, "-c", code, "--help"], capture_output=True, check=True)
