"""The `demo` command."""

from typing import Annotated

import typer

from sim2wire.cli.options import JsonOption, RunFolderOption
from sim2wire.cli.output import reporting


def demo(
    seed: Annotated[
        int,
        typer.Option(help="The random seed for training and for the simulated device's physics."),
    ] = 0,
    out: RunFolderOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train, export and run a simulated pendulum, end to end.

    Run this first, to check your installation. It trains a rotary pendulum to swing up, exports the
    policy, and runs it for 10 s on a simulated device. It needs no hardware.
    """
    with reporting(as_json) as output:
        from sim2wire.demo import demo

        result = demo(seed=seed, out=out)
        if result.balanced:
            text = (
                "The pendulum swung up, and stayed within 15° of upright for the last "
                f"{result.held_s:.1f} s of the 10 s run.\n"
                f"The demo took {result.seconds:.0f} s, including {result.train_seconds:.0f} s of "
                f"training. The policy file is {result.policy}."
            )
            output.finish(result, text)
        else:
            reason = result.run.fault or f"It was upright for only the last {result.held_s:.1f} s."
            output.finish(result, "", f"The pendulum did not balance. {reason}")
