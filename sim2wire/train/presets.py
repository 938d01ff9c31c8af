"""Settings tuned for particular tasks, by the task's name and the algorithm."""

from typing import Any

PRESETS: dict[tuple[str, str], dict[str, Any]] = {}
