"""Find the shifts of many series, on several cores where one would keep the user waiting.

The helpers are plain subprocesses. multiprocessing would fork the dashboard's threads, or run a
user's script again where it has no main guard.
"""

import os
import pickle
import subprocess
import sys
import time
from collections import ChainMap
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from pacekeeper.analysis.robust import Points
from pacekeeper.analysis.shifts import Shift, find_shifts
from pacekeeper.analysis.windows import Memo, remember

# Starting a helper takes about this long, so several times as much work must lie ahead.
START_SECONDS, WORTHWHILE_SECONDS = 0.6, 2.0
# The pace is known after this share of that time.
_TRIAL_SHARE = 0.1
# Training may be running on the other cores.
MOST_CORES = 4


def find_all_shifts(rows: Sequence[Points], threshold: float, memo: Memo) -> list[list[Shift]]:
    """As `find_shifts` of each row."""
    found: list[list[Shift]] = []
    began, left, done = time.monotonic(), sum(map(len, rows)), 0
    for row in rows:
        found.append(find_shifts(row, threshold, memo))
        spent, left, done = time.monotonic() - began, left - len(row), done + len(row)
        is_known = spent > _TRIAL_SHARE * WORTHWHILE_SECONDS
        if is_known and spent * left > WORTHWHILE_SECONDS * done:
            lead = round(len(found) * START_SECONDS / spent)
            return found + _shared(rows[len(found) :], lead, threshold, memo)
    return found


def _shared(rows: Sequence[Points], lead: int, threshold: float, memo: Memo) -> list[list[Shift]]:
    """This process takes the first `lead` rows while the helpers start, and then its share."""
    count = min(_usable_cores(), MOST_CORES, len(rows) - lead)
    shares = [range(lead + number, len(rows), count) for number in range(1, count)]
    found: dict[int, list[Shift]] = {}
    with ThreadPoolExecutor() as threads:
        questions = (([rows[n] for n in share], threshold, dict(memo)) for share in shares)
        answers = [threads.submit(_ask, question) for question in questions]
        for number in sorted(set(range(len(rows))).difference(*shares)):
            found[number] = find_shifts(rows[number], threshold, memo)
    for share, answer in zip(shares, answers, strict=True):
        try:
            shifts, used = pickle.loads(answer.result())
        except (OSError, EOFError, subprocess.CalledProcessError, pickle.UnpicklingError):
            shifts, used = [find_shifts(rows[number], threshold, memo) for number in share], {}
        found.update(zip(share, shifts, strict=True))
        for key, value in used.items():
            remember(memo, key, value)
    return [found[number] for number in range(len(rows))]


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _ask(question: tuple[Sequence[Points], float, Memo]) -> bytes:
    return subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=pickle.dumps(question),
        env={**os.environ, "OMP_NUM_THREADS": "1"},
        capture_output=True,
        check=True,
    ).stdout


def _answer() -> None:
    rows, threshold, known = pickle.load(sys.stdin.buffer)
    used: Memo = {}
    memo = ChainMap(used, known)
    pickle.dump(([find_shifts(row, threshold, memo) for row in rows], used), sys.stdout.buffer)


if __name__ == "__main__":
    _answer()
