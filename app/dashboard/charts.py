"""A metric across commits: a line for each machine, with changes, breaks and failures marked."""

import json
from collections.abc import Sequence
from typing import Any

import altair as alt
import pandas as pd

from pacekeeper.analysis.changes import break_between
from pacekeeper.app.overview import Finding, Overview
from pacekeeper.app.wording import describe_size
from pacekeeper.storage.queries import RunSummary, Series
from pacekeeper.units import METRICS, quantity, scale_for

# Red and green are kept for regressions and improvements.
_MACHINE_COLOURS = ["#3b82c4", "#e69f00", "#9467bd", "#17becf", "#8c6d31", "#e377c2", "#7f7f7f"]
_WORSE, _BETTER, _NEUTRAL = "#e5484d", "#2e9e5b", "#8b8d98"
_MOST_TICKS = 20


def trend(
    overview: Overview,
    lines: Sequence[Series],
    findings: Sequence[Finding],
    failed: Sequence[RunSummary],
) -> alt.LayerChart:
    """`lines` hold one metric. `findings` may be in another metric of the same runs."""
    shown = {point.sha for series in lines for point in series.points} | {r.sha for r in failed}
    order = [sha for sha in overview.line if sha in shown]
    position = {sha: index for index, sha in enumerate(order)}
    highest = max(point.value for series in lines for point in series.points)
    divisor, unit = scale_for(highest, lines[0].unit)
    highest = max(highest, overview.floors.get(lines[0].probe, 0))
    rows = [row for series in lines for row in _rows(overview, series, position, failed, divisor)]
    points = pd.DataFrame(rows)

    x = alt.X("position:Q", axis=_commit_axis(order)).scale(
        domain=[-0.5, len(order) - 0.5], nice=False, zero=False
    )
    # Room above the highest point, for the labels.
    y = alt.Y("scaled:Q", title=unit).scale(domain=[0, 1.2 * highest / divisor or 1])
    base = alt.Chart(points).encode(x=x, y=y, color=_colour(overview, lines))
    layers = [
        base.mark_line().encode(detail="stretch:N"),
        base.mark_circle(size=55, opacity=1).encode(
            tooltip=["Commit:N", "Subject:N", "Date:N", "Machine:N", "Value:N", "Runs:Q"]
        ),
    ]
    events = [(row["position"], row["break"]) for row in rows if row["break"]]
    events += [(position[run.sha], "failed") for run in failed if run.sha in position]
    layers += _event_marks(events, x)
    if (floor := overview.floors.get(lines[0].probe)) and lines[0].kind == "ratio":
        rule = alt.Chart(pd.DataFrame({"scaled": [floor]})).mark_rule(
            color=_WORSE, strokeDash=[4, 4]
        )
        layers.append(rule.encode(y=y))
    better = METRICS[lines[0].metric].better
    for worse in (True, False):
        marked = [f for f in findings if f.change.regression == worse]
        layers += _change_marks(marked, points, worse, x, y, falls=worse == (better == "higher"))
    chart: alt.LayerChart = alt.layer(*layers).properties(height=340)  # type: ignore[assignment]
    return chart


def _rows(
    overview: Overview,
    series: Series,
    position: dict[str, int],
    failed: Sequence[RunSummary],
    divisor: float,
) -> list[dict[str, Any]]:
    gaps = {position.get(run.sha or "") for run in failed if run.machine == series.machine}
    rows, stretch = [], 0
    for before, point in zip((None, *series.points), series.points, strict=False):
        reason = before and break_between(before, point, series.metric)
        between = range(position[before.sha], position[point.sha]) if before else ()
        # The line is not drawn across a break or a failed commit.
        stretch += bool(reason) or not gaps.isdisjoint(between)
        commit = overview.commits[point.sha]
        rows.append(
            {
                "position": position[point.sha],
                "scaled": point.value / divisor,
                "stretch": stretch,
                "break": reason or "",
                "sha": point.sha,
                "Commit": point.sha[:7],
                "Subject": commit.subject,
                "Date": f"{commit.date:%Y-%m-%d}",
                "Machine": series.machine,
                "Value": quantity(point.value, series.unit),
                "Runs": point.runs,
            }
        )
    return rows


def _commit_axis(order: Sequence[str]) -> alt.Axis:
    step = -(-len(order) // _MOST_TICKS)
    labels = {index: order[index][:7] for index in range(len(order) - 1, -1, -step)}
    return alt.Axis(
        title="measured commits, oldest first",
        values=sorted(labels),
        labelExpr=f"({json.dumps(labels)})[datum.value]",
        labelAngle=-40,
        labelFlush=False,
        grid=False,
    )


def _colour(overview: Overview, lines: Sequence[Series]) -> alt.Color:
    """A machine keeps its colour from chart to chart."""
    everywhere = sorted({run.machine for run in overview.runs})
    here = sorted(series.machine for series in lines)
    colours = [_MACHINE_COLOURS[everywhere.index(name) % len(_MACHINE_COLOURS)] for name in here]
    legend = alt.Legend(orient="top", title=None, labelLimit=480, columns=2)
    return alt.Color("Machine:N", legend=legend).scale(domain=here, range=colours)


def _event_marks(events: Sequence[tuple[int, str]], x: alt.X) -> list[alt.Chart]:
    if not events:
        return []
    base = alt.Chart(pd.DataFrame(sorted(set(events)), columns=["position", "Event"])).encode(x=x)
    return [
        base.mark_rule(color=_NEUTRAL, strokeDash=[4, 4]).encode(tooltip=["Event:N"]),
        base.mark_text(color=_NEUTRAL, angle=270, align="right", dy=-8, y=0).encode(text="Event:N"),
    ]


def _change_marks(
    findings: Sequence[Finding], points: pd.DataFrame, worse: bool, x: alt.X, y: alt.Y, falls: bool
) -> list[alt.Chart]:
    changes = [finding.change for finding in findings]
    labels = [
        (c.first.sha, c.series.machine, describe_size(c) + ("?" if c.provisional else ""))
        for c in changes
    ]
    marked = points.merge(pd.DataFrame(labels, columns=["sha", "Machine", "Change"], dtype=str))
    if marked.empty:
        return []
    base, colour = alt.Chart(marked).encode(x=x, y=y), _WORSE if worse else _BETTER
    shape = "diamond" if worse else "circle"
    return [
        base.mark_point(shape=shape, size=300, color=colour, strokeWidth=2, opacity=1).encode(
            tooltip=["Change:N", "Commit:N", "Subject:N", "Machine:N", "Value:N"]
        ),
        base.mark_text(
            color=colour, dy=-18, align="left" if falls else "right", fontWeight="bold", fontSize=12
        ).encode(text="Change:N"),
    ]
