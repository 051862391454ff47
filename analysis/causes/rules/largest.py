"""Where no other rule fits: the lines and operators that changed most."""

from collections import defaultdict
from collections.abc import Iterator

from pacekeeper.analysis.causes.case import Case, Suspect, largest, shapes_of, shift, times
from pacekeeper.analysis.causes.ledger import CLEAR_GROWTH, Entry, extra_of, totals


def changed_lines(case: Case) -> Iterator[Suspect]:
    """Operators that are new, more or clearly slower, by the function that calls them."""
    groups: dict[object, list[Entry]] = defaultdict(list)
    for entry in case.open("operators"):
        before, after = times([entry])
        if _does_more(entry) or after > CLEAR_GROWTH * before or not entry.after.rows:
            # Without lines, operators are all there is to group by.
            groups[case.lines.function_of(entry.line) if entry.line else entry.name].append(entry)
    for entries in groups.values():
        lines = {entry.line for entry in entries if entry.line and _does_more(entry)}
        yield _about_operators(entries, case.open("python", at=lines))


def largest_change(case: Case) -> Iterator[Suspect]:
    """However little of the extra time it explains."""
    entries = [entry for entry in case.open() if entry.part != "unexplained" and entry.extra > 0]
    if not entries:
        return
    top = largest(entries)
    yield Suspect(
        "largest change",
        f"No one change stands out. The largest is in {top.name or 'the time of a line'}",
        [top],
        [shift("its time", times([top]), "s")],
        "When everything is a little slower, suspect the machine: `compare` measures both sides "
        "in turns.",
        blames_code=False,
    )


def _does_more(entry: Entry) -> bool:
    return entry.grew("count") or entry.grew("work")


def _about_operators(entries: list[Entry], python: list[Entry]) -> Suspect:
    top, calls = largest(entries), totals(entries, "count")
    evidence = [shift(f"time of {top.name}", times([top]), "s")]
    old, new = shapes_of(top)
    if old and new and old != new:
        evidence.append(f"its inputs {old} → {new}")
    more = extra_of(filter(_does_more, entries)) > extra_of(entries) / 2
    if not more:
        kind, summary = "slower operator", f"{top.name} takes longer for the same calls"
        return Suspect(kind, summary, entries, evidence, blames_code=False)
    evidence.append(shift("calls a step", calls))
    if calls[1] - calls[0] >= 100:
        summary = f"Many more small operators run, {top.name} above all"
        advice = "Replace the loop by one operator over the whole batch, or by a _foreach_ one."
        return Suspect("many small operators", summary, [*entries, *python], evidence, advice)
    summary = f"More operators run, or on larger tensors: {top.name} above all"
    return Suspect("more operators", summary, [*entries, *python], evidence)
