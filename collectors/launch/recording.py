"""The folder in the store where a `record` keeps its run until that is in the journal.

It holds the agent, the timers' reports, and a draft of the run that lacks only the measurement. So
any later command can finish the run, if its recorder was killed or found the disk full.
"""

import contextlib
import dataclasses
import os
import socket
import tempfile
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

import msgspec
import psutil

from pacekeeper import timer
from pacekeeper.collectors.checkout.confined import remove
from pacekeeper.collectors.launch.agent_output import timer_pids
from pacekeeper.collectors.launch.workspace import lay_out_agent
from pacekeeper.errors import PacekeeperError
from pacekeeper.paths import DRAFT, RECORDING, modified_time, text_of
from pacekeeper.run import Run
from pacekeeper.storage.journal.files import Journal, encoded
from pacekeeper.storage.writing import write_errors, write_whole

_BEAT_SECONDS = 2.0
_RESERVED_BYTES = 1 << 20


@dataclass(frozen=True)
class Draft:
    """Its run has no secrets, and a measurement that holds only the system's software."""

    run: Run
    batch_size: int | None
    # The variables that held a secret, which a later command could not know.
    secret_variables: tuple[str, ...]
    # The recorder.
    host: str
    pid: int


def this_host() -> str:
    """Equal wherever a process id means the same process."""
    namespace = os.path.realpath("/proc/self/ns/pid").rpartition("/")[2]
    return f"{socket.gethostname()} {namespace}"


class Recording:
    def __init__(self, journal: Journal, draft: Draft) -> None:
        self._journal, self.draft = journal, draft
        self._next_beat = 0.0
        self._was_deleted, self._was_hidden = False, journal.is_hidden_from_git
        with write_errors(journal.store, "Name another with --store."):
            self.folder = Path(tempfile.mkdtemp(prefix=RECORDING, dir=journal.store))
            self.boot, self.scratch = self.folder / "boot", self.folder / "scratch"
            try:
                self._fill()
            except BaseException:
                remove(self.folder)
                raise
        # Room for the last steps and the run, which is given up only when they are written.
        try:
            (self.folder / timer.RESERVE).write_bytes(os.urandom(_RESERVED_BYTES))
        except OSError:
            self.free_reserve()

    @property
    def has_lost_steps(self) -> bool:
        dates = [modified_time(path) for path in self.folder.glob("steps-*.jsonl")]
        return 0 in dates if dates else self._was_deleted

    def keep(self) -> None:
        """Show that the recorder lives, and put back what was deleted. Call it often."""
        with contextlib.suppress(OSError, PacekeeperError):
            if not self._journal.folder.exists():
                self._journal.create()
            # A deletion may reach .gitignore only after the journal's folder has been put back.
            if self._was_hidden:
                self._journal.hide_from_git()
            if not (self.folder / DRAFT).exists():
                # A command that took this recorder for dead may have stored a part under the id.
                run = dataclasses.replace(self.draft.run, id=uuid.uuid4().hex[:16])
                self.draft, self._was_deleted = dataclasses.replace(self.draft, run=run), True
                self._fill()
            if time.monotonic() >= self._next_beat:
                self._next_beat = time.monotonic() + _BEAT_SECONDS
                os.utime(self.folder / DRAFT)

    def free_reserve(self) -> None:
        with contextlib.suppress(OSError):
            (self.folder / timer.RESERVE).unlink()

    def _fill(self) -> None:
        self.folder.mkdir(0o700, exist_ok=True)
        # `git clean -fdx` leaves alone a folder that looks like a repository.
        if self._was_hidden:
            for name in ("objects", "refs"):
                (self.folder / ".git" / name).mkdir(parents=True, exist_ok=True)
            (self.folder / ".git" / "HEAD").write_text("ref: refs/heads/main\n")
        self.scratch.mkdir(exist_ok=True)
        lay_out_agent(self.boot)
        write_whole(self.folder / DRAFT, encoded(self.draft))


def read_draft(folder: Path) -> Draft | None:
    with contextlib.suppress(msgspec.DecodeError):
        return msgspec.json.decode(text_of(folder / DRAFT), type=Draft)
    return None


def last_written(folder: Path) -> float:
    return max(map(modified_time, [folder / DRAFT, *folder.glob("steps-*.jsonl")]))


def is_training(folder: Path) -> bool:
    """Whether a process on this host still reports its steps there."""
    for pid in timer_pids(folder):
        with contextlib.suppress(psutil.Error):
            if psutil.Process(pid).environ().get(timer.OUTPUT) == str(folder):
                return True
    return False
