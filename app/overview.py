"""One reading of a store along one branch: what `changes` and the dashboard show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pacekeeper.analysis.changes import DEFAULT_THRESHOLD, Change, find_changes
from pacekeeper.analysis.differences import environment_differences
from pacekeeper.collectors.repository import Repository
from pacekeeper.errors import PacekeeperError
from pacekeeper.history import Sighting, first_parent_line, main_branch_of
from pacekeeper.run import Commit
from pacekeeper.storage import queries
from pacekeeper.storage.database import Database
from pacekeeper.storage.queries import RunSummary, Series


@dataclass(frozen=True)
class Finding:
    """A change, with what a reader needs beside it."""

    change: Change
    commit: Commit
    # Commits between the two points that have no value. Any of them may be the cause.
    unmeasured: int
    differences: Sequence[str]


@dataclass(frozen=True)
class Overview:
    branch: str
    branches: Sequence[str]
    line: Sequence[str]
    commits: Mapping[str, Commit]
    series: Sequence[Series]
    findings: Sequence[Finding]
    runs: Sequence[RunSummary]
    problems: Sequence[str]


def read_overview(
    store: Path, folder: Path, branch: str | None = None, threshold: float = DEFAULT_THRESHOLD
) -> Overview:
    """`folder` is where the user stands. Their repository, if it is there, has the latest word."""
    database = Database(store)
    with database.reading() as connection:
        sightings, commits = queries.sightings(connection), queries.commits(connection)
        main = main_branch_of(sightings) or "main"
        chosen = branch or main
        sightings += _look(folder, chosen, sightings)
        branches = list(dict.fromkeys([main, *sorted(s.branch for s in sightings)]))
        if chosen not in branches:
            raise PacekeeperError(
                f"There is no branch {chosen}. Choose from: {', '.join(branches)}."
            )
        parents = {sha: commit.parents[0] for sha, commit in commits.items() if commit.parents}
        line = first_parent_line(sightings, chosen, parents)
        series, runs = queries.series_along(connection, line), queries.run_summaries(connection)
    changes = find_changes(series, threshold)
    findings = _findings(database, changes, commits, line) if changes else []
    return Overview(chosen, branches, line, commits, series, findings, runs, database.problems)


def _look(folder: Path, branch: str, known: Sequence[Sighting]) -> list[Sighting]:
    """The branch as it is now, so that an amended commit leaves the line at once."""
    try:
        repository = Repository.around(folder)
    except PacekeeperError:
        return []
    # A clone that lacks the stored tip is out of date, or another project's.
    stored = first_parent_line(known, branch, {}) or first_parent_line(
        known, main_branch_of(known) or branch, {}
    )
    if not stored or not repository.find(stored[-1]):
        return []
    sighting = repository.sight(branch, False, known)
    return [sighting] if sighting else []


def _findings(
    database: Database,
    changes: Sequence[Change],
    commits: Mapping[str, Commit],
    line: Sequence[str],
) -> list[Finding]:
    run_ids = [point.run_id for change in changes for point in (change.last, change.first)]
    with database.reading() as connection:
        environments = queries.environments(connection, run_ids)
    position = {sha: index for index, sha in enumerate(line)}
    return [
        Finding(
            change,
            commits[change.first.sha],
            position[change.first.sha] - position[change.last.sha] - 1,
            environment_differences(
                environments[change.last.run_id], environments[change.first.run_id]
            ),
        )
        for change in changes
    ]
