"""The ranks of one run, as a table and a chart."""


from pacekeeper.analysis.step_times import rank_step_times
from pacekeeper.app.dashboard.charts.style import (
    COLOUR,
    NEUTRAL,
    TOOLTIP,
    WORSE,
    Row,
    Spec,
    chart,
    layer,
    number,
    rounded,
)
from pacekeeper.app.dashboard.views import labels
from pacekeeper.app.dashboard.views.tables import Cell, Table, amount
from pacekeeper.ranks import Rank
from pacekeeper.run import Measurement
from pacekeeper.units import quantity, scale_for

# Beyond this many, bars are too thin for gaps between them.
_SPACED_RANKS = 128


def table(found: Measurement) -> Table:
    """Stragglers first."""
    medians = rank_step_times(found)

    def row(rank: Rank) -> list[str | Cell]:
        late = labels.badge(f"straggler, by {quantity(rank.lag, 's')}", "worse") if rank.lag else ""
        return [
            Cell(str(rank.rank), rank.rank),
            rank.node,
            amount(medians[rank.rank], "s"),
            amount(rank.working, "s"),
            amount(rank.waiting, "s"),
            amount(rank.throughput, "samples/s"),
            amount(rank.peak_memory, "B"),
            Cell(late, rank.lag),
        ]

    header = "Rank", "Node", "Step time", "Working", "Waiting", "Throughput", "Peak memory", "Lag"
    rows = [row(rank) for rank in sorted(found.ranks, key=lambda rank: -(rank.lag or 0))]
    shown = [
        at
        for at in range(len(header))
        if any(getattr(row[at], "value", row[at]) not in (None, "") for row in rows)
    ]
    return Table("ranks", [header[at] for at in shown], [[row[at] for at in shown] for row in rows])


def bars(found: Measurement, colour: str) -> Spec:
    """Each rank's mean step: its work, and its waiting on top."""
    medians, count = rank_step_times(found), len(found.ranks)
    work = {r.rank: (medians[r.rank] or 0) if r.working is None else r.working for r in found.ranks}
    divisor, unit = scale_for(max(work[r.rank] + (r.waiting or 0) for r in found.ranks), "s")
    half = 0.4 if count <= _SPACED_RANKS else 0.5

    def bar(rank: Rank, low: float, high: float, shade: str) -> Row:
        tip = {"Rank": str(rank.rank), "Working": quantity(work[rank.rank], "s")}
        tip |= {} if rank.waiting is None else {"Waiting": quantity(rank.waiting, "s")}
        tip |= {"Node": rank.node} if rank.node else {}
        # One straggler among a thousand ranks would be thinner than a pixel.
        reach = max(half, count / 500) if shade == WORSE else half
        ends = {"y": rounded(low / divisor), "y2": rounded(high / divisor)}
        return {"x": rank.rank - reach, "x2": rank.rank + reach, "colour": shade, "tip": tip} | ends

    waits = [bar(r, work[r.rank], work[r.rank] + (r.waiting or 0), NEUTRAL) for r in found.ranks]
    in_order = sorted(found.ranks, key=lambda rank: rank.lag or 0)
    works = [bar(r, 0, work[r.rank], WORSE if r.lag else colour) for r in in_order]
    scale = {"domain": [-0.5, max(work) + 0.5], "nice": False, "zero": False}
    ticks = list(range(0, max(work) + 1, 1 << max(0, (count - 1).bit_length() - 4)))
    axis = {"title": "rank", "format": "d", "values": ticks, "grid": False}
    placed = {
        "x": number("x", scale=scale, axis=axis),
        "x2": {"field": "x2"},
        "y": number("y", axis={"title": f"mean step ({unit})", "tickCount": 5}),
        "y2": {"field": "y2"},
        "color": COLOUR,
        "tooltip": TOOLTIP,
    }
    mark = {"type": "rect", "aria": False, "clip": True}
    return chart(
        [layer(waits, mark | {"opacity": 0.3}, **placed), layer(works, mark, **placed)], 240
    )
