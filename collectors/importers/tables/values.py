"""The figures in a table's cells, each with its metric, unit and direction."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import NDArray

from pacekeeper.collectors.importers.quantities import Meaning, metric_in_base_unit, unit_of
from pacekeeper.collectors.importers.reading import EVERY, NoTimings, Options, Remarks
from pacekeeper.collectors.importers.result_columns import Coded, Integers, zipped
from pacekeeper.collectors.importers.tables import columns, units
from pacekeeper.collectors.importers.tables.columns import Roles, listed, option_for
from pacekeeper.collectors.importers.tables.grid import Grid
from pacekeeper.collectors.importers.tables.numbers import number_parts, numbers_in
from pacekeeper.errors import PacekeeperError
from pacekeeper.metrics import METRICS
from pacekeeper.run import Better

_NO_UNIT, _NO_DIRECTION, _NO_MEASURE = "no unit", "no direction", "no measure"
_FRACTION = re.compile(r"[.,]0*[1-9]")
_ADVICE = {
    _NO_UNIT: "no unit for {names}. Give --unit {first}=UNIT",
    _NO_DIRECTION: "no direction for {names}. Give --better {first}=higher or lower",
    _NO_MEASURE: "no timing or size in {names}. --unit or --better with a name overrides that",
}


@dataclass(frozen=True)
class Values:
    """In the order of the rows."""

    rows: Integers
    meanings: Coded[Meaning]
    # In base units.
    numbers: NDArray[np.float64]
    # The columns that were read as values, or were left out because they lack a unit.
    read: list[str]
    unclear: list[str]


def values_in(
    grid: Grid, roles: Roles, texts: dict[str, Coded[str]], options: Options, remarks: Remarks
) -> Values:
    """`texts` has the cells of the metric, the unit and the direction."""
    free = [name for name in grid.columns if not any(name in taken for taken in roles.values())]
    names = roles.get("value") or [n for n in free if _holds_values(grid, n, options)]
    given_any_unit = _given_any_unit(grid, roles, texts["metric"], names, options)
    reader = _Reader(grid, texts, options, remarks, given_any_unit)
    if "value" not in roles and ("metric" in roles or "unit" in roles) and len(names) > 1:
        raise PacekeeperError(
            f"Any of {listed(names, 8)} could hold the value. Name it with --value-column."
        )
    parts = {name: reader.column(name, len(names) > 1, "value" in roles) for name in names}
    read = {name: part for name, part in parts.items() if part}
    if not read and not {"value", "metric"} & {*roles}:
        # Durations such as 0:01:35, and _runtime, are read only when they are named.
        times = (n for n in free if n not in names and units.names_kind_of(n, "s"))
        reader.unclear[_NO_UNIT] |= dict.fromkeys(times)
    reader.report_unclear(refuse=not read, noun="metric" if "metric" in roles else "column")
    if not read:
        where = listed(names) or "any column"
        raise NoTimings(f"No row has a number, or a duration such as 0:01:35, under {where}.")
    meanings, codes = list[Meaning](), []
    for name, (_, column, _) in read.items():
        if clash := {m[:2] for m in meanings} & {m[:2] for m in column.values}:
            raise PacekeeperError(
                f"{name} and another column both hold {clash.pop()[0]}. "
                "Choose with --value-column or --ignore-column."
            )
        codes.append(column.codes + len(meanings))
        meanings += column.values
    rows = np.concatenate([part[0] for part in read.values()])
    order = np.argsort(rows, kind="stable")
    return Values(
        rows[order],
        Coded(meanings, np.concatenate(codes)[order]),
        np.concatenate([part[2] for part in read.values()])[order],
        list(read),
        [name for name in names if name not in read],
    )


def _holds_values(grid: Grid, name: str, options: Options) -> bool:
    column = grid.columns[name]
    cells = [cell for code in column.codes[:200] if (cell := column.values[code])]
    cells = cells or [cell for cell in column.values[:200] if cell]
    is_numeric = 2 * sum(map(bool, map(number_parts, cells))) >= max(1, len(cells))
    return name.lower() in options.units or (is_numeric and not columns.is_spread_or_index(name))


def _given_any_unit(
    grid: Grid, roles: Roles, metrics: Coded[str], names: Sequence[str], options: Options
) -> set[str]:
    """The columns or metrics for which a `--unit` without a name is meant."""
    if not (unit := options.units.get(EVERY)) or ("value" in roles and "metric" not in roles):
        return set(roles.get("value", ()))
    names = metrics.values if "metric" in roles else names
    fitting = {name for name in names if units.names_kind_of(name, unit)}
    steps = set(filter(columns.counts_steps, grid.columns))
    # A column `step` with fractions holds the time of one.
    timed = {n for n in steps if _FRACTION.search(" ".join(grid.columns[n].values[:200]))}
    timed = {name for name in timed if "epoch" not in name.lower()}
    # A training's log has all kinds of figures beside its timings.
    if fitting and steps - timed:
        return fitting
    return fitting | timed | {n for n in names if not columns.is_no_measure(n)}


class _Reader:
    def __init__(
        self,
        grid: Grid,
        texts: dict[str, Coded[str]],
        options: Options,
        remarks: Remarks,
        given_any_unit: set[str],
    ) -> None:
        self._given_any_unit = given_any_unit
        self._grid, self._texts, self._options, self._account = grid, texts, options, remarks
        self.unclear: dict[str, dict[str, None]] = {lack: {} for lack in _ADVICE}

    def column(
        self, name: str, among_several: bool, is_sure: bool
    ) -> tuple[Integers, Coded[Meaning], NDArray[np.float64]] | None:
        """The rows that have a figure under this name, and those figures."""
        grid, texts = self._grid, self._texts
        try:
            numbers, own_units = numbers_in(grid, name, self._options.decimal)
        except PacekeeperError:
            # A column that would be left out anyway is no reason to refuse the file.
            if is_sure or not among_several or self._meaning(name, True, math.inf):
                raise
            return None
        rows = np.flatnonzero(np.isfinite(numbers))
        labels = zipped(texts["metric"], texts["unit"], texts["better"], own_units).take(rows)
        largest = numbers[rows].max(initial=0)
        meanings = labels.map(lambda each: self._meaning(name, among_several, largest, each))
        factors = np.array([m.factor if m else math.nan for m in meanings.values])
        with np.errstate(over="ignore"):
            scaled = _scaled(numbers[rows], factors[meanings.codes])
        if any(meanings.values):
            self._report_gaps(name, numbers, among_several)
            too_large = int(np.isinf(scaled).sum())
            self._account.skip("cell", f"too large under {name}", too_large)
        kept = np.flatnonzero(np.isfinite(scaled))
        if not len(kept):
            return None
        return rows[kept], cast(Coded[Meaning], meanings.take(kept)), scaled[kept]

    def report_unclear(self, refuse: bool, noun: str) -> None:
        whys = {}
        for lack, unclear in self.unclear.items():
            # The advice names the first: `time` before `data_time`, and that before the rest.
            times = sorted((name for name in unclear if units.names_kind_of(name, "s")), key=len)
            if names := list(dict.fromkeys([*times, *unclear])):
                whys[_ADVICE[lack].format(names=listed(names), first=_typed(names[0]))] = len(names)
        if whys and refuse:
            lacks = " ".join(f"There is {why}." for why in whys)
            raise NoTimings(f"It has no timings that can be read as they stand. {lacks}")
        for why, count in whys.items():
            self._account.skip(noun, why, count)

    def _report_gaps(self, name: str, numbers: NDArray[np.float64], may_be_empty: bool) -> None:
        column, gaps = self._grid.columns[name], ~np.isfinite(numbers)
        if may_be_empty and gaps.any():
            gaps &= column.where(bool)
        if count := int(gaps.sum()):
            line = int(self._grid.lines[np.argmax(gaps)])
            self._account.skip("cell", f"no number under {name}", count, line)

    def _meaning(
        self, column: str, among_several: bool, largest: float, cells: Sequence[str] = ("",) * 4
    ) -> Meaning | None:
        metric, unit, better, own_unit = cells
        options, shown = self._options, metric or column
        stem, in_header = units.split_unit(column)
        names = (metric, column, stem) if metric else (column, stem)
        own_unit = own_unit if units.may_have(shown, own_unit) else ""
        written = own_unit or unit or units.split_unit(metric)[1] or in_header or ""
        unit = (
            option_for(options.units, *names)
            or (written if unit or not units.may_be_billions(shown, written, largest) else "")
            or (options.units.get(EVERY, "") if shown in self._given_any_unit else "")
        )
        said = option_for(options.directions, *names) or better.lower()
        direction = cast(Better, said) if said in ("higher", "lower") else None
        if not direction and not unit_of(unit).better and shown not in METRICS:
            direction = options.directions.get(EVERY)
        name = units.metric_named(shown, unit)
        if metric and among_several:
            name = f"{name} {units.metric_named(column, unit)}"
        elif metric and name not in METRICS and not _loses_its_unit(metric):
            name = metric
        lacks_unit = not unit and (METRICS[name].unit if name in METRICS else not direction)
        try:
            if not lacks_unit:
                return metric_in_base_unit(name, unit, direction)
        except PacekeeperError:
            pass
        lack = _NO_MEASURE if columns.is_no_measure(shown) else _NO_UNIT
        self.unclear[lack if lacks_unit else _NO_DIRECTION][shown] = None
        return None


def _loses_its_unit(metric: str) -> bool:
    """Whether the unit is cut from the name: from "load (ms)", but not from "rate (ops/s)"."""
    unit = units.split_unit(metric)[1]
    return bool(unit and not ("/" in unit and metric.endswith(f"({unit_of(unit).base})")))


def _scaled(numbers: NDArray[np.float64], factors: NDArray[np.float64]) -> NDArray[np.float64]:
    """Dividing by 1000 is exact where multiplying by 0.001 is not. Adding 0 makes -0 into 0."""
    divisors = np.maximum(np.round(1 / factors), 1)
    is_whole = np.isclose(divisors * factors, 1, rtol=1e-12, atol=0)
    return np.where(is_whole, numbers / divisors, numbers * factors) + 0.0


def _typed(name: str) -> str:
    return name if name.isidentifier() else repr(name[:60])
