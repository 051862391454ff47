"""List the stored runs, for `pacekeeper runs`."""

from collections.abc import Sequence
from dataclasses import dataclass

from pacekeeper.app.services.export import ExportRequest, filter_of
from pacekeeper.app.services.regressions import read_branch
from pacekeeper.storage.database.connection import Database
from pacekeeper.storage.queries.listing import ListedRun, newest_runs


@dataclass(frozen=True)
class RunsRequest(ExportRequest):
    only_failed: bool = False
    limit: int | None = None


@dataclass(frozen=True)
class RunList:
    # Newest first.
    runs: Sequence[ListedRun]
    # How many fit the filters.
    total: int
    problems: Sequence[str]


def list_runs(request: RunsRequest) -> RunList:
    database = Database(request.store)
    with database.reading() as connection:
        wanted = filter_of(request, read_branch(connection, request.folder, request.branch))
        runs, total = newest_runs(connection, wanted, request.only_failed, request.limit)
    return RunList(runs, total, database.problems)
