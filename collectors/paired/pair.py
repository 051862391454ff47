"""What a comparison asks of its next pair of launches, and what it gets."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from pacekeeper.analysis.comparison.sequential import Evidence
from pacekeeper.run import Measurement

Both = tuple[Measurement, Measurement]


@dataclass(frozen=True)
class Needs:
    deadline: float
    # About how many more pairs will be wanted.
    pairs: int = 1
    # What the pairs so far have shown, which decides the steps of the next.
    evidence: Evidence | None = None
    threshold: float = 0.0
    # Launches that cannot stay alive until the verdict are to be profiled at once.
    profile: bool = False
    # Base's launch is to stay alive, for a pair with another head.
    keep_base: bool = False
    # A crash of head is expected to be its own, so it is not launched again alone to make sure.
    head_may_fail: bool = False
    # As in `Effort`.
    precision: float = math.inf


@dataclass(frozen=True)
class Pair:
    """One launch of each side."""

    base: Measurement
    head: Measurement
    started: datetime
    # About what another pair would take, in seconds.
    next_cost: float
    # The two again, with profiles. It works only until the next pair is asked for.
    profiled: Callable[[], Both]
    in_turns: bool = False
