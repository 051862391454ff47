"""One reading of a store along one branch: what `changes` and the dashboard show."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pacekeeper import config
from pacekeeper.analysis.changes import DEFAULT_THRESHOLD, Change, find_changes
from pacekeeper.analysis.differences import environment_differences
from pacekeeper.analysis.ratios import ratio_series
from pacekeeper.collectors.repository import Repository
from pacekeeper.errors import PacekeeperError
from pacekeeper.history import Sighting, first_parent_line, main_branch_of
from pacekeeper.places import repository_root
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
    floors: Mapping[str, float]
    findings: Sequence[Finding]
    runs: Sequence[RunSummary]
    problems: Sequence[str]

    @property
    def failures(self) -> list[RunSummary]:
        """Failed runs on this line that no later attempt has made good."""
        on_line = set(self.line)
        return [run for run in self.runs if not run.has_good_run and run.sha in on_line]


def read_overview(
    store: Path, folder: Path, branch: str | None = None, threshold: float = DEFAULT_THRESHOLD
) -> Overview:
    """`folder` is where the user stands. Their repository, if it is there, has the latest word."""
    database = Database(store)
    with database.reading() as connection:
        sightings, commits = queries.sightings(connection), queries.commits(connection)
        parents = {sha: commit.parents[0] for sha, commit in commits.items() if commit.parents}
        main = main_branch_of(sightings) or "main"
        latest_first = sorted(sightings, key=lambda sighting: sighting.seen, reverse=True)
        branches = list(dict.fromkeys([main, *(sighting.branch for sighting in latest_first)]))

        @functools.cache
        def line_of(name: str) -> list[str]:
            return first_parent_line([*sightings, *_look(folder, name, sightings)], name, parents)

        # Without a choice, the main branch; or the latest other one, while main has no runs.
        with_runs = (name for name in branches if not commits.keys().isdisjoint(line_of(name)))
        chosen = branch or next(with_runs, main)
        line = line_of(chosen)
        if not line and chosen not in branches:
            raise PacekeeperError(
                f"There is no branch {chosen}. Choose from: {', '.join(branches)}."
            )
        series, runs = queries.series_along(connection, line), queries.run_summaries(connection)
    ratios, floors, problems = _ratios(folder, series)
    changes = find_changes([*series, *ratios], threshold, floors)
    return Overview(
        branch=chosen,
        branches=list(dict.fromkeys([*branches, chosen])),
        line=line,
        commits=commits,
        series=[*series, *ratios],
        floors=floors,
        findings=_findings(database, changes, commits, line) if changes else [],
        runs=runs,
        problems=[*database.problems, *problems],
    )


def _ratios(
    folder: Path, series: Sequence[Series]
) -> tuple[list[Series], dict[str, float], list[str]]:
    """The configured ratios, their floors, and what is wrong with any that is left out."""
    try:
        configured = config.load(repository_root(folder) or folder).ratios
    except PacekeeperError as error:
        return [], {}, [str(error)]
    ratios: list[Series] = []
    problems = []
    for name, ratio in configured.items():
        try:
            ratios += ratio_series(name, ratio, series)
        except PacekeeperError as error:
            problems.append(str(error))
    return ratios, {name: r.floor for name, r in configured.items() if r.floor}, problems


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
    sighting = repository.sight(branch, False, known, may_rewind=True)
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
            max(0, position[change.first.sha] - position[change.last.sha] - 1),
            environment_differences(
                environments[change.last.run_id], environments[change.first.run_id]
            ),
        )
        for change in changes
    ]
