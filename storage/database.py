"""The DuckDB file that follows the journal and answers every query."""

import contextlib
import gc
import hashlib
import os
import tempfile
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import IO

import duckdb
import filelock
import msgspec
import psutil

from pacekeeper.errors import PacekeeperError
from pacekeeper.places import cache_folder
from pacekeeper.storage.journal import Journal, UnreadableEntry
from pacekeeper.storage.rows import rows_of

Connection = duckdb.DuckDBPyConnection

_SCHEMA = files(__package__).joinpath("schema.sql").read_text()
# `runs` comes last: the others are filled with the rows of runs that it does not yet have.
_RUN_TABLES = ("figures", "step_columns", "profiles", "ranks", "runs")
_TABLES = ("journal_entries", "sightings", "marks", "settlements", *_RUN_TABLES)
_NO_DOWNLOADS = {"autoinstall_known_extensions": "false", "autoload_known_extensions": "false"}
_NO_FILES = {**_NO_DOWNLOADS, "enable_external_access": "false", "lock_configuration": "true"}
_NETWORK_FILE_SYSTEMS = ("nfs", "cifs", "smb", "lustre", "gpfs", "beegfs", "ceph", "wekafs", "fuse")


class Database:
    def __init__(self, store: Path, wait: float = 60) -> None:
        self.journal = Journal(store)
        self._wait = wait
        # Messages about journal files that the last catching-up had to leave out.
        self.problems: list[str] = []

    @property
    def path(self) -> Path:
        # Another schema or DuckDB gets its own file, since an older one may not open a newer's.
        version = hashlib.sha256(f"{_SCHEMA} {duckdb.__version__}".encode()).hexdigest()[:8]
        return _local_folder(self.journal.store) / f"pacekeeper-{version}.duckdb"

    @contextlib.contextmanager
    def reading(self) -> Iterator[Connection]:
        """A read-only connection to all that the journal holds. Others wait, so keep it short."""
        if not self.journal.folder.is_dir():
            with duckdb.connect(config=dict(_NO_FILES)) as empty:
                yield empty.execute(_SCHEMA)
            return
        path = self.path
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(path.with_name("database.lock"), timeout=self._wait)
            with lock, self._current(path) as connection:
                yield connection
        except filelock.Timeout as error:
            raise PacekeeperError(
                f"{path} has been busy for {self._wait:g} s, perhaps with a long `pacekeeper sql`. "
                "Try again when that ends. Collecting is not held up."
            ) from error

    def _current(self, path: Path) -> Connection:
        try:
            return self._caught_up(path)
        except duckdb.Error as error:
            if "lock" in str(error).split():
                raise PacekeeperError(
                    f"Another program has {path} open. Close it there, and query the store with "
                    f"`pacekeeper sql`. DuckDB said: {error}"
                ) from error
        # It holds nothing that the journal does not, so a damaged one is simply made again.
        for stale in path.parent.glob(f"{path.name}*"):
            stale.unlink()
        try:
            return self._caught_up(path)
        except (duckdb.Error, OSError) as error:
            raise PacekeeperError(
                f"{path} cannot be built: {error}. The runs are safe in {self.journal.folder}. "
                "Check that the disk has room."
            ) from error

    def _caught_up(self, path: Path) -> Connection:
        present, loaded = self.journal.names(), set()
        self.problems = []
        if path.exists():
            connection = duckdb.connect(path, read_only=True, config=dict(_NO_FILES))
            try:
                loaded = {row[0] for row in connection.execute("FROM journal_entries").fetchall()}
            finally:
                if loaded != present:
                    connection.close()
            if loaded == present:
                return connection
        is_new = not path.exists()
        with duckdb.connect(path, config=dict(_NO_DOWNLOADS)) as writer:
            writer.begin()
            if is_new:
                writer.execute(_SCHEMA)
            if loaded - present:  # Files were deleted by hand.
                loaded = set()
                for table in _TABLES:
                    writer.execute(f"DELETE FROM {table}")
            self._load(writer, sorted(present - loaded))
            writer.commit()
        return duckdb.connect(path, read_only=True, config=dict(_NO_FILES))

    def _load(self, writer: Connection, names: list[str]) -> None:
        """Through JSON Lines files: DuckDB reads those in bulk, and takes single rows slowly."""
        seen: set[str] = set()
        encoder = msgspec.json.Encoder()
        with contextlib.ExitStack() as stack:
            if gc.isenabled():
                # An import makes millions of objects and no cycle, and would be scanned for some.
                gc.disable()
                stack.callback(gc.enable)
            staged: dict[str, IO[bytes]] = {
                table: stack.enter_context(tempfile.NamedTemporaryFile()) for table in _TABLES
            }
            for name in names:
                try:
                    entry = self.journal.read(name)
                except UnreadableEntry as error:
                    self.problems.append(str(error))
                    continue
                for table, rows in rows_of(entry, name, seen).items():
                    staged[table].write(encoder.encode_lines(rows))
            for table, file in staged.items():
                if not file.tell():
                    continue
                file.flush()
                new = "ANTI JOIN runs USING (run_id)" if table in _RUN_TABLES else ""
                columns = {row[0]: row[1] for row in writer.execute(f"DESCRIBE {table}").fetchall()}
                writer.execute(
                    f"INSERT INTO {table} FROM read_json($file, format = 'newline_delimited', "
                    f"maximum_object_size = 134217728, columns = {columns}) {new}",
                    {"file": file.name},
                )


def _local_folder(store: Path) -> Path:
    """The store itself, unless it is read-only or on a network, where DuckDB is unsafe."""
    if os.access(store, os.W_OK) and not _on_network(store):
        return store
    name = hashlib.sha256(os.fsencode(store)).hexdigest()[:16]
    if _on_network(cache_folder()):
        private = Path(tempfile.gettempdir(), f"pacekeeper-databases-{os.getuid()}")
        private.mkdir(mode=0o700, exist_ok=True)
        if private.lstat().st_uid != os.getuid():
            raise PacekeeperError(f"{private} is another user's. Set TMPDIR to a local folder.")
        return private / name
    return cache_folder() / "databases" / name


def _on_network(path: Path) -> bool:
    mounts = [m for m in psutil.disk_partitions(all=True) if path.is_relative_to(m.mountpoint)]
    nearest = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return bool(nearest and nearest.fstype.startswith(_NETWORK_FILE_SYSTEMS))
