"""Describe in words the results that several commands print."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from sim2wire.cli.formatting import format_count
from sim2wire.spec.policy_file.tolerances import FACTORS, Factor

if TYPE_CHECKING:
    from sim2wire.export import ExportResult
    from sim2wire.runtime import RunResult


def describe_run(result: "RunResult", *, armed: bool = True) -> str:
    """Summarise a run on a device. `armed` is False for a dry run, which has no motors to stop."""
    lines = [
        f"Ran {format_count(result.ticks, 'tick')} and missed {result.missed}. "
        f"Stopped by: {result.stopped_by}."
    ]
    if result.ticks and armed and not result.stop_confirmed:
        lines.append(
            "A device did not confirm the stop. Its motors may still have torque: cut the power."
        )
    if result.damaged:
        lines.append(f"Discarded {format_count(result.damaged, 'damaged frame')}.")
    if result.out_of_range:
        inputs = ", ".join(
            f"{name} for {format_count(ticks, 'tick')}"
            for name, ticks in result.out_of_range.items()
        )
        lines.append(f"Some inputs were outside the range seen in training: {inputs}.")
    if result.log or result.log_problem:
        lines.append(result.log_problem or f"The log is {result.log}.")
    return "\n".join(lines)


def describe_export(result: "ExportResult") -> str:
    """Summarise the policy file that `export` or `import` wrote."""
    lines = [
        f"Wrote {result.policy}. In {result.steps_verified:,} test steps, its outputs differed "
        f"from the trained controller's by at most {result.largest_difference:.1g} of their range."
    ]
    if result.success is not None:
        lines.append(f"With this policy, {describe_success(result.success, 'task')}.")
    if result.completed is not None:
        lines.append(f"With this policy, {describe_success(result.completed, 'completion')}.")
    return "\n".join(lines)


def describe_success(fraction: float, judged_by: str | None) -> str:
    """Describe a success rate in simulation, as a clause.

    `judged_by` is "completion" if the task defines no success, so only survival was counted.
    """
    if judged_by == "completion":
        return (
            f"{fraction:.0%} of simulated episodes last to the end "
            "(the task doesn't define success, so success wasn't measured)"
        )
    return f"{fraction:.0%} of simulated episodes succeed"


def success_clause(success: float | None) -> str:
    """Return a clause such as ", with 90% success" to follow a score, or "" for None."""
    return "" if success is None else f", with {success:.0%} success"


def mean_error_sentence(error: float | None) -> str:
    """Return a sentence on the task's mean `error`, with a space in front, or "" for None."""
    return "" if error is None else f" The mean error was {error:.3g}."


def limit_rows(
    limits: Mapping[str, tuple[float, float]], success: Mapping[str, tuple[float | None, float]]
) -> list[dict[str, str]]:
    """Return a table row for each stress factor: its limits, and the success rate at each limit."""
    rows = []
    for name, (low, high) in limits.items():
        factor = FACTORS.get(name, Factor(unit=""))
        start = f"{low:.3g}" if factor.is_multiplier else "up"
        at_low, at_high = success.get(name, (None, None))
        rates = "" if at_high is None else f"{at_high:.0%}"
        if at_low is not None:
            rates = f"{at_low:.0%} (low), {rates} (high)"
        limit = f"{start} to {high:.3g} {factor.unit}".rstrip()
        rows.append({"factor": name, "limit": limit, "success at the limit": rates})
    return rows
