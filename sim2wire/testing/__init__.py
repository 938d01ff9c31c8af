"""A pytest plugin that tests a policy against a simulated robot, over a real serial port.

Installing sim2wire makes the `simulate` fixture available. pytest loads this module for every
project, so it must import nothing slow at the top level.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from sim2wire.analysis.trial import Trial


@pytest.fixture
def simulate(tmp_path: Path) -> Callable[..., Trial]:
    """`simulate(policy, task)` runs a policy file against a fresh simulated device."""
    from sim2wire.analysis.trial import trial

    numbers = itertools.count(1)

    def simulate(policy: str | Path, task: str | Path, **options: Any) -> Trial:
        return trial(policy, task, tmp_path / f"trial-{next(numbers)}", **options)

    return simulate
