"""`report`: write a self-contained HTML page about one log."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import jinja2
import numpy as np

from sim2wire._util.files import check_output_path, write_atomically
from sim2wire.analysis.log_arrays import LogArrays
from sim2wire.analysis.reports.cause import Cause
from sim2wire.analysis.reports.causes import likely_causes
from sim2wire.analysis.reports.charts import WHOLE_TICKS, chart
from sim2wire.runtime.log.folder import earlier_parts
from sim2wire.spec.differences import join_first_few
from sim2wire.spec.errors import InputError
from sim2wire.train.devices import torch_threads

_MAX_GAPS = 10


@dataclass(frozen=True)
class ReportResult:
    """What `report` found, and where it wrote the page."""

    page: Path
    ticks: int
    stopped_by: str | None
    causes: list[Cause]
    """The likely causes of a failure, most likely first."""
    notes: list[str]
    """Anything that limits the report, such as a log that is cut short."""


def report(
    log: str | Path, output: str | Path | None = None, *, task: str | Path | None = None
) -> ReportResult:
    """Write an HTML page that plots a robot run's log and ranks the likely causes of a failure.

    By default, the page goes in the current folder, and has the log's name with .html. `task` names
    the robot folder whose model is compared with the log.
    """
    page = Path(output or Path(log).with_suffix(".html").name)
    if page.suffix != ".html":
        raise InputError(f"Can't write a report called {page.name}. End its name in .html.")
    arrays = LogArrays(log)
    notes = []
    robot_task = None
    if not len(arrays) and not arrays.ending:
        raise InputError(
            f"{log} is cut short before its first tick, so there is nothing to report."
        )
    check_output_path(page)
    try:
        robot_task = arrays.task(task)
    except InputError as error:
        if task:
            raise
        notes.append(
            "The robot's model could not be loaded, so there is no prediction and few causes can "
            f"be tested. {error}"
        )
    if robot_task and robot_task.model.base and not robot_task.robot.gravity_sensors:
        robot_task = None
        notes.append(
            "There is no prediction, because the robot has a floating base but no sensor of its "
            "orientation, such as an IMU."
        )
    if robot_task and not robot_task.robot.joint_channels:
        notes.append(
            "Wiring mistakes and wrong physics were not tested, because the robot has no sensor of "
            "a joint's position, such as an encoder."
        )
    if arrays.cut_short or not arrays.ending:
        notes.append(
            "The log ends before the run did. The report covers only the part that was logged."
        )
    if earlier := [part.name for part in earlier_parts(arrays.path)]:
        notes.append(
            f"The run's earlier ticks are in {join_first_few(earlier)}, and are not shown."
        )

    with torch_threads():
        causes = likely_causes(arrays, robot_task)
        figure = chart(arrays, robot_task) if len(arrays) else None
    source = (files(__package__) / "report.html.jinja").read_text(encoding="utf-8")
    text = jinja2.Template(source, autoescape=True).render(
        title=f"{arrays.robot.name}: {arrays.path.name}",
        facts=_facts(arrays),
        notes=notes,
        causes=causes,
        events=_events(arrays),
        chart=figure,
        whole_ticks=f"{WHOLE_TICKS:,}",
    )
    write_atomically(page, text.encode(errors="replace"), keep_previous=True)
    return ReportResult(page, len(arrays), (arrays.ending or {}).get("stopped_by"), causes, notes)


def _facts(log: LogArrays) -> dict[str, str]:
    """Return the rows of the summary table at the top of the page."""
    origin = log.provenance
    ending = log.ending or {}
    facts = {
        "Policy": f"{origin.get('algorithm')} on {origin.get('task')}",
        "Device": f"{log.header.get('device', {}).get('identity')}"
        + (", in a dry run" if log.header["dry_run"] else ""),
        "Stopped by": str(ending.get("stopped_by", "unknown")),
    }
    if (purpose := log.header.get("purpose", "policy")) != "policy":
        facts["Recorded during"] = str(purpose)
    if len(log):
        missed = int(log.ticks[-1] - log.ticks[0] + 1) - len(log)
        late, latency = (np.percentile(log[x], [50, 99]) for x in ("late_us", "latency_us"))
        facts["Length"] = f"{log.time_s[-1]:,.2f} s at {log.robot.rate_hz:g} Hz"
        facts["Ticks"] = f"{len(log):,}, and {missed:,} missed"
        facts["Lateness"] = "median {:.0f} µs, and 99% within {:.0f} µs".format(*late)
        facts["Latency from reading to command"] = (
            "median {:.0f} µs, and 99% within {:.0f} µs".format(*latency)
        )
    return facts


def _events(log: LogArrays) -> list[tuple[str, str, bool]]:
    """Return `(time, text, is_fault)` for the longest gaps between ticks, and for the stop."""
    gaps = np.diff(log.ticks) - 1
    longest = sorted(x for x in np.argsort(-gaps, kind="stable")[:_MAX_GAPS] if gaps[x] > 0)
    events = [(f"{log.time_s[x]:.2f} s", f"Ticks missed: {gaps[x]}.", False) for x in longest]
    ending = log.ending or {}
    end = f"{log.time_s[-1]:.2f} s" if len(log) else "At the start"
    if ending.get("dropped"):
        events.append(
            ("", f"The disk was too slow, so {ending['dropped']} ticks were not logged.", False)
        )
    stop = ending.get("fault") or f"Stopped by: {ending.get('stopped_by', 'unknown')}."
    return [*events, (end, stop, bool(ending.get("fault")))]
