"""What is stored of a proof. Part of the journal's format, under core/run.py's rules."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pacekeeper.comparisons import Verdict

Interval = tuple[float, float]


@dataclass(frozen=True)
class EditPlace:
    file: str
    # Head's lines, from 1 and inclusive. For removed lines, the line that is now in their place.
    start: int
    end: int
    # Its first line of code, without secrets.
    text: str
    kind: Literal["added", "changed", "removed"] = "changed"


@dataclass(frozen=True)
class ProvenCause:
    # The edit, and then those that must be undone with it.
    edits: tuple[EditPlace, ...]
    # What undoing them changes: in seconds of a step, and as a fraction of the faster side's time.
    seconds: float
    gain: float
    interval: Interval
    # If undoing them also changes the work of a step, how. They are then not in the patch.
    workload: str = ""


@dataclass(frozen=True)
class Proof:
    probe: str
    machine: str
    # None for a side that was not exactly a commit.
    base: str | None
    head: str | None
    # The comparison of the two. A ratio is head's time over base's.
    verdict: Verdict
    ratio: float
    interval: Interval
    # How many edits could matter.
    edit_count: int
    made: datetime
    # Largest first.
    causes: tuple[ProvenCause, ...] = ()
    # The same comparison with all of those undone.
    rest_verdict: Verdict = "unsure"
    rest_ratio: float = 1.0
    rest_interval: Interval = (1.0, 1.0)
    # The likeliest of the edits that may hold the rest, and how many there are.
    suspects: tuple[EditPlace, ...] = ()
    suspect_count: int = 0
    out_of_time: bool = False
    trials: int = 0
    # It undoes the causes in head. Where secrets had to be masked in it, it may not apply.
    patch: str = ""
    is_masked: bool = False
    # What cut the search short, if an accident did.
    stopped: str = ""
    # Those of the first comparison. A purge of any of them deletes the proof.
    runs: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        """A store may come from anyone, and what is shown divides by these."""
        ratios = self.ratio, *self.interval, self.rest_ratio, *self.rest_interval
        if min(ratios) <= 0 or not all(cause.edits and cause.gain > 0 for cause in self.causes):
            raise ValueError("a proof needs positive ratios, and an edit for each cause")

    @property
    def whole(self) -> float:
        """The gain that shares refer to. A speed-up may hide some of it from the comparison."""
        change = 1 / self.ratio - 1 if self.verdict == "faster" else self.ratio - 1
        return max(change, sum(cause.gain for cause in self.causes))
