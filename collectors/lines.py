"""Tell the store the order of commits, so that it can be read without the repository."""

from collections.abc import Iterable

from pacekeeper.collectors.repository import Repository
from pacekeeper.storage.journal import Journal

# Each sighting reaches back to an earlier one, so the latest few say what the store knows.
_CONSULTED = 500


def note_lines(
    repository: Repository, journal: Journal, main: str, revisions: Iterable[str]
) -> None:
    """Store what is new on the main branch, and on the branches that `revisions` name."""
    known = journal.latest_sightings(_CONSULTED)
    for branch in dict.fromkeys([main, *map(repository.branch_named, revisions)]):
        if branch and (sighting := repository.sight(branch, branch == main, known)):
            journal.add_sighting(sighting)
            known.append(sighting)
