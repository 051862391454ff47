"""What commands and pages ask of the database."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import duckdb

from pacekeeper.errors import PacekeeperError
from pacekeeper.history import Sighting
from pacekeeper.run import Commit, Environment, Params, Workload
from pacekeeper.storage.database import Connection


@dataclass(frozen=True)
class Point:
    """A commit's median in one series. The evidence is that of its latest run."""

    sha: str
    value: float
    runs: int = 1
    run_id: str = ""
    definition: str = ""
    hardware: str = ""
    workload: Workload = Workload()  # noqa: RUF009 (it is frozen)


@dataclass(frozen=True)
class Series:
    probe: str
    kind: str
    params: Params
    metric: str
    unit: str
    machine: str
    points: tuple[Point, ...]


@dataclass(frozen=True)
class RunSummary:
    probe: str
    machine: str
    sha: str | None
    subject: str | None
    started: datetime
    command: str
    in_series: bool
    notes: Sequence[str]
    failure: str | None
    message: str | None
    output: str | None
    # Whether the same probe also has a good run at this commit, on this machine.
    has_good_run: bool


# Runs of different commands never share a point. The command that was measured at the most commits
# stands, so that one experiment does not cut a series in two; among equals, the latest.
_POINTS = """
WITH reach AS (
    SELECT probe, machine, definition, count(DISTINCT commit_sha) AS commits
    FROM runs WHERE in_series AND status = 'ok' GROUP BY ALL
), current AS (
    SELECT * FROM (SELECT * EXCLUDE (samples) FROM figures) JOIN runs USING (run_id)
    JOIN reach USING (probe, machine, definition)
    WHERE in_series AND isfinite(value)
    QUALIFY definition = arg_max(definition, (commits, started))
        OVER (PARTITION BY probe, params, machine, commit_sha)
)
SELECT probe, kind, params, metric, unit, machine, commit_sha, median(value), count(*),
    arg_max(
        (run_id, definition, concat_ws(', ', gpu, gpu_count, cpu),
         count_source, input_shape, parameters, minibatches, samples_per_step),
        started
    )
FROM current GROUP BY ALL ORDER BY ALL
"""


def series_along(connection: Connection, line: Sequence[str]) -> list[Series]:
    """Every series, with the points that lie on `line`, in its order."""
    position = {sha: index for index, sha in enumerate(line)}
    grouped: dict[tuple[str, ...], list[Point]] = defaultdict(list)
    for *key, sha, value, runs, latest in connection.execute(_POINTS).fetchall():
        if sha in position:
            run_id, definition, hardware, source, shape, *counts = latest
            workload = Workload(source, None if shape is None else tuple(shape), *counts)
            point = Point(sha, value, runs, run_id, definition, hardware, workload)
            grouped[tuple(key)].append(point)
    for points in grouped.values():
        points.sort(key=lambda point: position[point.sha])
    return [
        Series(probe, kind, json.loads(params), metric, unit, machine, tuple(points))
        for (probe, kind, params, metric, unit, machine), points in grouped.items()
    ]


def sightings(connection: Connection) -> list[Sighting]:
    rows = connection.execute("SELECT * EXCLUDE (entry) FROM sightings").fetchall()
    return [
        Sighting(branch, seen.replace(tzinfo=UTC), tuple(commits), complete, is_main)
        for branch, seen, commits, complete, is_main in rows
    ]


def commits(connection: Connection) -> dict[str, Commit]:
    rows = connection.execute(
        "SELECT DISTINCT commit_sha, parents, subject, commit_date FROM runs "
        "WHERE commit_sha IS NOT NULL"
    ).fetchall()
    return {
        sha: Commit(sha, tuple(parents), subject, date.replace(tzinfo=UTC))
        for sha, parents, subject, date in rows
    }


def run_summaries(connection: Connection) -> list[RunSummary]:
    """Newest first."""
    rows = connection.execute(
        "SELECT probe, machine, commit_sha, subject, started, command, in_series, notes, failure, "
        "message, output, bool_or(status = 'ok') OVER (PARTITION BY probe, machine, commit_sha) "
        "FROM runs ORDER BY started DESC"
    ).fetchall()
    return [RunSummary(*row) for row in rows]


def environments(connection: Connection, run_ids: Sequence[str]) -> dict[str, Environment]:
    rows = connection.execute(
        "SELECT run_id, software, packages, settings, gpu_state, locks FROM runs "
        "WHERE run_id IN (SELECT unnest($1::VARCHAR[]))",
        [list(run_ids)],
    ).fetchall()
    return {run_id: Environment(*map(json.loads, parts)) for run_id, *parts in rows}


def user_query(connection: Connection, query: str) -> tuple[list[str], list[tuple[Any, ...]]]:
    """Column names and rows. The connection can neither write nor reach files."""
    try:
        kinds = [statement.type for statement in connection.extract_statements(query)]
        if len(kinds) != 1 or kinds[0].name not in ("SELECT", "EXPLAIN"):
            raise PacekeeperError(
                'The store is read-only here. Give one SELECT statement, such as "FROM results".'
            )
        relation = connection.sql(query)
        # Python's side of a time with a zone needs pytz, which nothing else here does.
        zoned = ["TIME ZONE" in str(kind) for kind in relation.types]
        names = relation.columns
        if any(zoned):
            casts = (f"#{n}::VARCHAR" if cast else f"#{n}" for n, cast in enumerate(zoned, start=1))
            relation = relation.select(", ".join(casts))
        return names, relation.fetchall()
    except duckdb.Error as error:
        raise PacekeeperError(
            f"{error}\nThe store has results, runs and steps; `DESCRIBE results` lists columns."
        ) from error
