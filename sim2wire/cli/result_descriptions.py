"""Describe in words the results that several commands print."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from sim2wire.spec.policy_file.tolerances import FACTORS, Factor

if TYPE_CHECKING:
    from sim2wire.export import ExportResult
    from sim2wire.runtime import RunResult


def describe_run(result: "RunResult", *, armed: bool = True) -> str:
    lines = [
        f"Ran {result.ticks} ticks and missed {result.missed}; stopped by: {result.stopped_by}."
    ]
    if result.ticks and armed and not result.stop_confirmed:
        lines.append(
            "A device did not confirm the stop. Its motors may still have torque: cut the power."
        )
    if result.damaged:
        lines.append(f"{result.damaged} damaged frames were thrown away.")
    if monitor := [f"{name} for {ticks}" for name, ticks in result.out_of_range.items()]:
        lines.append(f"Inputs were outside their range in training: {', '.join(monitor)} ticks.")
    if result.log or result.log_problem:
        lines.append(result.log_problem or f"The log is {result.log}.")
    return "\n".join(lines)


def describe_export(result: "ExportResult") -> str:
    lines = [
        f"Wrote {result.policy}. Over {result.steps_verified:,} steps it differs from the "
        f"trained controller by at most {result.largest_difference:.1g} of an output's range."
    ]
    if result.success is not None:
        lines.append(f"With this policy, {describe_success(result.success, 'task')}.")
    if result.completed is not None:
        lines.append(f"With this policy, {describe_success(result.completed, 'completion')}.")
    return "\n".join(lines)


def describe_success(share: float, judged_by: str | None) -> str:
    if judged_by == "completion":
        return (
            f"{share:.0%} of simulated episodes last to the end "
            "(the task doesn't define success, so that is all that is known)"
        )
    return f"{share:.0%} of simulated episodes succeed"


def success_clause(success: float | None) -> str:
    return "" if success is None else f", with {success:.0%} success"


def mean_error_sentence(error: float | None) -> str:
    return "" if error is None else f" The mean error was {error:.3g}."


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
