"""The plain figures of two profiles side by side: totals, and the operators that changed most."""

from collections import defaultdict
from dataclasses import dataclass

from pacekeeper.analysis.causes.case import Case, times
from pacekeeper.analysis.causes.ledger import Entry, totals
from pacekeeper.profile import Profile

_MOST_OPERATORS, _MOST_KERNELS = 8, 2
# An operator is listed if it changed by this share of the extra time.
_LEAST_SHARE = 0.02


@dataclass(frozen=True)
class Figure:
    """For one step."""

    name: str
    unit: str
    before: float
    after: float


@dataclass(frozen=True)
class OperatorChange:
    """Kernels are matched by their operator, since their names change with type and version."""

    name: str
    # The time of its kernels, or its time on the CPU where it has none.
    before: float
    after: float
    calls_before: float
    calls_after: float
    kernels_before: tuple[str, ...]
    kernels_after: tuple[str, ...]


def changed_operators(case: Case) -> list[OperatorChange]:
    groups: dict[str, list[Entry]] = defaultdict(list)
    for entry in case.ledger:
        if entry.part == "operators" and entry.name != "(other)":
            groups[entry.name].append(entry)

    def kernels(profile: Profile, operator: str) -> tuple[str, ...]:
        rows = sorted(profile.kernels, key=lambda kernel: kernel.seconds, reverse=True)
        return tuple(row.name for row in rows if row.operator == operator)[:_MOST_KERNELS]

    changes = [
        OperatorChange(
            name,
            *times(entries),
            *totals(entries, "count"),
            kernels(case.base.profile, name),
            kernels(case.head.profile, name),
        )
        for name, entries in groups.items()
    ]
    changes = [c for c in changes if abs(c.after - c.before) > _LEAST_SHARE * abs(case.extra)]
    return sorted(changes, key=lambda c: abs(c.after - c.before), reverse=True)[:_MOST_OPERATORS]


def figures(case: Case) -> list[Figure]:
    def of(part: str, **wanted: str) -> list[Entry]:
        entries = [entry for entry in case.ledger if entry.part == part]
        return [e for e in entries if all(getattr(e, k) == v for k, v in wanted.items())]

    rows = [("Step", "s", (case.base.step, case.head.step))]
    for phase in ("forward", "recompute", "backward", "optimizer"):
        rows.append((phase.capitalize(), "s", times(of("operators", phase=phase))))
    if case.on_gpu:
        busy = times(case.ledger)
        rows.append(("GPU idle", "s", (case.base.step - busy[0], case.head.step - busy[1])))
    rows += [
        ("Waiting for data", "s", times(of("data"))),
        ("Garbage collection", "s", times(of("garbage"))),
        ("Kernel launches", "", totals(of("operators"), "launches")),
        ("Waits for the GPU", "", totals(of("waits"), "count")),
        ("Copied to the GPU", "B", totals(of("copies", name="host to device"), "bytes")),
        ("Copied from the GPU", "B", totals(of("copies", name="device to host"), "bytes")),
        ("GPU allocations", "", case.counter("device_allocations")),
        ("Compilations", "", case.counter("compilations")),
    ]
    return [Figure(name, unit, *values) for name, unit, values in rows if any(values)]
