"""Read every series along a line of commits, without making an object for each point."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacekeeper.conditions import conditions_of
from pacekeeper.metrics import LARGEST, SMALLEST, STEP_TIME
from pacekeeper.run import Environment, Workload
from pacekeeper.series import Floats, Indices, Launches, Objects, Points, Series, Setup
from pacekeeper.storage.database.connection import Connection

# The padding is rounded, so that neighbouring points share a set-up.
_SETUP = """definition, concat_ws(', ', gpu, gpu_count, cpu), locks::VARCHAR,
    count_source, input_shape, parameters, minibatches, samples_per_step,
    token_source, round(padding * 25) / 25, cycle, recounted"""
_ENVIRONMENT = "software::VARCHAR, packages::VARCHAR, settings::VARCHAR"
_SERIES = "probe, kind, params, metric, unit, machine"

# Hashes stand for the texts, which Python would take seconds to fetch a million times over.
_LAUNCHES = f"""
WITH line AS (
    SELECT unnest(shas) AS commit_sha, generate_subscripts(shas, 1) - 1 AS position
    FROM (SELECT string_split($1, chr(10)) AS shas)
), reach AS (
    SELECT probe, machine, definition, count(DISTINCT commit_sha) AS commits
    FROM runs WHERE in_series AND status = 'ok' GROUP BY ALL
)
SELECT stored_runs.rowid AS run, position, epoch(started) AS started,
    hash(definition, recounted IN ('steps', 'tokens') IS TRUE) AS definition,
    hash({_SETUP}) AS setup, hash({_ENVIRONMENT}) AS environment
FROM stored_runs JOIN line USING (commit_sha) JOIN reach USING (probe, machine, definition)
WHERE in_series AND run_id NOT IN (FROM replaced_runs)
ORDER BY position, commits, stored_runs.started, hash(run_id)
"""
_FIGURES = f"""
SELECT stored_runs.rowid AS run, hash(probe, params, machine) AS family, hash({_SERIES}) AS series,
    value, if(metric = '{STEP_TIME}', coalesce(list_avg(samples), value), value) AS mean
