"""What is later learnt about a change: a person's mark, or a comparison that settles it.

These classes are part of the journal's format, under the rules of core/run.py. Both name a change
by its series and by two commits, since its estimated place moves as data arrives.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pacekeeper.run import Commit, Params

# "open" takes an earlier mark back.
MarkState = Literal["accepted", "noise", "open"]


@dataclass(frozen=True)
class Mark:
    """A person's decision about a change. The latest one stands."""

    probe: str
    params: Params
    metric: str
    machine: str
    # The last commit on the old level, and the first off it.
    base: str
    head: str
    regression: bool
    # The new time over the old when the mark was made; None where a level was zero.
    ratio: float | None
    state: MarkState
    note: str
    made: datetime
    # Whether it is about a ratio's floor, and not its shift. None in older marks, which cover both.
    of_floor: bool | None = None


@dataclass(frozen=True)
class Settlement:
    """The verdict on a change from measuring its two sides in turns."""

    probe: str
    params: Params
    machine: str
    base: str
    head: str
    verdict: Literal["slower", "faster", "same", "unsure"]
    # Head's time over base's.
    ratio: float
    interval: tuple[float, float]
    # The commit between the two that bisection named. It may have no run in any series.
    culprit: Commit | None
    made: datetime
    # How it was measured, in words: "3 pairs of launches, in turns".
    method: str = ""
    # Whether the two were compared without a flag, as `collect` does by itself. No commit between
    # them was then searched, and "same" says only that less than half of the difference between
    # their runs is left.
    follow_up: bool = False
