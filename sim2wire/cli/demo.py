"""The `demo` command."""

from typing import Annotated

import typer

from sim2wire.cli.options import JsonOption, RunFolderOption
from sim2wire.cli.output import reporting


def demo(
    seed: Annotated[int, typer.Option(help="Seeds training and the device's physics.")] = 0,
    out: RunFolderOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train, export and run a pendulum swing-up, end to end."""
    with reporting(as_json) as output:
        from sim2wire.demo import demo

        result = demo(seed=seed, out=out)
        words = (
            f"The pendulum swung up, and stayed within 15° of upright for the last "
            f"{result.held_s:.1f} s of 10.\n"
            f"It took {result.seconds:.0f} s, {result.train_seconds:.0f} s of them to train. "
            f"The policy is {result.policy}."
        )
        if result.balanced:
            output.finish(result, words)
        else:
            reason = result.run.fault or f"It was upright for the last {result.held_s:.1f} s."
            output.finish(result, "", f"The pendulum did not balance. {reason}")
