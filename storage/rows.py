"""A journal entry as rows of the tables in schema.sql."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec

from pacekeeper.run import Run, Workload
from pacekeeper.storage.journal import Entry

Row = dict[str, Any]

_SORTED = msgspec.json.Encoder(order="sorted")
_NO_WORKLOAD = Workload()
_COPIED = (
    *("probe", "kind", "command", "definition", "started", "seconds", "asked_steps", "remote"),
    "in_series",
)


def rows_of(entry: Entry, seen_runs: set[str]) -> Iterator[tuple[str, Row]]:
    """Pairs of table and row. A run in `seen_runs` came in another file, and counts once."""
    for sighting in entry.sightings:
        yield "sightings", vars(sighting)
    for mark in entry.marks:
        yield "marks", {"made": _in_utc(mark.made), "mark": mark}
    for settlement in entry.settlements:
        yield "settlements", {"made": _in_utc(settlement.made), "settlement": settlement}
    for run in entry.runs:
        if run.id in seen_runs:
            continue
        seen_runs.add(run.id)
        yield "runs", _run_row(run)
        for result in run.measurement.results:
            params = msgspec.json.format(_SORTED.encode(result.params), indent=0).decode()
            yield "figures", {**vars(result), "run_id": run.id, "params": params}
        if steps := run.measurement.steps:
            yield "step_columns", {**vars(steps), "run_id": run.id}
        if profile := run.measurement.profile:
            yield "profiles", {"run_id": run.id, "profile": profile}


def _in_utc(time: datetime) -> datetime:
    return time.astimezone(UTC) if time.tzinfo else time


def _run_row(run: Run) -> Row:
    found, commit = run.measurement, run.commit
    workload, environment, failure = (
        found.workload or _NO_WORKLOAD,
        found.environment,
        found.failure,
    )
    return {
        **{name: getattr(run, name) for name in _COPIED},
        **vars(run.machine),
        **vars(workload),
        "run_id": run.id,
        "machine": run.machine.name,
        "commit_sha": commit and commit.sha,
        "parents": commit and commit.parents,
        "subject": commit and commit.subject,
        "commit_date": commit and commit.date,
        "status": "failed" if failure else "ok",
        "failure": failure and failure.kind,
        "message": failure and failure.message,
        "output": failure and failure.output,
        "notes": found.notes,
        "samples_per_step": workload.samples,
        "clock": found.steps and found.steps.clock,
        "software": environment.software,
        "packages": environment.packages,
        "settings": environment.settings,
        "gpu_state": environment.gpu,
        "locks": environment.locks,
    }
