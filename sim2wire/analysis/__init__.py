"""Tools that use the simulator to evaluate robots, training runs, policy files and logs."""

import importlib
from typing import TYPE_CHECKING

from sim2wire.spec.errors import require_extra

require_extra("train", "torch", "matplotlib", "scipy", "plotly")

from sim2wire.analysis.compare import compare  # noqa: E402
from sim2wire.analysis.evaluate import evaluate  # noqa: E402
from sim2wire.analysis.grid import draw_grid  # noqa: E402

if TYPE_CHECKING:
    from sim2wire.analysis.reports.page import report
    from sim2wire.analysis.robot_check import check
    from sim2wire.analysis.robustness.stress import stress
    from sim2wire.analysis.sysid.identify import identify
    from sim2wire.analysis.viewer import view

__all__ = ["check", "compare", "draw_grid", "evaluate", "identify", "report", "stress", "view"]

# These functions are imported on first use, because each needs libraries that the others don't.
_ON_DEMAND = {
    "check": "robot_check",
    "identify": "sysid.identify",
    "report": "reports.page",
    "stress": "robustness.stress",
    "view": "viewer",
}


def __getattr__(name: str) -> object:
    if name not in _ON_DEMAND:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"{__name__}.{_ON_DEMAND[name]}"), name)
