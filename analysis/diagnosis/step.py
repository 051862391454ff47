"""One run's step as the rules see it, and the lead that a rule returns.

The GPU and the host work in parallel. So host time costs the step only as far as the GPU idles,
and the GPU's time only as far as the host waits for it.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import median

from pacekeeper.analysis.causes.ledger import (
    GPU_BOUND,
    LedgerEntry,
    Part,
    ledger_of,
    waiting_for_gpu,
)
from pacekeeper.analysis.causes.problems import Problem
from pacekeeper.analysis.causes.rules.evidence import long_steps
from pacekeeper.analysis.causes.sides import ProfiledSide
from pacekeeper.analysis.diagnosis.diagnosis import Kind
from pacekeeper.analysis.machine.cards import card_named
from pacekeeper.analysis.runs.gpu_use import precision_of
from pacekeeper.profile import Operator, Profile

# A lead becomes a finding if it could gain this share of the step.
LEAST_SHARE = 0.05


@dataclass(frozen=True)
class Lead:
    kind: Kind
    problem: Problem
    # The entries that it accounts for. No later rule gets them.
    entries: Sequence[LedgerEntry]
    # The most that it could gain.
    seconds: float
    evidence: Sequence[str]
    # By default, the line on which the entries take longest.
    line: int | None = None
    # A line of a worker or a library, as its file, number and text, to name in place of that.
    place: tuple[str, int, str] | None = None
    least_share: float = LEAST_SHARE


def host_time(entries: Iterable[LedgerEntry]) -> float:
    return sum(entry.after.host for entry in entries)


def gpu_time(entries: Iterable[LedgerEntry]) -> float:
    return sum(entry.after.device for entry in entries)


def total(entries: Iterable[LedgerEntry], figure: str, **where: object) -> float:
    return sum(entry.after.total(figure, **where) for entry in entries)


def longest_line(entries: Iterable[LedgerEntry]) -> int:
    """Line 0 is no source line, so any other comes before it."""
    times: dict[int, float] = defaultdict(float)
    for entry in entries:
        times[entry.line] += entry.after.host + entry.after.device
    return max(times, key=lambda at: (at > 0, times[at]), default=0)


def main_row(entry: LedgerEntry) -> Operator:
    row: Operator = max(entry.after.rows, key=lambda row: (row.device, row.host))
    return row


class Step:
    def __init__(self, side: ProfiledSide) -> None:
        # The mean step, and the part of it that no entry can account for.
        self.seconds, self.unseen = side.step, _missed_by_profile(side)
        seen = self.seconds - self.unseen
        side = replace(side, step=seen, profile=_without_one_offs(side.profile, seen))
        self.side, self.profile = side, side.profile
        self.lines, self.settings = side.profile.lines, side.environment.settings
        self.entries = ledger_of(side)
        self.on_gpu = bool(side.profile.gpu_busy)
        self.busy = min(side.profile.gpu_busy or 0.0, side.step)
        self.idle = side.step - self.busy
        self.waiting = waiting_for_gpu(side, [entry.after for entry in self.of("waits")])
        if self._ends_with_waiting():
            self.waiting = max(self.waiting, self.busy)
        installed = side.machine.gpu if side.machine else None
        self.card = card_named(str(side.environment.gpu.get("name", installed or "")))
        self._claimed: set[LedgerEntry] = set()

    def _ends_with_waiting(self) -> bool:
        """Whether each step reads a result, and the GPU sets the pace from the batch to there.

        Timing lines slows the host, so the waits that it measured may be far too short.
        """
        uploads = {entry.line for entry in self.of("copies") if entry.name == "host to device"}
        reads = total((entry for entry in self.of("waits") if entry.line not in uploads), "count")
        return reads >= 1 and self.busy > GPU_BOUND * (self.side.step - host_time(self.of("data")))

    def of(self, *parts: Part) -> list[LedgerEntry]:
        return [entry for entry in self.entries if entry.part in parts]

    def claim(self, entries: Iterable[LedgerEntry]) -> None:
        self._claimed.update(entries)

    def unclaimed(self, *parts: Part, at: Iterable[int] | None = None) -> list[LedgerEntry]:
        lines = None if at is None else set(at)
        return [
            entry
            for entry in self.of(*parts)
            if entry not in self._claimed and (lines is None or entry.line in lines)
        ]

    def operators(self, *patterns: re.Pattern[str]) -> list[LedgerEntry]:
        return [
            e for e in self.unclaimed("operators") if any(p.fullmatch(e.name) for p in patterns)
        ]

    def gain(self, host: float = 0.0, gpu: float = 0.0) -> float:
        """The most that the step could lose, if the host and the GPU had that much less to do."""
        return min(host, self.idle) + min(gpu, self.busy, self.waiting)

    def function_of(self, line: int) -> tuple[str, str]:
        return self.lines[line].file, self.lines[line].function

    def precision(self, entry: LedgerEntry) -> str:
        return precision_of(main_row(entry), self.profile, self.card, self.settings)


def _missed_by_profile(side: ProfiledSide) -> float:
    """What long steps add to the mean, as far as the profile's steps do not have it too."""
    times, usual = side.step_times, median(side.step_times)
    added = sum(times[at] - usual for at in long_steps(times)) / len(times)
    return max(0.0, min(added, side.step - side.profile.step))


def _without_one_offs(profile: Profile, step: float) -> Profile:
    """A collection or a compilation that the timed steps have no room for was not in them."""
    paused = sum(line.garbage + line.compiling for line in profile.lines)
    if not paused or profile.step <= step:
        return profile
    gone = min(1.0, (profile.step - step) / paused)
    lines = tuple(
        replace(
            line,
            seconds=line.seconds - gone * (line.garbage + line.compiling),
            garbage=(1 - gone) * line.garbage,
            compiling=(1 - gone) * line.compiling,
        )
        for line in profile.lines
    )
    return replace(profile, lines=lines, step=profile.step - gone * paused)
