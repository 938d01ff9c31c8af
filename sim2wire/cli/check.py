"""The `check` command."""

from sim2wire.cli.channel_descriptions import describe_channels
from sim2wire.cli.formatting import format_range
from sim2wire.cli.options import JsonOption, TaskArgument
from sim2wire.cli.output import reporting


def check(task: TaskArgument, as_json: JsonOption = False) -> None:
    """Find the mistakes in a robot's folder, and show what its actor will see."""
    with reporting(as_json) as output:
        from sim2wire.analysis import check

        found = check(task)
        robot, width = found.robot, max(map(len, found.features))
        fitted = f"model      the figures in {found.identified} take the place of its own"
        lines = [
            f"robot      {robot.name} at {robot.rate_hz:g} Hz",
            *describe_channels(robot),
            *([fitted] if found.identified else []),
            f"reward     {' + '.join(found.reward_terms) or 'one term'}",
            f"The actor sees {len(found.features)} features, and a critic {found.privileged} more:",
            *(
                f"  {name:<{width}}  {format_range(bounds)}"
                for name, bounds in found.features.items()
            ),
            "No mistakes found.",
        ]
        output.finish(vars(found) | {"robot": robot.model_dump(mode="json")}, "\n".join(lines))
