"""`inspect`: show what a policy file contains."""

from pathlib import Path
from typing import Any

from sim2wire.runtime.policy import Policy


def inspect(policy: str | Path) -> dict[str, Any]:
    """Load and self-test a policy file, and return its metadata without the test's vectors."""
    metadata = Policy.load(policy).metadata
    summary = metadata.summary()
    summary["robot"]["watchdog_s"] = metadata.robot.watchdog_timeout_s
    return summary | {"self_test_steps": len(metadata.self_test.action)}
