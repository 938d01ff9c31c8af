"""Plot a log's signals as one interactive figure, downsampled so that a long log stays fast."""

import html
import math
from typing import Any

import numpy as np
from plotly import graph_objects
from plotly.subplots import make_subplots

from sim2wire.analysis.log_arrays import Floats, LogArrays
from sim2wire.analysis.sysid.prediction import Predictor, Trajectory, nominal_model
from sim2wire.envs.robot.task import RobotTask
from sim2wire.spec.robot import applied_input

WHOLE_TICKS = 1000
"""This many ticks at each end of a log are all drawn. The ticks between are split into as many
spans, and only each span's minimum and maximum are drawn.
"""
MAX_PANELS = 60
_PREDICTED_S = 0.2
_PANEL_PIXELS = 140
_LOGGED, _PREDICTED, _APPLIED = "#1f5fa8", "#e8710a", "#8a8a8a"

Line = tuple[Floats, Floats]


def thinned(time_s: Floats, values: Floats) -> Line:
    """Downsample a signal, keeping its first and last ticks and the extremes of every span."""
    middle = len(values) - 2 * WHOLE_TICKS
    if middle <= 2 * WHOLE_TICKS:
        return time_s, values
    width = math.ceil(middle / WHOLE_TICKS)
    rows = np.minimum(np.arange(WHOLE_TICKS * width), middle - 1).reshape(-1, width) + WHOLE_TICKS
    spans = values[rows]
    each = np.arange(len(rows))
    ends = np.r_[:WHOLE_TICKS, len(values) - WHOLE_TICKS : len(values)]
    kept = np.unique(np.r_[ends, rows[each, spans.argmin(1)], rows[each, spans.argmax(1)]])
    return time_s[kept], values[kept]


def _predictions(log: LogArrays, task: RobotTask) -> dict[str, Line]:
    """Return the model's prediction of each channel, over the last ticks of the run.

    The prediction restarts from the logged state every `_PREDICTED_S`.
    """
    robot = task.robot
    ticks = max(round(_PREDICTED_S * task.robot.rate_hz), 2)
    count = (min(len(log), WHOLE_TICKS) - 1) // ticks * ticks + 1
    if count <= ticks or not (robot.joint_channels or (task.model.base and robot.gravity_sensors)):
        return {}
    trajectory = Trajectory(log, robot, slice(-count, None))
    if not len(starts := trajectory.starts(ticks, WHOLE_TICKS)):
        return {}
    predictor = Predictor(task, trajectory, starts, ticks)
    # A NaN breaks the line between one segment and the next.
    gap = np.full((len(starts), 1), np.nan)
    lines = {}
    for name, values in zip(
        predictor.compared,
        predictor.predict([nominal_model(task)])[0].transpose(2, 0, 1),
        strict=True,
    ):
        if name in robot.joint_channels and robot.joint_channels[name].continuous:
            values = (values + math.pi) % math.tau - math.pi
        lines[name] = np.hstack([predictor.time_s, gap]).ravel(), np.hstack([values, gap]).ravel()
    return lines


def chart(log: LogArrays, task: RobotTask | None) -> str:
    """Return the figure as HTML that includes its own scripts."""
    robot = log.robot
    time_s = log.time_s
    predicted = _predictions(log, task) if task and not log.header.get("dry_run") else {}

    def logged(name: str) -> Line:
        return thinned(time_s, log[name])

    panels: dict[str, dict[tuple[str, str], Line]] = {}
    for name, channel in robot.sensor_channels.items():
        if name in log.inputs:
            panels[f"{name} {_unit_label(channel.unit)}"] = {("logged", _LOGGED): logged(name)} | (
                {("the model's prediction", _PREDICTED): predicted[name]}
                if name in predicted
                else {}
            )
    for name in robot.setpoint_ranges:
        panels[f"setpoint {name}"] = {("logged", _LOGGED): logged(name)}
    for name, actuator in robot.actuators.items():
        lines = {("logged", _LOGGED): logged(f"action {name}")}
        if applied_input(name) in log.inputs:
            lines["applied by the device", _APPLIED] = logged(applied_input(name))
        panels[f"command {name} {_unit_label(actuator.unit)}"] = lines
    timing: dict[str, Floats] = {
        "ticks missed before this one": np.diff(log.ticks, prepend=log.ticks[0] - 1) - 1.0,
        "lateness (µs)": log["late_us"],
        "latency from reading to command (µs)": log["latency_us"],
    }
    panels = dict([*panels.items()][: MAX_PANELS - len(timing)])
    panels |= {
        title: {("logged", _LOGGED): thinned(time_s, each)} for title, each in timing.items()
    }
    return _draw(panels, float(time_s[-1]) if (log.ending or {}).get("fault") else None)


def _unit_label(unit: str) -> str:
    return f"({unit})" if unit else ""


def _draw(panels: dict[str, dict[tuple[str, str], Line]], fault_s: float | None) -> str:
    """Draw a plot for each panel, and a red line at the time of any fault.

    `panels` maps each title to its lines, which are keyed by label and colour.
    """
    # Plotly interprets HTML tags in text, and these titles come from the log.
    titles = [html.escape(title, quote=False) for title in panels]
    figure = make_subplots(
        len(panels), shared_xaxes=True, subplot_titles=titles, vertical_spacing=0.36 / len(panels)
    )
    in_legend = set()
    for row, lines in enumerate(panels.values(), 1):
        for (label, colour), (time_s, values) in lines.items():
            style: dict[str, Any] = {
                "line": {"color": colour, "width": 1.2},
                "showlegend": label not in in_legend,
            }
            trace = graph_objects.Scatter(
                x=time_s,
                y=values.astype(np.float32),
                mode="lines",
                name=label,
                legendgroup=label,
                **style,
            )
            figure.add_trace(trace, row, 1)
            in_legend.add(label)
    if fault_s is not None:
        figure.add_shape(
            type="line", x0=fault_s, x1=fault_s, y0=0, y1=1, yref="paper", line_color="#c5221f"
        )
    figure.update_annotations(font_size=13, x=0, xanchor="left")
    figure.update_xaxes(showticklabels=True, ticksuffix=" s")
    figure.update_layout(
        template="plotly_white",
        height=_PANEL_PIXELS * len(panels) + 90,
        margin={"l": 50, "r": 10, "t": 70, "b": 20},
        legend={"orientation": "h", "yref": "container", "y": 1, "yanchor": "top"},
        hovermode="x",
    )
    config = {"displaylogo": False, "showSendToCloud": False}
    # With a fixed id, the same log gives the same page, and repeating a report makes no backup.
    return str(figure.to_html(full_html=False, config=config, div_id="signals"))
