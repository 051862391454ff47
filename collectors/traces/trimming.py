"""Cut a profile down to the size that is stored. Small rows are merged, so totals stay true."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import fields, replace
from typing import Any

import msgspec

from pacekeeper.profile import Line, Operator, Profile

# As JSON, before the journal compresses it.
MOST_BYTES = 90_000
_OPERATORS, _LINES, _KERNELS, _OTHERS = 260, 220, 60, 40
_MOST_CALLERS = 4
_REST = "(other)"


def trimmed(profile: Profile) -> Profile:
    room = 1.0
    while len(msgspec.json.encode(cut := _cut(profile, room))) > MOST_BYTES and room > 0.01:
        room *= 0.85
    return cut


def _cut(profile: Profile, room: float) -> Profile:
    def largest(rows: Iterable[Any], most: int, size: Callable[[Any], float]) -> tuple[Any, ...]:
        return tuple(sorted(rows, key=size, reverse=True)[: int(most * room)])

    profile = replace(
        profile,
        operators=_fewer_operators(profile.operators, int(_OPERATORS * room)),
        kernels=largest(profile.kernels, _KERNELS, lambda row: row.seconds),
        copies=largest(profile.copies, _OTHERS, lambda row: row.seconds),
        stalls=largest(profile.stalls, _OTHERS, lambda row: row.seconds),
    )
    rounded: Profile = _rounded(_fewer_lines(profile, int(_LINES * room)))
    return rounded


def _fewer_operators(operators: tuple[Operator, ...], most: int) -> tuple[Operator, ...]:
    def by_size(rows: Iterable[Operator]) -> list[Operator]:
        return sorted(rows, key=lambda row: row.host + row.device, reverse=True)

    # First rows lose their line of origin, then their names. Their time stays where it was spent.
    ordered = by_size(operators)
    kept, rest = ordered[: most * 3 // 4], ordered[most * 3 // 4 :]
    rest = by_size(_merged(replace(r, within=r.name, line=r.ran_at, dtype="") for r in rest))
    kept, rest = kept + rest[: most // 4], rest[most // 4 :]
    return (*kept, *_merged(replace(row, name=_REST, within=_REST) for row in rest))


def _merged(rows: Iterable[Operator]) -> list[Operator]:
    groups: dict[object, list[Operator]] = defaultdict(list)
    for row in rows:
        groups[row.name, row.within, row.phase, row.line, row.ran_at, row.dtype].append(row)
    figures = ("count", "host", "device", "launches", "work")

    def total(group: list[Operator]) -> Operator:
        sums: dict[str, Any] = {name: sum(getattr(row, name) for row in group) for name in figures}
        return replace(group[0], shapes=(), **sums)

    return [total(group) for group in groups.values()]


def _fewer_lines(profile: Profile, most: int) -> Profile:
    """What belonged to a line that is left out goes to the first, which stands for no line."""
    lines = profile.lines
    sizes = [line.seconds for line in lines]
    for row in profile.operators:
        sizes[row.line] += row.device + row.host
    for event in profile.compiler:
        sizes[event.line] += profile.step
    for line, size in zip(lines, sizes.copy(), strict=True):
        for caller in line.callers:
            sizes[caller] += size
    kept = [0, *sorted(sorted(range(1, len(lines)), key=lambda at: -sizes[at])[:most])]
    moved = defaultdict(int, {old: new for new, old in enumerate(kept)})
    parts = ("seconds", "data", "garbage", "compiling", "profiled")
    rest = [line for at, line in enumerate(lines) if not moved[at]]
    sums: dict[str, Any] = {name: sum(getattr(line, name) for line in rest) for name in parts}

    def renumbered(line: Line) -> Line:
        callers = [moved[caller] for caller in line.callers if moved[caller]]
        return replace(line, callers=tuple(callers[:_MOST_CALLERS]))

    def relined(rows: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(replace(row, line=moved[row.line]) for row in rows)

    operators = (replace(row, ran_at=moved[row.ran_at]) for row in relined(profile.operators))
    return replace(
        profile,
        lines=(Line(**sums), *(renumbered(lines[at]) for at in kept[1:])),
        operators=tuple(operators if len(rest) == 1 else _merged_where_alike(operators)),
        copies=relined(profile.copies),
        stalls=relined(profile.stalls),
        compiler=relined(profile.compiler),
    )


def _merged_where_alike(operators: Iterable[Operator]) -> list[Operator]:
    rows = list(operators)
    return [row for row in rows if row.name != _REST] + _merged(r for r in rows if r.name == _REST)


def _rounded(value: Any) -> Any:
    if isinstance(value, float):
        return float(f"{value:.4g}")
    if isinstance(value, tuple):
        return tuple(map(_rounded, value))
    if hasattr(value, "__dataclass_fields__"):
        return type(value)(*(_rounded(getattr(value, field.name)) for field in fields(value)))
    return value
