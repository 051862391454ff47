"""The journal: one immutable, versioned, compressed file for each thing that happened.

Writing needs no lock, and merging two stores is a union of their files.
"""

import contextlib
import gzip
import json
import math
import os
import sys
import uuid
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

import msgspec

from pacekeeper.comparisons import ComparisonRecord
from pacekeeper.digest import digest
from pacekeeper.errors import PacekeeperError
from pacekeeper.history import Sighting
from pacekeeper.marks import Mark, Settlement
from pacekeeper.paths import RECORDING, text_of
from pacekeeper.proofs import Proof
from pacekeeper.recipes import Recipe
from pacekeeper.run import Run
from pacekeeper.storage.journal.alert_entries import Dispatch
from pacekeeper.storage.journal.amendments import Amendments, Forgetting, Rename
from pacekeeper.storage.journal.import_entries import Import, Retraction, Sheet
from pacekeeper.storage.writing import write_errors, write_whole

FORMAT = 1
# Imports have a format of their own: a release that ignored a retraction would show wrong runs.
IMPORTS_FORMAT = 2
# So do forgettings and renames. A release that cannot apply them then says so.
AMENDMENTS_FORMAT = 3
IMPORTS, RETRACTIONS, AMENDMENTS, ALERTS = "imports", "retractions", "amendments", "alerts"
SUFFIX = ".json.gz"
# Far above any entry that is written, and low enough that a bad file cannot fill the memory.
_LARGEST_ENTRY = 1 << 30
# Deflate cannot make data smaller than this many times.
_BEST_COMPRESSION = 1032
_COMPARISONS, _PROOFS, _RECIPES = "comparisons", "proofs", "recipes"
_NO_COMMIT = "00-no-commit"
_IGNORE_ALL = "*\n"
_DAMAGE = OSError, EOFError, zlib.error, msgspec.DecodeError, UnicodeError, RecursionError


@dataclass(frozen=True)
class Entry:
    format: int
    runs: tuple[Run, ...] = ()
    sightings: tuple[Sighting, ...] = ()
    marks: tuple[Mark, ...] = ()
    settlements: tuple[Settlement, ...] = ()
    imported: Import | None = None
    sheet: Sheet | None = None
    retractions: tuple[Retraction, ...] = ()
    recipes: tuple[Recipe, ...] = ()
    comparisons: tuple[ComparisonRecord, ...] = ()
    proofs: tuple[Proof, ...] = ()
    forgettings: tuple[Forgetting, ...] = ()
    renames: tuple[Rename, ...] = ()
    dispatches: tuple[Dispatch, ...] = ()

    @property
    def run_count(self) -> int:
        return len(self.runs) + (len(self.sheet.run_ids) if self.sheet else 0)


@dataclass(frozen=True)
class _Version:
    format: int


class UnreadableEntry(PacekeeperError):
    """A journal file that is damaged, or from a later release. The others are still good."""


