"""`inspect`, and the words for a robot's channels and a policy's tolerances."""

from collections.abc import Mapping
from typing import Any

from sim2wire._util.terminal import escape_controls
from sim2wire.cli.board import PolicyArgument
from sim2wire.cli.output import JsonOption, reporting
from sim2wire.spec.policy_file.tolerances import FACTORS, Factor, Tolerances
from sim2wire.spec.robot import Robot


def inspect(policy: PolicyArgument, as_json: JsonOption = False) -> None:
    """Self-test a policy file and show what it holds."""
    with reporting(as_json) as output:
        from sim2wire.runtime import inspect

        summary = inspect(policy)
        output.finish(summary, _describe(summary))


def span(bounds: tuple[float, float], unit: str = "") -> str:
    return f"{bounds[0]:g} to {bounds[1]:g} {unit}".rstrip()


def describe_channels(robot: Robot) -> list[str]:
    lines = [
        f"sensor     {name}: {span(each.range, each.unit)}, {each.kind}"
        for name, each in robot.sensor_channels.items()
    ]
    lines += [
        f"actuator   {name}: {span(each.range, each.unit)}, safe state {each.safe}"
        for name, each in robot.actuators.items()
    ]
    lines += [
        f"setpoint   {column}: {span(bounds, each.unit)}, a {each.kind}"
        for name, each in robot.setpoints.items()
        for column, bounds in each.columns(name).items()
    ]
    for name, bus in robot.buses.items():
        servos = (f"{joint} is {each.model} id {each.id}" for joint, each in bus.servos.items())
        lines.append(f"bus        {name}: {bus.baud} baud; {', '.join(servos)}")
    return lines


def _describe(summary: dict[str, Any]) -> str:
    robot, origin = summary["robot"], summary["provenance"]
    forms = {"seed": ", seed {}", "steps": ", {:,} steps", "score": ", score {:.1f}"}
    details = "".join(x.format(origin[key]) for key, x in forms.items() if origin[key] is not None)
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
    # A line break in a name must not pass for a line of ours.
    return "\n".join(map(escape_controls, lines))


def _describe_tolerances(found: Tolerances) -> list[str]:
    lines = [f"success    {describe_success(found.success, found.judged_by)}"]
    for row in limit_rows(found.limits, found.success_at_limits):
        measured = f"; success at the limit: {row['success there']}" if row["success there"] else ""
        lines.append(f"tolerates  {row['factor']}: {row['limit']}{measured}")
    if found.success_at_limits:
        lines.append(f"           each limit was measured over {found.episodes_at_limits} episodes")
    elif found.limits:
        lines.append("           these limits are estimates; `sim2wire stress` measures them")
    return lines


def describe_success(share: float, judged_by: str | None) -> str:
    if judged_by == "completion":
        return (
            f"{share:.0%} of simulated episodes last to the end "
            "(the task doesn't define success, so that is all that is known)"
        )
    return f"{share:.0%} of simulated episodes succeed"


def limit_rows(
    limits: Mapping[str, tuple[float, float]], success: Mapping[str, tuple[float | None, float]]
) -> list[dict[str, str]]:
    """A row for each factor: its limits with their unit, and the success measured at each."""
    rows = []
    for name, (low, high) in limits.items():
        factor = FACTORS.get(name, Factor(unit=""))
        start = f"{low:.3g}" if factor.scales_the_model else "up"
        at_low, at_high = success.get(name, (None, None))
        shares = "" if at_high is None else f"{at_high:.0%}"
        if at_low is not None:
            shares = f"{at_low:.0%} (low), {shares} (high)"
        limit = f"{start} to {high:.3g} {factor.unit}".rstrip()
        rows.append({"factor": name, "limit": limit, "success there": shares})
    return rows
