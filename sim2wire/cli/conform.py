"""The `conform` command."""

from typing import Annotated

import typer

from sim2wire.cli.options import JsonOption, LogOption, PortOption
from sim2wire.cli.output import reporting
from sim2wire.spec.robot import DEFAULT_BAUD


def conform(
    port: PortOption,
    baud: Annotated[int, typer.Option(min=300, help="As in robot.toml.")] = DEFAULT_BAUD,
    yes: Annotated[bool, typer.Option("--yes", help="Arm without asking.")] = False,
    log: LogOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check that a board keeps the wire protocol's rules, commanding only safe values."""
    with reporting(as_json) as output:
        from sim2wire.runtime import conform

        result = conform(port, baud=baud, yes=yes, log=log or True)
        lines = [
            f"FAILED  {rule}: {problem}" if problem else f"ok      {rule}"
            for rule, problem in result.checks.items()
        ]
        failure = None if result.conforms else f"{result.device} breaks the protocol."
        output.finish(result, "\n".join(lines), failure)
