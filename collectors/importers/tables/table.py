"""From a grid of texts to figures. A long table has a column of values; a wide one has several."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from pacekeeper.collectors.importers.reading import NoTimings, Options, ParsedRun, Remarks
from pacekeeper.collectors.importers.result_columns import (
    NO_TIME,
    Coded,
    Integers,
    ResultColumns,
    constant,
    groups,
    zipped,
)
from pacekeeper.collectors.importers.source import as_it_looks, parse_json
from pacekeeper.collectors.importers.tables import steps
from pacekeeper.collectors.importers.tables.columns import (
    Roles,
    counts_steps,
    is_no_measure,
    listed,
    roles_of,
    varies_in_repeats,
)
from pacekeeper.collectors.importers.tables.dates import times_in
from pacekeeper.collectors.importers.tables.grid import Grid
from pacekeeper.collectors.importers.tables.values import Values, values_in
from pacekeeper.errors import PacekeeperError
from pacekeeper.run import Result, Scalar

_TEXTS = ("commit", "probe", "metric", "unit", "better", "machine", "subject", "run")
# An apostrophe keeps a spreadsheet from taking text for a formula, and is no part of the text.
_GUARD = re.compile(r"'(?='*\s*[=+\-@\uff1d\uff0b\uff0d\uff20\t\r\n])")
_MANGLED_HASH = re.compile(r"\d([.,]\d+)?E\+\d+|\d[.,]\d+e\+\d+")
_TOTAL = re.compile(r"(?i)(grand |sub)?(totals?|sum|average|avg|mean|median):?")
_COMPARED_NAMES = 10_000

Found = Sequence[ParsedRun | ResultColumns]


def results_in(grid: Grid, options: Options, remarks: Remarks) -> Found:
    roles = roles_of([*grid.columns], options)
    texts = {role: _texts(grid, roles.get(role, ())) for role in _TEXTS}
    values = values_in(grid, roles, texts, options, remarks)
    times = np.full(len(grid.lines), NO_TIME)
    if "date" in roles:
        times = times_in(grid, roles["date"][0], options.date_format)
    _check_commits(grid, texts["commit"])
    kept = _usable_rows(grid, texts, values.rows, options, remarks)
    if options.newest_first:
        kept = kept[np.argsort(-values.rows[kept], kind="stable")]
    rows = values.rows[kept]
    pairs = zipped(values.meanings.take(kept), _params(grid, roles).take(rows))
    # Figures in ms and in s are of one series.
    series = pairs.map(lambda pair: (pair[0].metric, pair[0].unit, pair[0].better, pair[1]))
    results = [
        Result(metric, unit, 0.0, (), msgspec.json.decode(params), better)
        for metric, unit, better, params in series.values
    ]
    figures = ResultColumns(
        probes=texts["probe"].take(rows),
        machines=texts["machine"].take(rows),
        commits=texts["commit"].take(rows),
        subjects=texts["subject"].take(rows),
        times=times[rows],
        launches=texts["run"].codes[rows],
        series=Coded(results, series.codes),
        values=values.numbers[kept],
    )
    used = {*values.read, *(name for names in roles.values() for name in names)}
    unused = [name for name, c in grid.columns.items() if name not in used and any(c.values)]
    has_commit = bool(any(figures.commits.values) or options.commit or options.commit_in_path)
    _note_columns(figures, roles, values, unused, remarks)
    is_history = steps.is_dated_history(figures)
    names = roles.get("step") or ([] if is_history else unused)
    counters = [
        steps.counter_in(grid, n, figures, rows)
        for n in names
        if "step" in roles or counts_steps(n)
    ]
    # Steps say more than epochs, and the job's count more than one that restarts with each epoch.
    for counter in sorted(counters, key=lambda each: (each.noun == "epoch", each.falls)):
        if "step" in roles or counter.rises > counter.falls:
            # A column that changes only where the steps begin again tells unlike runs apart.
            labels = [n for n in unused if len(set(grid.columns[n].values)) <= counter.falls + 1]
            _check_repeats(grid, figures, rows, labels, has_commit=True)
            return list(steps.runs_in(figures, counter, options, remarks))
    _check_repeats(grid, figures, rows, unused, has_commit)
    may_be_one_run = len(figures.commits.values) == 1 and (has_commit or not is_history)
    if may_be_one_run and "metric" not in roles:
        # Beside a loss, the rows are hardly a benchmark's repeats.
        is_training = options.cumulative or any(map(is_no_measure, unused))
        steps.refuse_clock(figures, bool(is_training), options)
    return [replace(figures, launches=rows) if len(values.read) > 1 else figures]


def _texts(grid: Grid, names: Sequence[str]) -> Coded[str]:
    """Several columns are joined."""
    if not names:
        return constant("", len(grid.lines))
    column = grid.columns[names[0]]
    if len(names) > 1:
        joined = zipped(*(grid.columns[name] for name in names))
        column = joined.map(lambda cells: "/".join(filter(None, cells)))
    return column.map(_normalised)


def _normalised(text: str) -> str:
    """Without a spreadsheet's leading apostrophe."""
    return as_it_looks(text[1:] if _GUARD.match(text) else text)


def _check_commits(grid: Grid, commits: Coded[str]) -> None:
    if mangled := next(filter(_MANGLED_HASH.fullmatch, commits.values), None):
        line = grid.lines[np.argmax(commits.where(mangled.__eq__))]
        raise PacekeeperError(
            f"Line {line} has the commit {mangled}: a spreadsheet took its hash for a number. "
            "Fix it, with that column as text."
        )