FROM figures JOIN stored_runs USING (run_id)
WHERE in_series AND (value = 0 OR abs(value) BETWEEN {SMALLEST} AND {LARGEST})
"""
_NAMES = f"""
SELECT {_SERIES}, hash({_SERIES}), arg_max(better, figures.entry)
FROM figures JOIN runs USING (run_id) GROUP BY ALL ORDER BY ALL
"""


def series_along(connection: Connection, line: Sequence[str]) -> list[Series]:
    """Every series, with the points that lie on `line`, in its order."""
    columns = _figures_along(connection, line)
    if not len(columns["value"]):
        return []
    kept = _of_usual_commands(columns["family"], columns["position"], columns["definition"])
    kept = kept[np.argsort(columns["series"][kept], kind="stable")]
    parts = np.split(kept, _starts(columns["series"][kept])[1:])
    rows_of = {int(columns["series"][part[0]]): part for part in parts}
    shas, run_ids = np.array(line, object), _run_ids(connection)
    hashes, setups = _setups(connection)
    conditions = _conditions(connection, columns)

    def points(part: Indices) -> Points:
        starts = _starts(columns["position"][part])
        counts = np.diff(starts, append=len(part))
        latest = starts + counts - 1
        outdated = conditions[part] != np.repeat(conditions[part[latest]], counts)
        current = np.add.reduceat(~outdated, starts, dtype=np.intp)
        launches = Launches(
            np.repeat(np.arange(len(starts)), counts),
            columns["value"][part],
            columns["started"][part],
            run_ids[columns["run"][part]],
            outdated,
        )
        return Points(
            shas=shas[columns["position"][part[starts]]],
            values=_medians(launches, current),
            runs=current,
            setups=setups[np.searchsorted(hashes, columns["setup"][part[latest]])],
            launches=launches,
            latest=latest,
        )

    found = []
    for probe, kind, text, metric, unit, machine, key, better in connection.execute(
        _NAMES
    ).fetchall():
        if (part := rows_of.get(key)) is not None:
            own, has_means = points(part), (kind, metric) == ("project", STEP_TIME)
            means = _with_values(own, columns["mean"][part]) if has_means else None
            name = probe, kind, json.loads(text), metric, unit, machine
            found.append(Series(*name, own, better, means))
    return found


def _figures_along(connection: Connection, line: Sequence[str]) -> dict[str, NDArray[Any]]:
    """Each figure with the columns of its launch, by family and then in the launches' order.

    DuckDB would hold several copies of these rows to sort them, so they are joined here.
    """
    launches = connection.execute(_LAUNCHES, ["\n".join(line)]).fetchnumpy()
    figures = connection.execute(_FIGURES).fetchnumpy()
    runs = launches.pop("run")
    rows = np.flatnonzero(np.isin(figures["run"], runs))
    by_run = np.argsort(runs)
    launch = by_run[np.searchsorted(runs, figures["run"][rows], sorter=by_run)]
    order = np.lexsort((launch, figures["family"][rows]))
    return {
        name: np.asarray(table.pop(name))[chosen]
        for table, chosen in ((figures, rows[order]), (launches, launch[order]))
        for name in list(table)
    }


def _with_values(points: Points, values: Floats) -> Points:
    """The same launches with other values. All other columns are shared, which saves memory."""
    launches = replace(points.launches, values=values)
    return replace(points, values=_medians(launches, points.runs), launches=launches)


def _of_usual_commands(families: Indices, positions: Indices, definitions: Indices) -> Indices:
    """Runs of different commands, or that count their work differently, never share a point.

    The command that was measured at the most commits is kept, so that one experiment does not cut a
    series in two; among equals, the latest. The query puts it last at each commit.
    """
    is_last = np.append((families[1:] != families[:-1]) | (positions[1:] != positions[:-1]), True)
    lasts = np.flatnonzero(is_last)
    return np.flatnonzero(definitions == np.repeat(definitions[lasts], np.diff(lasts, prepend=-1)))


def _conditions(connection: Connection, columns: dict[str, Indices]) -> Indices:
    """For each row, a number that is equal where the runs' packages and settings allow pooling."""
    hashes = columns["environment"]
    same_commit = np.diff(columns["position"]) == 0
    if not np.any(same_commit & (hashes[1:] != hashes[:-1])):
        return hashes
    query = "SELECT DISTINCT fields->>'$.measurement.environment.imported' FROM run_documents"
    lists = connection.execute(query).fetchall()
    imported = {package for (text,) in lists for package in json.loads(text or "{}").values()}
    query = f"SELECT DISTINCT hash({_ENVIRONMENT}), {_ENVIRONMENT} FROM runs ORDER BY 1"
    rows = connection.execute(query).fetchall()
    environments = (Environment(*(json.loads(text or "{}") for text in row[1:])) for row in rows)
    numbers = [hash(frozenset(conditions_of(each, imported).items())) for each in environments]
    return np.array(numbers)[np.searchsorted(np.array([row[0] for row in rows], np.uint64), hashes)]


def _starts(column: Indices) -> Indices:
    """Where each stretch of equal values begins."""
    return np.flatnonzero(np.append(True, column[1:] != column[:-1]))


def _medians(launches: Launches, counts: Indices) -> Floats:
    if len(counts) == len(launches.values):
        return launches.values
    assert launches.outdated is not None
    starts = _starts(launches.points)
    ordered = launches.values[np.lexsort((launches.values, launches.outdated, launches.points))]
    medians: Floats = ordered[starts + (counts - 1) // 2] / 2 + ordered[starts + counts // 2] / 2
    return medians


def _run_ids(connection: Connection) -> Objects:
    """By row number."""
    rows = connection.execute("SELECT rowid AS run, run_id FROM stored_runs").fetchnumpy()
    run_ids = np.empty(int(np.max(rows["run"])) + 1, object)
    run_ids[rows["run"]] = rows["run_id"]
    return run_ids


def _setups(connection: Connection) -> tuple[Indices, Objects]:
    """The hashes in rising order, and the set-up that each stands for."""
    query = f"SELECT hash(*COLUMNS(*)), * FROM (SELECT DISTINCT {_SETUP} FROM runs) ORDER BY 1"
    rows = connection.execute(query).fetchall()
    setups = [
        Setup(definition, hardware, Workload(source, _shape(shape), *counts), locks)
        for _, definition, hardware, locks, source, shape, *counts in rows
    ]
    return np.array([row[0] for row in rows], np.uint64), np.array(setups, object)


def _shape(sizes: list[int] | None) -> tuple[int, ...] | None:
    return None if sizes is None else tuple(sizes)
