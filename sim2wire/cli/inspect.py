"""The `inspect` command."""

from typing import Any

from sim2wire._util.terminal import escape_controls
from sim2wire.cli.channel_descriptions import describe_channels
from sim2wire.cli.options import JsonOption, PolicyArgument
from sim2wire.cli.output import reporting
from sim2wire.cli.result_descriptions import describe_success, limit_rows
from sim2wire.spec.policy_file.tolerances import Tolerances
from sim2wire.spec.robot import Robot


def inspect(policy: PolicyArgument, as_json: JsonOption = False) -> None:
    """Self-test a policy file, and show what it contains.

    Use this to see which robot a file is for, how it was trained and how much it tolerates. Run it
    on the robot's computer to check that the file gives the expected outputs there. It opens no
    port.
    """
    with reporting(as_json) as output:
        from sim2wire.runtime import inspect

        summary = inspect(policy)
        output.finish(summary, _describe_policy(summary))


def _describe_policy(summary: dict[str, Any]) -> str:
    robot = summary["robot"]
    origin = summary["provenance"]
    templates = {"seed": ", seed {}", "steps": ", {:,} steps", "score": ", score {:.1f}"}
    details = "".join(
        template.format(origin[key])
        for key, template in templates.items()
        if origin[key] is not None
    )
    lines = [
        f"robot      {robot['name']} at {robot['rate_hz']:g} Hz, {robot['baud']} baud, "
        f"watchdog {robot['watchdog_s'] * 1000:g} ms",
        f"trained    on {origin['task']} by {origin['algorithm']}{details}",
    ]
    lines += describe_channels(Robot.model_validate(robot))
    if summary["tolerances"]:
        lines += _describe_tolerances(Tolerances.model_validate(summary["tolerances"]))
    lines += [
        f"inputs     {', '.join(summary['inputs'])}",
        f"state      {len(summary['state_spans'])} values",
        f"self-test  {summary['self_test_steps']} steps passed on this computer",
        f"checksum   {'correct' if summary['format'] > 1 else 'none: format 1 has no checksum'}",
        f"format     {summary['format']}, from sim2wire {origin['versions'].get('sim2wire')}",
    ]
    # Escape line breaks too, so that text from the file can't forge a line of this output.
    return "\n".join(map(escape_controls, lines))


def _describe_tolerances(found: Tolerances) -> list[str]:
    lines = [f"success    {describe_success(found.success, found.judged_by)}"]
    for row in limit_rows(found.limits, found.success_at_limits):
        line = f"tolerates  {row['factor']}: {row['limit']}"
        if success := row["success at the limit"]:
            line += f"; success at the limit: {success}"
        lines.append(line)
    if found.success_at_limits:
        lines.append(f"           each limit was measured over {found.episodes_at_limits} episodes")
    elif found.limits:
        lines.append("           these limits are estimates; `sim2wire stress` measures them")
    return lines
