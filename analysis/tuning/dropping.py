"""End a trial before its verdict, so that the budget goes to those that can still gain."""

import math

from pacekeeper.analysis.comparison.sequential import Evidence
from pacekeeper.analysis.comparison.verdicts import judge
from pacekeeper.units import counted

# One pair is enough to drop a trial that lies this far behind.
CLEARLY_BEHIND = 1.25
_PAIRS_TO_SHOW_GAIN, _PAIRS_TO_SHOW_NOISE = 2, 3
# The pairs that a verdict needs are a rough forecast, and later pairs find their caches warm.
_LEEWAY = 2
# Faster kernels that bring less than this share of their promise are waiting for the host.
_SHARE_OF_PROMISE = 1 / 3


def is_hidden(ratio: float, promised: float) -> bool:
    """`promised` is the share of the step that the kernels were to lose, or 0 for other trials."""
    return promised > 0 and 1 - ratio < _SHARE_OF_PROMISE * promised


def why_dropped(
    evidence: Evidence, threshold: float, to_beat: float, room: float, promised: float = 0.0
) -> str:
    """Empty while it is worth another pair. Its time has `room` for about that many in all."""
    count, estimate = len(evidence.pairs), evidence.estimate
    after = f"Dropped after {counted(count, 'pair')}"
    least = CLEARLY_BEHIND if count < _PAIRS_TO_SHOW_GAIN else 1 / (1 + threshold)
    if estimate.ratio > least * to_beat:
        return f"{after} with no gain{'' if to_beat == 1 else ' over the best value'}."
    if count < _PAIRS_TO_SHOW_GAIN or judge(estimate, threshold) != "unsure":
        return ""
    if is_hidden(estimate.ratio, promised):
        return f"{after}: the time for launching the kernels seems to hide most of its gain."
    if count < _PAIRS_TO_SHOW_NOISE:
        return ""
    if (evidence.pairs_needed(threshold) or math.inf) > _LEEWAY * room:
        return f"{after}: a gain this small beside the noise needs a larger --budget."
    return ""
