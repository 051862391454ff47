"""Slow Python and I/O, at every step or at few."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean, median

from pacekeeper.analysis.causes.case import Case, Suspect, host_times, largest, shift
from pacekeeper.analysis.causes.ledger import CLEAR_GROWTH, Entry, extra_of

# Lines this close, in one function, are taken for one piece of work.
_NEIGHBOURS = 6
_LINE_GROWTH = 1.25


def slow_python(case: Case) -> Iterator[Suspect]:
    grown = [entry for entry in case.open("python") if _is_slower(case, entry)]
    for group in _groups(case, grown):
        lines = {entry.line for entry in group}
        operators = case.open("operators", at=lines)
        # Where operators grew as much, the Python is only what it takes to call them.
        if extra_of(operators) > extra_of(group):
            continue
        line = case.lines.after[largest(group).line]
        evidence = [shift("time outside torch's operators", host_times(group), "s")]
        if line.calls:
            evidence.append(f"calls {', '.join(line.calls[:3])}")
        if line.hits >= 100:
            evidence.append(f"runs at least {line.hits:,.0f} times a step")
        when = f", in 1 of {1 / line.share:.0f} steps" if 0 < line.share <= 0.5 else ""
        seen = bool(case.head.profile.operators and (line.profiled or line.share <= 0.5))
        yield Suspect(
            "slow python",
            f"{'Python or I/O' if seen else 'A line of the script'} takes longer{when}",
            [*group, *operators],
            evidence if seen else [shift("its time", host_times(group), "s"), *evidence[1:]],
            "Do it less often, or off the training thread.",
        )


def _is_slower(case: Case, entry: Entry) -> bool:
    """The profiler divides a line's time only roughly, so the whole line must have grown too."""
    parts = [e for e in case.ledger if e.part == "operators"]
    before, after = (
        sum(amount.host for amount in side if any(row.ran_at == entry.line for row in amount.rows))
        for side in ([e.before for e in parts], [e.after for e in parts])
    )
    return (
        entry.after.host > CLEAR_GROWTH * entry.before.host
        and after + entry.after.host > _LINE_GROWTH * (before + entry.before.host)
    )


def _groups(case: Case, entries: list[Entry]) -> list[list[Entry]]:
    functions: dict[object, list[list[Entry]]] = defaultdict(list)
    lines = case.lines.after
    for entry in sorted(entries, key=lambda entry: lines[entry.line].number):
        groups = functions[case.lines.function_of(entry.line)]
        if groups and lines[entry.line].number - lines[groups[-1][-1].line].number <= _NEIGHBOURS:
            groups[-1].append(entry)
        else:
            groups.append([entry])
    return [group for groups in functions.values() for group in groups]


def rare_stalls(case: Case) -> Iterator[Suspect]:
    before, after = case.base.step_times, case.head.step_times
    if not (before and after):
        return
    stalled = [fmean(steps) - median(steps) for steps in (before, after)]
    if stalled[1] - stalled[0] > case.extra / 2:
        slow = sum(seconds > 2 * median(after) for seconds in after)
        yield Suspect(
            "rare stall",
            "A few steps take far longer, and none of them was among those profiled",
            case.open("unexplained"),
            [
                shift("the longest step", (max(before), max(after)), "s"),
                f"{slow} of {len(after)} steps took over twice the median",
            ],
            "Look for work that is done every so many steps, or at the end of an epoch.",
            clue=r"%|every|interval|persistent",
        )
