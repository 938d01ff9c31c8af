"""The `check` command."""

from sim2wire.cli.channel_descriptions import describe_channels
from sim2wire.cli.formatting import format_range
from sim2wire.cli.options import JsonOption, TaskArgument
from sim2wire.cli.output import reporting


def check(task: TaskArgument, as_json: JsonOption = False) -> None:
    """Check a robot's folder for mistakes.

    Run this after you edit robot.toml, the model or the task, and before you train. It reports the
    first mistake that it finds. If there is none, it lists the robot's channels, the reward's terms
    and the features that the policy will observe.
    """
    with reporting(as_json) as output:
        from sim2wire.analysis import check

        found = check(task)
        robot = found.robot
        lines = [f"robot      {robot.name} at {robot.rate_hz:g} Hz", *describe_channels(robot)]
        if found.identified:
            lines.append(f"model      the values in {found.identified} override the model's own")
        lines.append(f"reward     {' + '.join(found.reward_terms) or 'one term'}")
        if found.privileged:
            lines.append(f"critic     also observes {found.privileged} privileged features")
        lines.append(f"The actor observes these {len(found.features)} features:")
        width = max(map(len, found.features))
        for name, bounds in found.features.items():
            lines.append(f"  {name:<{width}}  {format_range(bounds)}")
        lines.append("No mistakes found.")
        output.finish(vars(found) | {"robot": robot.model_dump(mode="json")}, "\n".join(lines))