def _usable_rows(
    grid: Grid, texts: dict[str, Coded[str]], rows: Integers, options: Options, remarks: Remarks
) -> Integers:
    """Which of `rows` to keep: no total, and none that lacks a name which other rows have."""
    flaws = {"a total": texts["commit"].where(_TOTAL.fullmatch)}
    for role, why, is_filled in (
        ("commit", "no commit. --commit names one", options.commit or options.commit_in_path),
        ("probe", "no probe. --name names one", options.name),
        ("metric", "no metric", False),
    ):
        if not is_filled and any(texts[role].values):
            flaws[why] = ~texts[role].where(bool)
    kept = np.ones(len(rows), bool)
    for why, flawed in flaws.items():
        if lacking := np.unique(rows[kept & flawed[rows]]).tolist():
            remarks.skip("row", why, len(lacking), int(grid.lines[lacking[0]]))
            kept &= ~flawed[rows]
            if not kept.any():
                raise NoTimings(f"The rows with a value have {why}.")
    return np.flatnonzero(kept)


def _params(grid: Grid, roles: Roles) -> Coded[bytes]:
    """As JSON, with sorted keys."""
    names = [*roles.get("params", ()), *roles.get("param", ())]
    if not names:
        return constant(b"{}", len(grid.lines))

    def params_of(cells: tuple[str, ...]) -> bytes:
        params: dict[str, Scalar] = {}
        for name, cell in zip(names, cells, strict=True):
            if cell.startswith("{"):
                params |= _object(grid, name, cell)
            elif cell:
                params[name.lower()] = _scalar(as_it_looks(cell))
        return msgspec.json.encode(params, order="sorted")

    return zipped(*(grid.columns[name] for name in names)).map(params_of)


def _object(grid: Grid, name: str, cell: str) -> dict[str, Scalar]:
    try:
        found = parse_json(cell, dict[str, Any])
        return {key: _as_scalar(value) for key, value in found.items() if key.encode()}
    except (PacekeeperError, UnicodeError) as error:
        problem = "which is not a JSON object. Fix it, or give --ignore-column."
        raise grid.cell_error(name, cell, problem) from error


def _as_scalar(value: object) -> Scalar:
    text = msgspec.json.encode(value, order="sorted").decode()
    return value if isinstance(value, Scalar) and text != "null" and len(text) < 999 else text


def _scalar(cell: str) -> Scalar:
    """8 and 8.00 become integers. "3.10" may be a version."""
    found = re.fullmatch(r"(0|-?[1-9][0-9]{0,17})([.,]00?)?", cell)
    return int(found[1]) if found else cell


def _check_repeats(
    grid: Grid, figures: ResultColumns, rows: Integers, unused: Sequence[str], has_commit: bool
) -> None:
    """Refuses rows that would merge into one point although they are not repeats."""
    first, points = groups(
        *(c.codes for c in (figures.probes, figures.machines, figures.series, figures.commits)),
        *([] if has_commit else [figures.times]),
    )
    if len(first) == len(points):
        return

    def lines(differs: Any) -> str:
        figure = int(np.argmax(differs))
        return f"Lines {grid.lines[rows[first[points[figure]]]]} and {grid.lines[rows[figure]]}"

    suspects = {}
    for name in unused:
        column = grid.columns[name].map(str)
        differs = column.codes[rows] != column.codes[rows[first]][points]
        is_measured = any(
            re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*(e.*)?", v) for v in column.values[:99]
        )
        if differs.any() and not varies_in_repeats(name) and not is_measured:
            suspects[name] = differs
    if suspects:
        name = next(iter(suspects))
        roles = "--param-column or --probe-column" + ("" if has_commit else " or --commit-column")
        raise PacekeeperError(
            f"{lines(suspects[name])} would make one point, but differ in {listed([*suspects])}. "
            f"Say what that is with {roles}, or with --ignore-column that they are repeats."
        )
    if not has_commit and (figures.times == NO_TIME).all():
        raise PacekeeperError(
            f"{lines(np.arange(len(points)) != first[points])} are of one series, and no commit or "
            "date tells them apart. Give --commit-column or --date-column for a history, or "
            "--commit for repeats."
        )


def _note_columns(
    figures: ResultColumns, roles: Roles, values: Values, unused: Sequence[str], remarks: Remarks
) -> None:
    roles = {**roles, "value": tuple(values.read)}
    told = [
        f"{role} from {listed(names)}"
        for role, names in roles.items()
        if role != "ignore" and [name.lower() for name in names] != [role]
    ]
    if told:
        remarks.note(f"Columns: {'; '.join(told)}.")
    unread = [name for name in unused if name not in values.unclear]
    remarks.skip("column", f"no use for {listed(unread)}", len(unread))
    for column in (figures.probes, figures.machines):
        alike: dict[str, str] = {}
        for name in column.values[:_COMPARED_NAMES]:
            key = unicodedata.normalize("NFKC", name).casefold().strip(".")
            if alike.setdefault(key, name) != name:
                remarks.note(f"{alike[key]!r} and {name!r} are spelt differently, and stay apart.")
                break
    times = figures.times[groups(figures.commits.codes)[0]]
    times = times[times != NO_TIME]
    if len(times) > 2 and (np.diff(times) <= 0).all() and times[0] > times[-1]:
        remarks.note(
            "Its dates fall from row to row. If the newest commit comes first, and git does not "
            "know the commits, undo this and give --newest-first."
        )
