"""The docs' `sh` and `python` blocks run, in order, in one folder. `console` blocks don't."""

import re
import shutil
import sys
from pathlib import Path

import pytest
from helpers import shell

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
INTERPRETERS = {"sh": ["bash", "-euc"], "python": [sys.executable, "-c"]}


@pytest.mark.timeout(600)
def test_the_examples_run():
    pattern = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
    shutil.copytree(ROOT / "examples", "examples")
    blocks = [block for page in PAGES for block in pattern.findall(page.read_text())]
    assert len(blocks) >= 5
    for language, code in blocks:
        shell(code, *INTERPRETERS[language])