class Journal:
    """File names begin with the commit, so a collector finds its work without the database.

    `read` gives a file as it was written. The other readers apply the amendments.
    """

    def __init__(self, store: Path) -> None:
        self.store = store
        self.folder, self._ignore_file = store / "journal", store / ".gitignore"
        self._amended: tuple[list[str], Amendments] = [], Amendments((), ())

    def create(self) -> None:
        """Make the store, or say why it cannot be written before any time is spent measuring."""
        with write_errors(f"The store {self.store}", "Name another folder with --store."):
            # A folder that holds other things is the user's, and git must not overlook it.
            if all(name.startswith((RECORDING, ".job-")) for name in _listing(self.store)):
                self.store.mkdir(parents=True, exist_ok=True)
                self.hide_from_git()
            self.folder.mkdir(exist_ok=True)
            if not os.access(self.folder, os.W_OK):
                raise PermissionError(0, "Permission denied")

    @property
    def is_hidden_from_git(self) -> bool:
        """A user's own .gitignore does not count."""
        return text_of(self._ignore_file) == _IGNORE_ALL

    def hide_from_git(self) -> None:
        if not self._ignore_file.exists():
            self._ignore_file.write_text(_IGNORE_ALL)

    def add_run(self, run: Run) -> None:
        self._write(_name_of(run), Entry(FORMAT, runs=(run,)))

    def has_run(self, run: Run) -> bool:
        return (self.folder / (_name_of(run) + SUFFIX)).exists()

    def add_runs(self, runs: Sequence[Run]) -> None:
        """Many runs in one file. Only the database finds them by commit."""
        self._write(_dated("batches", datetime.now(UTC)), Entry(FORMAT, runs=tuple(runs)))

    def add_import(self, imported: Import, parts: Sequence[Sequence[Run] | Sheet]) -> None:
        """An entry for each part. If one cannot be written, those before it are removed."""
        written = []
        try:
            for part in parts:
                runs, sheet = ((), part) if isinstance(part, Sheet) else (tuple(part), None)
                name = _dated(IMPORTS, datetime.now(UTC))
                entry = Entry(IMPORTS_FORMAT, runs, imported=imported, sheet=sheet)
                # A sheet is mostly digits, which a higher level would hardly compress more.
                self._write(name, entry, level=1 if sheet else 6)
                written.append(self.folder / (name + SUFFIX))
                imported = replace(imported, order=None)
        except BaseException:
            for path in written:
                path.unlink(missing_ok=True)
            raise

    def add_retraction(self, retraction: Retraction) -> None:
        entry = Entry(IMPORTS_FORMAT, retractions=(retraction,))
        self._write(_dated(RETRACTIONS, retraction.made), entry)

    def add_sighting(self, sighting: Sighting) -> None:
        self._write(_dated("lines", sighting.seen), Entry(FORMAT, sightings=(sighting,)))

    def add_mark(self, mark: Mark) -> None:
        self._write(_dated("marks", mark.made), Entry(FORMAT, marks=(mark,)))

    def add_settlement(self, settlement: Settlement) -> None:
        # JSON has no infinity, and an unsure verdict's interval may be unbounded.
        ratio = _finite_or(settlement.ratio, 1.0)
        low, high = map(_finite_or, settlement.interval, (0.0, sys.float_info.max))
        finite = replace(settlement, ratio=ratio, interval=(low, high))
        self._write(_dated("marks", settlement.made), Entry(FORMAT, settlements=(finite,)))

    def add_comparison(self, record: ComparisonRecord) -> None:
        name = _dated(_COMPARISONS, record.made, digest(record.probe, record.machine) + "-")
        self._write(name, Entry(FORMAT, comparisons=(record,)))

    def add_recipe(self, recipe: Recipe) -> None:
        self._write(_dated(_RECIPES, recipe.made), Entry(FORMAT, recipes=(recipe,)))

    def recipes(self) -> Iterator[Recipe]:
        """Newest first. One is forgotten with the run that it diagnoses."""
        names, amended = sorted(self._names(_RECIPES), reverse=True), self.amendments()
        stored = (recipe for entry in self._readable(names) for recipe in entry.recipes)
        return (amended.renamed(each) for each in stored if each.run not in amended.forgotten)

    def add_proof(self, proof: Proof) -> None:
        self._write(_dated(_PROOFS, proof.made), Entry(FORMAT, proofs=(proof,)))

    def add_forgettings(self, forgettings: Sequence[Forgetting]) -> str:
        entry = Entry(AMENDMENTS_FORMAT, forgettings=tuple(forgettings))
        return self._write(_dated(AMENDMENTS, forgettings[0].made), entry)

    def add_rename(self, rename: Rename) -> None:
        self._write(_dated(AMENDMENTS, rename.made), Entry(AMENDMENTS_FORMAT, renames=(rename,)))

    def add_dispatch(self, dispatch: Dispatch) -> None:
        self._write(_dated(ALERTS, dispatch.made), Entry(FORMAT, dispatches=(dispatch,)))

    def add_in_place_of(self, name: str, entry: Entry) -> str:
        """Under a name that sorts beside the other, whose file is left to the caller."""
        stem = name.removesuffix(SUFFIX).partition(".")[0]
        return self._write(f"{stem}.{uuid.uuid4().hex[:8]}", entry)

    def amendments(self, among: Iterable[str] | None = None) -> Amendments:
        """Of the whole journal, or of an earlier listing of it."""
        listed = self._names(AMENDMENTS) if among is None else among
        names = sorted(name for name in listed if name.startswith(f"{AMENDMENTS}/"))
        if names != self._amended[0]:
            entries = list(self._readable(names))
            forgettings = [each for entry in entries for each in entry.forgettings]
            renames = [each for entry in entries for each in entry.renames]
            self._amended = names, Amendments(forgettings, renames)
        return self._amended[1]

    def dispatches(self) -> list[Dispatch]:
        return [each for e in self._readable(sorted(self._names(ALERTS))) for each in e.dispatches]

    def proofs(self) -> list[Proof]:
        """Newest first."""
        names, renamed = sorted(self._names(_PROOFS), reverse=True), self.amendments().renamed
        return [renamed(proof) for entry in self._readable(names) for proof in entry.proofs]

    def names(self) -> set[str]:
        folders = [f for f in _listing(self.folder) if not f.startswith(".")]
        return {name for folder in folders for name in self._names(folder)}

    def runs_at(self, sha: str) -> list[Run]:
        entries, amendments = self._readable(self._names(sha[:2], sha[:12])), self.amendments()
        runs = (run for e in entries for run in e.runs if run.commit and run.commit.sha == sha)
        return [amendments.renamed(run) for run in runs if run.id not in amendments.forgotten]

    def latest_sightings(self, count: int) -> list[Sighting]:
        """Newest first."""
        names = sorted(self._names("lines"), reverse=True)[:count]
        return [sighting for entry in self._readable(names) for sighting in entry.sightings]

    def latest_comparisons(self, probe: str, machine: str, count: int) -> list[ComparisonRecord]:
        """Newest first."""
        names = sorted(self._names(_COMPARISONS, digest(probe, machine)), reverse=True)[:count]
        return list(self._comparisons(names))

    def all_comparisons(self) -> Iterator[ComparisonRecord]:
        """Newest first, of every probe and machine."""
        names = sorted(self._names(_COMPARISONS), key=lambda n: n.partition("-")[2], reverse=True)
        return self._comparisons(names)

    def _comparisons(self, names: list[str]) -> Iterator[ComparisonRecord]:
        amendments = self.amendments()
        records = (record for entry in self._readable(names) for record in entry.comparisons)
        return map(amendments.renamed, filter(amendments.keeps, records))

    def read(self, name: str) -> Entry:
        path = self.folder / name
        try:
            with path.open("rb") as file:
                if unpacks_beyond(file, _LARGEST_ENTRY):
                    raise UnreadableEntry(
                        f"{path} is left out: it unpacks to more than {_LARGEST_ENTRY >> 30} GiB, "
                        "the limit for a journal file. Delete it."
                    )
                file.seek(0)
                data = gzip.GzipFile(fileobj=file).read()
            if (version := msgspec.json.decode(data, type=_Version).format) > AMENDMENTS_FORMAT:
                raise UnreadableEntry(
                    f"{path} is left out: it has format {version}, and this release reads up to "
                    f"{AMENDMENTS_FORMAT}. Upgrade Pacekeeper."
                )
            return msgspec.json.decode(data, type=Entry)
        except _DAMAGE as error:
            raise UnreadableEntry(
                f"{path} is left out, because it cannot be read ({error}). "
                "Restore it from a copy; if a later release wrote it, upgrade."
            ) from error

    def _names(self, folder: str, prefix: str = "") -> list[str]:
        return [
            f"{folder}/{name}"
            for name in _listing(self.folder / folder)
            if name.startswith(prefix) and name.endswith(SUFFIX) and not name.startswith(".")
        ]

    def _readable(self, names: list[str]) -> Iterator[Entry]:
        for name in names:
            try:
                yield self.read(name)
            except UnreadableEntry:
                continue  # It is measured again. The database reports the file.

    def _write(self, name: str, entry: Entry, level: int = 6) -> str:
        """Returns the name that the file has in `names`."""
        self.create()
        path = self.folder / (name + SUFFIX)
        advice = "Earlier runs are safe. Free some space, or name another folder with --store."
        with write_errors(path, advice):
            write_whole(path, gzip.compress(encoded(entry), level, mtime=0))
        return name + SUFFIX


def encoded(value: object) -> bytes:
    """As JSON. A name from git or the disk may hold bytes that are not UTF-8, which become "?"."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return json.dumps(msgspec.to_builtins(value), ensure_ascii=False).encode(errors="replace")


def unpacks_beyond(file: IO[bytes], limit: int) -> bool:
    """Whether gzipped data is larger than `limit`. It is counted, and not kept in memory."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    if size * _BEST_COMPRESSION <= limit:
        return False
    # Whoever reads it next reports the damage.
    with contextlib.suppress(*_DAMAGE), gzip.open(file) as unpacked:
        return unpacked.seek(limit + 1) > limit
    return False


def _name_of(run: Run) -> str:
    sha = run.commit.sha if run.commit else _NO_COMMIT
    return f"{sha[:2]}/{sha[:12]}-{run.id}"


def _dated(folder: str, time: datetime, prefix: str = "") -> str:
    return f"{folder}/{prefix}{time:%Y%m%dT%H%M%S%f}-{uuid.uuid4().hex[:8]}"


def _finite_or(value: float, otherwise: float) -> float:
    return float(value) if math.isfinite(value) else otherwise


def _listing(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []
