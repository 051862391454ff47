"""Tell the store the order of commits, so that it can be read without the repository."""

from collections.abc import Iterable

from pacekeeper.collectors.repository import Repository
from pacekeeper.history import first_parent_line
from pacekeeper.storage.journal import Journal

# Each sighting reaches back to an earlier one, so the latest few say what the store knows.
_CONSULTED = 500


def note_lines(
    repository: Repository, journal: Journal, main: str, revisions: Iterable[str]
) -> None:
    """Store what is new on the main branch, and on the branches that `revisions` name."""
    known = journal.latest_sightings(_CONSULTED)

    def note(branch: str) -> None:
        if sighting := repository.sight(branch, branch == main, known):
            journal.add_sighting(sighting)
            known.append(sighting)

    note(main)
    for revision in revisions:
        if (branch := repository.branch_named(revision)) and branch != main:
            note(branch)
        # A tag or a detached HEAD that no branch leads to gets a line under its own hash.
        sha = repository.find(revision or "HEAD")
        if not branch and sha not in first_parent_line(known, main, {}):
            note(sha[:7])
