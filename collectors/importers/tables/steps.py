"""A table with a row for each step or epoch: one run, and its times may be a running clock."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

import numpy as np

from pacekeeper.collectors.importers.logs.rows import Column, before
from pacekeeper.collectors.importers.logs.summary import Timed, measurement_of, median_of
from pacekeeper.collectors.importers.reading import NoTimings, Options, ParsedRun, Remarks
from pacekeeper.collectors.importers.result_columns import (
    EPOCH,
    MICROSECOND,
    NO_TIME,
    Integers,
    ResultColumns,
    groups,
    members,
)
from pacekeeper.collectors.importers.tables.columns import listed, option_for
from pacekeeper.collectors.importers.tables.grid import Grid
from pacekeeper.collectors.importers.tables.units import RATES, names_kind_of, plain
from pacekeeper.errors import PacekeeperError
from pacekeeper.run import Measurement, Result

_OWN_TIME = re.compile(
    r"(^|_)((step|iter|iteration|batch|epoch)_(time|timing|duration)|dt|end_to_end"
    r"|time_(per_)?(step|iter|iteration|batch|epoch))$|^(train_)?(step|iter|iteration|epoch)$"
)
_ANY_TIME = re.compile(r"((train|training|perf)_)?(time|duration|seconds|elapsed(_time)?)")
_CLOCK = re.compile(r"elapsed|cumul|total|wall|since|run_?time|stamp|clock|relative")
# GPU hours and hours of audio add up too. The run's own clock is named as a time, or like this.
_RUN = re.compile(r"(^|_)(t|train|training|run|step|epoch|total|cumul\w*|relative|since_\w+)$")
_DEVICE = re.compile(r"(^|_)([cgt]pu|core|node|device)s?(_|$)")
_EVALUATION = re.compile(r"(^|_)(eval|evaluation|val|valid|validation|test)(_|$)")
# Times of single steps hardly ever rise this often without falling once.
_RISES_BY_CHANCE = 7
_SECONDS_SINCE_1970 = 1e9
# With more runs than this, a column such as `iteration` only numbers a benchmark's repeats.
_MOST_RUNS = 2_000


class StepCounter(NamedTuple):
    name: str
    # For each figure.
    steps: Column
    # How often it rises within a launch's series, and how often it does not.
    rises: int
    falls: int

    @property
    def noun(self) -> str:
        return "epoch" if "epoch" in plain(self.name) else "step"


def counter_in(grid: Grid, name: str, figures: ResultColumns, rows: Integers) -> StepCounter:
    """`rows` has each figure's row. A cell may be 1,000 or 3/10, and an epoch 0.25."""
    column = grid.columns[name]
    counts = (
        re.sub(r"[,'\s](?=\d{3}(?!\d))", "", text).replace(",", ".") for text in column.values
    )
    found = (re.match(r"\d{1,15}(\.\d+)?", text) for text in counts)
    steps = np.array([float(each[0]) if each else np.nan for each in found])[column.codes[rows]]
    launches = figures.launch_numbers()
    lines = groups(launches, figures.series.codes)[1]
    order = np.argsort(lines, kind="stable")
    rising = (np.diff(steps[order]) > 0)[np.diff(lines[order]) == 0]
    rising &= launches.max() < _MOST_RUNS
    return StepCounter(name, steps, int(rising.sum()), int((~rising).sum()))


def is_dated_history(figures: ResultColumns) -> bool:
    """Rows that lie days apart are runs of their own, whichever epoch each one reached."""
    gaps = np.diff(np.unique(figures.times[figures.times != NO_TIME]))
    return bool(len(gaps) and float(np.median(gaps)) * MICROSECOND >= timedelta(hours=23))


def refuse_clock(figures: ResultColumns, is_training: bool, options: Options) -> None:
    """For rows that have no counter, and would be taken for repeats."""
    for rows in members(groups(figures.launch_numbers(), figures.series.codes)[1]):
        series, places = figures.series[rows[0]], np.arange(len(rows), dtype=float)
        may_be = series.unit == "s" and len(rows) > (2 if is_training else _RISES_BY_CHANCE)
        if may_be and _is_clock(series.metric, places, figures.values[rows], options):
            raise PacekeeperError(
                f"{series.metric} looks like a running clock. Name the column that counts the "
                "steps with --step-column, or give --no-cumulative if the rows are repeats."
            )


def runs_in(
    figures: ResultColumns, counter: StepCounter, options: Options, remarks: Remarks
) -> Iterator[ParsedRun]:
    """One for each probe, machine, commit and set of parameters."""
    steps, noun = counter.steps, counter.noun
    if "step" not in options.columns:
        remarks.note(f"The rows are a run's {noun}s. If not, give --ignore-column {counter.name}.")
    for rows in members(figures.launch_numbers()):
        parts = (rows[part] for part in members(groups(figures.series.codes[rows])[1]))
        logged = [(figures.series[at[0]], steps[at], figures.values[at]) for at in parts]
        with np.errstate(all="ignore"):
            measurement = _measurement(logged, noun, options, remarks)
        first = rows[0]
        time, params = int(figures.times[first]), figures.series[first].params
        results = tuple(replace(result, params=params) for result in measurement.results)
        yield ParsedRun(
            figures.probes[first],
            replace(measurement, results=results),
            commit=figures.commits[first] or None,
            subject=figures.subjects[first],
            started=None if time == NO_TIME else EPOCH + time * MICROSECOND,
            machine=figures.machines[first] or None,
        )


