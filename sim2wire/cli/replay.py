"""The `replay` command."""

from pathlib import Path
from typing import Annotated

import typer

from sim2wire.cli.options import JsonOption, PolicyArgument
from sim2wire.cli.output import reporting


def replay(
    log: Annotated[Path, typer.Argument(metavar="LOG", help="An .mcap file from `run`.")],
    policy: PolicyArgument,
    as_json: JsonOption = False,
) -> None:
    """Put a log's readings through a policy, and compare the commands."""
    with reporting(as_json) as output:
        from sim2wire.runtime import replay

        result = replay(log, policy)
        lines = [f"The policy reproduces all {result.ticks} logged commands."]
        if not result.reproduced:
            lines = [
                f"Over {result.ticks} ticks it differs from tick {result.first_different_tick} on:"
            ]
            lines += [
                f"  {name}: by {each.rms:.3g} RMS, and by {each.largest:.3g} at tick {each.at_tick}"
                + (f" (in {each.unit})" if each.unit else "")
                for name, each in result.differences.items()
            ]
        if result.cut_short:
            lines.append("The log is cut short, and was used as far as it goes.")
        output.finish(result, "\n".join(lines))
