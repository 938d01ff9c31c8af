"""The `replay` command."""

from sim2wire.cli.options import JsonOption, LogArgument, PolicyArgument
from sim2wire.cli.output import reporting


def replay(
    log: LogArgument,
    policy: PolicyArgument,
    as_json: JsonOption = False,
) -> None:
    """Feed a log's readings to a policy, and compare the commands.

    Use this to check that a policy reproduces a logged run, or to see how another policy's commands
    would differ. It needs no hardware.
    """
    with reporting(as_json) as output:
        from sim2wire.runtime import replay

        result = replay(log, policy)
        if result.reproduced:
            lines = [f"The policy reproduces all {result.ticks} logged commands."]
        else:
            lines = [
                f"The policy's commands first differ from the log's at tick "
                f"{result.first_different_tick}. Over all {result.ticks} ticks, they differ:"
            ]
            for name, each in result.differences.items():
                unit = f" {each.unit}" if each.unit else ""
                lines.append(
                    f"  {name}: by {each.rms:.3g}{unit} RMS, "
                    f"and by at most {each.largest:.3g}{unit} (at tick {each.at_tick})"
                )
        if result.cut_short:
            lines.append("The log is truncated, so only the part that could be read was replayed.")
        output.finish(result, "\n".join(lines))