def _measurement(
    logged: Sequence[tuple[Result, Column, Column]], noun: str, options: Options, remarks: Remarks
) -> Measurement:
    # What may give the step time, the best first: its own name, the run's clock, another clock,
    # a plain "time", a rate.
    times: dict[int, list[tuple[str, Timed]]] = defaultdict(list)
    results, unsure = [], []
    for series, step, values in logged:
        name, joined = plain(series.metric), np.arange(len(step)) > 0
        first, never = ~(step > before(step)), np.zeros(len(step), bool)
        if series.unit == "s" and _is_clock(series.metric, step, values, options):
            is_wall = (names_kind_of(name, "s") or _RUN.search(name)) and not _DEVICE.search(name)
            is_chosen = "value" in options.columns or option_for(options.units, name)
            if not (is_wall or is_chosen or options.cumulative):
                unsure.append(series.metric)
                continue
            timed = Timed.by_clock({"step": step, "elapsed": values}, first, joined)
            remarks.note(
                f"{series.metric} is read as a running clock. --no-cumulative says it is not."
            )
            times[1 if is_wall else 2].append((series.metric, timed))
            continue
        results.append(
            median_of(series.metric, series.unit, values[options.warmup :], series.better)
        )
        is_rate = series.unit in ("steps/s", "it/s")
        if (is_rate or series.unit == "s") and not _EVALUATION.search(name):
            rank = 4 if is_rate else 0 if _OWN_TIME.search(name) else 3
            if rank != 3 or _ANY_TIME.fullmatch(name):
                table = {"step": step, "seconds": 1 / values if is_rate else values}
                own = "epoch" not in name or noun == "epoch"
                times[rank] += [(series.metric, Timed(table, first, never, never))] * own
    others = _with_our_names([result for result in results if result])
    if unsure:
        why = f"{listed(unsure)} adds up, but may not be the run's clock"
        if not others and not times:
            raise NoTimings(f"{why}. Give --cumulative if it is.")
        remarks.skip("column", why, len(unsure))
    # Of several clocks, the one that runs furthest covers the whole step.
    best = next((times[rank] for rank in sorted(times) if times[rank]), None)
    if not best:
        return Measurement(tuple(others))
    source, timed = max(best, key=lambda pair: np.nansum(pair[1].table["seconds"]))
    remarks.note(f"The {noun} time comes from {source}.")
    if noun == "epoch":
        found = measurement_of(timed, replace(options, batch_size=None), remarks).results[0]
        measurement = Measurement((replace(found, metric="epoch_time", better="lower"),))
    else:
        measurement = measurement_of(timed, options, remarks)
    taken = {source, *(result.metric for result in measurement.results)}
    others = [result for result in others if result.metric not in taken]
    return replace(measurement, results=(*measurement.results, *others))


def _with_our_names(results: list[Result]) -> list[Result]:
    """The only rate of samples or tokens in training is its throughput, whatever its name."""
    for unit, metric in RATES.items():
        rates = [r for r in results if r.unit == unit and not _EVALUATION.search(plain(r.metric))]
        if len(rates) == 1 and rates[0].better == "higher":
            results[results.index(rates[0])] = replace(rates[0], metric=metric, better=None)
    return results


def _is_clock(metric: str, step: Column, values: Column, options: Options) -> bool:
    """Whether these times add up from row to row. Where that cannot be told, it asks."""
    gains, name = np.diff(values), plain(metric)
    # A job that is resumed starts its clock again.
    set_back = (gains < 0) & ((values[1:] < 0.7 * values[:-1]) | (np.diff(step) < 0))
    rises = int((gains > 0).sum())
    if ((gains < 0) & ~set_back).any() or rises < max(1, 3 * set_back.sum()):
        return False
    if options.cumulative is not None or values[0] > _SECONDS_SINCE_1970:
        return options.cumulative is not False
    gain = gains[~set_back].mean()
    since_step_0 = step[0] * gain / max(1.0, float(np.median(np.diff(step))))
    began_at_0 = values[0] <= 2 * gain or since_step_0 / 2 <= values[0] <= 2 * since_step_0
    is_named, has_grown = bool(_CLOCK.search(name)), values.max() > 1.2 * values[0]
    is_steady = rises >= _RISES_BY_CHANCE
    if _OWN_TIME.search(name):
        # A step's own time may creep up too, so more has to speak for a clock.
        adds_up = began_at_0 and has_grown and 2 * rises > len(gains)
        is_sure = adds_up and is_named and rises > 1
        may_be = adds_up or (is_steady and (has_grown or is_named))
    else:
        is_sure = began_at_0 or (is_steady and is_named)
        may_be = is_steady or (rises > 1 and values[-1] > 1.2 * values[0])
    if may_be and not is_sure:
        raise PacekeeperError(
            f"{metric} rises from row to row. Give --cumulative if it is a running clock, or "
            "--no-cumulative if each row has its own time."
        )
    return bool(is_sure)
