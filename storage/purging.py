"""Delete runs for good, such as one that holds a secret."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from pacekeeper.errors import PacekeeperError
from pacekeeper.storage.journal.files import AMENDMENTS, Entry, Journal, UnreadableEntry
from pacekeeper.storage.writing import write_errors


def files_holding(
    journal: Journal, run_ids: Collection[str]
) -> Iterator[tuple[str, set[str], Entry | None]]:
    """Each file, the runs of these that it holds, and what must be kept of it.

    A comparison, proof or recipe counts as holding its runs, since it repeats what they ran.
    """
    for name in sorted(journal.names()):
        try:
            entry = journal.read(name)
        except UnreadableEntry:
            continue
        in_sheet = set(entry.sheet.run_ids if entry.sheet else ())
        cited = [key for each in entry.comparisons for key in each.base_runs + each.head_runs]
        cited += [key for proof in entry.proofs for key in proof.runs]
        cited += [recipe.run for recipe in entry.recipes]
        if not (held := {*(run.id for run in entry.runs), *in_sheet, *cited} & {*run_ids}):
            continue
        if in_sheet - held:
            raise PacekeeperError(
                f"The run {min(held)} is a row of an imported table, whose {len(in_sheet):,} runs "
                f"are stored together. Forget it without --purge. To remove the whole table, use "
                f"`pacekeeper import --undo`, and delete {journal.folder / name} everywhere."
            )
        others = tuple(run for run in entry.runs if run.id not in held)
        yield name, held, replace(entry, runs=others) if others else None


def purged_among(journal: Journal, names: Iterable[str]) -> set[str]:
    """A pulled purge may name anything, so only files that are known to exist are taken."""
    purged = journal.amendments().purged_files.intersection(names)
    return {name for name in purged if not name.startswith(f"{AMENDMENTS}/")}


def erase(journal: Journal, names: Collection[str]) -> None:
    """Delete these journal files, and the databases that were built from them."""
    if not names:
        return
    from pacekeeper.storage.database.connection import Database  # DuckDB is slow to import.

    with write_errors(journal.store, "Check its permissions, and try again."):
        for name in names:
            (journal.folder / name).unlink(missing_ok=True)
        Database(journal.store).discard()
