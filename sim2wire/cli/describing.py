"""`inspect`, and a robot's channels in words."""

from typing import Any

from sim2wire.cli.board import PolicyArgument
from sim2wire.cli.output import JsonOption, reporting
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
    if limits := (summary["tolerances"] or {}).get("limits"):
        lines += [
            f"bears      {name}: {low:.3g} to {high:.3g}" for name, (low, high) in limits.items()
        ]
    lines += [
        f"inputs     {', '.join(summary['inputs'])}",
        f"state      {len(summary['state_spans'])} values",
        f"self-test  {summary['self_test_steps']} steps passed on this computer",
        f"checksum   {'correct' if summary['format'] > 1 else 'none: format 1 has no checksum'}",
        f"format     {summary['format']}, from sim2wire {origin['versions'].get('sim2wire')}",
    ]
    return "\n".join(lines)
