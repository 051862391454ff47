"""Whether the ranks that outlive a dead one only wait for it. In a real run, one may be saving."""

import contextlib
import math
import os
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

import psutil

from pacekeeper.collectors.ranks.deaths import Life

QUIET_SECONDS = 30.0
# What a rank on another node writes cannot be seen from here. This is NCCL's own patience.
UNSEEN_SECONDS = 600.0
# Less than this is a log or a heartbeat.
_BUSY_BYTES = 1 << 20


class Survivors:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.forget()

    def forget(self) -> None:
        self._reported, self._moved, self._since = -1, 0, math.inf

    def are_stuck(self, ranks: Iterable[Life]) -> bool:
        """Call it again and again while a rank is dead."""
        alive = [life for life in ranks if life.ended == math.inf]
        here = [life for life in alive if life.host == os.uname().nodename]
        reported = sum(path.stat().st_size for path in self._folder.glob("steps-*.jsonl"))
        moved, now = _bytes_moved(here), time.monotonic()
        # With none alive, a launcher may be about to start them all again.
        if not alive or reported != self._reported or abs(moved - self._moved) > _BUSY_BYTES:
            self._reported, self._moved, self._since = reported, moved, now
        return now - self._since > (QUIET_SECONDS if here == alive else UNSEEN_SECONDS)


def _bytes_moved(lives: Sequence[Life]) -> int:
    total = 0
    for life in lives:
        with contextlib.suppress(psutil.Error, AttributeError):
            rank = psutil.Process(life.pid)
            for counters in (each.io_counters() for each in (rank, *rank.children(True))):
                total += counters.read_chars + counters.write_chars
    return total
