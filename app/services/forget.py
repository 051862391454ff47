"""Forget runs, bring them back, or purge them, from the command line or the dashboard."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pacekeeper.errors import PacekeeperError
from pacekeeper.redaction import Redactor
from pacekeeper.storage.database.connection import Database
from pacekeeper.storage.journal.amendments import Forgetting
from pacekeeper.storage.journal.files import Journal
from pacekeeper.storage.purging import erase, files_holding
from pacekeeper.storage.queries.runs import runs_beginning
from pacekeeper.storage.remotes.branch import Branch
from pacekeeper.storage.remotes.sync import Remote, push

_SHORTEST_ID = 4


@dataclass(frozen=True)
class ForgetRequest:
    store: Path
    # Whole ids, or their beginnings.
    runs: Sequence[str]
    note: str = ""


@dataclass(frozen=True)
class Purged:
    runs: Sequence[Forgetting]
    # How many files were deleted, in the store and in the remote.
    here: int
    there: int
    # Whether the remote is a data branch, whose earlier commits keep what was ever pushed.
    in_history: bool


def forgotten_runs(store: Path) -> list[Forgetting]:
    """The latest to be forgotten first."""
    amendments = Journal(store).amendments()
    forgotten = map(amendments.renamed, amendments.forgotten.values())
    return sorted(forgotten, key=lambda each: each.made.timestamp(), reverse=True)


def forget(request: ForgetRequest) -> list[Forgetting]:
    chosen = _chosen(request)
    if due := [each for each in chosen if each.state != "purged"]:
        Journal(request.store).add_forgettings(due)
    return chosen


def restore(request: ForgetRequest) -> list[Forgetting]:
    journal, chosen = Journal(request.store), _chosen(request)
    for each in chosen:
        if each.run_id not in journal.amendments().forgotten:
            raise PacekeeperError(
                f"The run {each.run_id} is not forgotten. `pacekeeper runs --forgotten` lists "
                "those that are."
            )
        if each.state == "purged":
            raise PacekeeperError(
                f"The run {each.run_id} was purged, so it cannot be brought back. Measure it again."
            )
    restored = [replace(each, state="restored") for each in chosen]
    journal.add_forgettings(restored)
    return restored


def purge(request: ForgetRequest, remote: Remote | None) -> Purged:
    """The entry is written before any file is deleted, so a purge that stops can be repeated."""
    journal, chosen = Journal(request.store), _chosen(request)
    holding = list(files_holding(journal, [each.run_id for each in chosen]))
    kept = {name: journal.add_in_place_of(name, rest) for name, _, rest in holding if rest}
    purges = []
    for each in chosen:
        files = {*each.files, *(name for name, held, _ in holding if each.run_id in held)}
        purges.append(replace(each, state="purged", files=tuple(sorted(files))))
    entry = journal.add_forgettings(purges)
    erase(journal, [name for name, _, _ in holding])
    if not remote:
        return Purged(purges, len(holding), 0, False)
    try:
        # Results that were never shared stay here.
        there = remote.names()
        shared = [entry, *(new for old, new in kept.items() if old in there)]
        done = push(journal, remote, only=shared)
    except PacekeeperError as error:
        raise PacekeeperError(
            f"The purge is done in this store, but not in the remote. {error}\n"
            "The next `pacekeeper push` finishes it."
        ) from error
    return Purged(purges, len(holding), len(done.purged), isinstance(remote, Branch))


def _chosen(request: ForgetRequest) -> list[Forgetting]:
    """A new entry for each run. Nothing is done unless every id names exactly one."""
    database, chosen = Database(request.store), {}
    amendments = database.journal.amendments()
    made, note = amendments.next_time(), Redactor(os.environ)(request.note)
    with database.reading() as connection:
        for text in request.runs:
            found = {
                key: replace(each, made=made, note=note or each.note)
                for key, each in amendments.forgotten.items()
                if key.startswith(text)
            }
            for run in runs_beginning(connection, text):
                about = run.probe, run.machine.name, run.commit.sha if run.commit else None
                found[run.id] = Forgetting(run.id, "forgotten", made, note, *about)
            key = _only(text, list(found))
            chosen[key] = found[key]
    return list(chosen.values())


def _only(text: str, run_ids: Sequence[str]) -> str:
    if text in run_ids:
        return text
    if len(text) < _SHORTEST_ID or len(run_ids) > 1:
        raise PacekeeperError(f"{text!r} is too little of a run's id to name it. Give more of it.")
    if not run_ids:
        raise PacekeeperError(
            f"This store has no run {text}. `pacekeeper runs` lists the ids, and "
            "`pacekeeper runs COMMIT` those of one commit."
        )
    return run_ids[0]
