"""Step two of an export: measure a robot's policy in simulation, and add the results to it.

This is the only module in `sim2wire.export` that may import `sim2wire.analysis`.
"""

from dataclasses import replace

from sim2wire.envs.task import FolderTask, Task
from sim2wire.export.verified_policy import VerifiedPolicy
from sim2wire.train.devices import torch_threads

QUICK_EPISODES = 4
"""Episodes at each level of each factor. By default, `stress` plays more."""
_QUICK_LEVELS = 4


def add_measurements(policy: VerifiedPolicy, task: Task) -> VerifiedPolicy:
    """Return `policy` with its tolerances and with the reference responses that `preflight` needs.

    The tolerances come from a quick version of `stress`. A policy for a Gymnasium task has
    neither, and is returned unchanged.
    """
    if not isinstance(task, FolderTask):
        return policy

    # These are imported here so that exporting a Gymnasium task doesn't load them.
    from sim2wire.analysis.evaluate import PolicyPlayer
    from sim2wire.analysis.reference_responses import simulate_reference_responses
    from sim2wire.analysis.robustness.tolerances import find_tolerances
    from sim2wire.envs.robot.task import RobotTask

    assert isinstance(task, RobotTask)
    with torch_threads():
        player = PolicyPlayer(policy.graph, policy.metadata, task)
        search = find_tolerances(
            player, task, levels=_QUICK_LEVELS, episodes=QUICK_EPISODES, seed=0
        )
        measured = {
            "tolerances": search.tolerances,
            "preflight": simulate_reference_responses(task),
        }
    return replace(policy, metadata=policy.metadata.model_copy(update=measured))
