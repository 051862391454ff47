"""What the search for guilty edits can measure, and what it has measured so far."""

import math
from dataclasses import dataclass
from statistics import fmean
from typing import Protocol

from pacekeeper.analysis.comparison.verdicts import Estimate

# The positions of the edits that a trial undoes.
Undone = frozenset[int]
NOTHING: Undone = frozenset()
# A comparison weighs as much as this many single pairs.
_PAIRS_OF_A_COMPARISON = 3


@dataclass(frozen=True)
class Broken:
    """A trial that does not count: it failed, did other work, or did not learn."""

    # The edits that its error message points to.
    clues: Undone = NOTHING


class NoMoreTrials(Exception):
    """The budget is spent, or an accident has ended the measuring."""


class Trials(Protocol):
    """Measures head with edits undone. Each call may raise NoMoreTrials.

    A gain is a move towards base: a shorter time where head is slower, else a longer one.
    """

    def pair(self, undone: Undone) -> float | Broken:
        """The logarithm of the gain over head, from one pair of launches."""

    def compare(self, fewer: Undone, more: Undone, least: float) -> Estimate | Broken:
        """The gain of `more` over `fewer`, from a comparison with fresh launches.

        It may stop once the gain's logarithm is sure to be below `least`.
        """

    def rest(self, undone: Undone, expected: bool) -> Estimate | None:
        """The gain of base over the trial. None if it could not be measured.

        It is worth more time where a gain is `expected`.
        """


class Gains:
    """Log gains of trials, on top of the edits that are proven already."""

    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        self.proven, self.won = NOTHING, 0.0
        self.seen: dict[Undone, list[float]] = {}
        self.broken: dict[Undone, Broken] = {}

    def measure(self, undone: Undone) -> None:
        found = self._trials.pair(self.proven | undone)
        if isinstance(found, Broken):
            self._break(undone, found)
        else:
            self.seen.setdefault(undone, []).append(found - self.won)

    def of(self, undone: Undone, count: int = 1) -> list[float]:
        """At least `count` measurements, or none if the trial is broken."""
        while undone not in self.broken and len(self.seen.get(undone, ())) < count:
            self.measure(undone)
        return self.seen.get(undone, [])

    def mean(self, undone: Undone) -> float:
        return fmean(self.of(undone) or [-math.inf])

    def compare(self, fewer: Undone, more: Undone, least: float) -> Estimate | None:
        found = self._trials.compare(self.proven | fewer, self.proven | more, least)
        if isinstance(found, Broken):
            self._break(more, found)
            return None
        if not fewer:
            self.seen[more] = [math.log(found.ratio)] * _PAIRS_OF_A_COMPARISON
        return found

    def add_proven(self, edits: Undone, gain: float) -> None:
        """Earlier trials still tell, if gains add up: those that held these edits lose theirs."""
        seen, self.seen = self.seen, {}
        for undone, gains in seen.items():
            if undone - edits and (edits <= undone or not edits & undone):
                less = gain if edits <= undone else 0.0
                self.seen.setdefault(undone - edits, []).extend(each - less for each in gains)
        self.proven, self.won, self.broken = self.proven | edits, self.won + gain, {}

    def _break(self, undone: Undone, how: Broken) -> None:
        self.broken[undone] = how
        self.seen.pop(undone, None)
