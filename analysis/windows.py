"""Cut a long series window by window, so that a new point changes only the last window's work.

A window's cuts depend on nothing but its own points. So they can be remembered under a digest of
those, and remembering changes no result.
"""

import functools
import hashlib
from collections.abc import MutableMapping, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from pacekeeper.analysis import candidates, robust, segmentation, significance
from pacekeeper.analysis.robust import Points

Memo = MutableMapping[str, list[float]]

# Windows begin this far apart, and each also sees a margin of its neighbours' points.
STRIDE = 2000
MARGIN = 400
# Two windows may place one cut a little apart, so they hand over where neither has a cut.
SEAM = 100


def find_cuts(
    points: Points, proposed: Sequence[int] | None, least_noise: float, memo: Memo
) -> dict[int, float]:
    """The significant cuts with their p-values: of those `proposed`, or else of any."""
    edges = [0, *range(STRIDE, len(points) - MARGIN, STRIDE), len(points)]
    if len(edges) == 2:
        return _cuts(points, proposed, least_noise)
    windows = []
    for start, end in pairwise(edges):
        low, high = max(0, start - MARGIN), min(len(points), end + MARGIN)
        inside = None if proposed is None else [c - low for c in proposed if low < c < high]
        cuts = _recalled(points[low:high], inside, least_noise, memo)
        windows.append({low + cut: p_value for cut, p_value in cuts.items()})
    seams = [
        _seam(edge, [*a, *b]) for edge, (a, b) in zip(edges[1:-1], pairwise(windows), strict=True)
    ]
    return {
        cut: p_value
        for cuts, (low, high) in zip(windows, pairwise([0, *seams, len(points)]), strict=True)
        for cut, p_value in cuts.items()
        if low <= cut < high
    }


def _cuts(points: Points, proposed: Sequence[int] | None, least_noise: float) -> dict[int, float]:
    cuts = candidates.propose_cuts(points, least_noise) if proposed is None else list(proposed)
    return segmentation.significant_cuts(points, cuts, least_noise)


def _seam(edge: int, cuts: list[int]) -> int:
    near = sorted([edge - SEAM, edge + SEAM, *(cut for cut in cuts if abs(cut - edge) < SEAM)])
    low, high = max(pairwise(near), key=lambda gap: gap[1] - gap[0])
    return (low + high + 1) // 2


def _recalled(
    points: Points, proposed: Sequence[int] | None, least_noise: float, memo: Memo
) -> dict[int, float]:
    question = f"{_method()} {least_noise!r} {proposed} ".encode() + points.tobytes()
    key = hashlib.sha256(question).hexdigest()[:32]
    # Taken out and put back, so that the memo stays in order of use.
    answer = memo.pop(key, None)
    if answer is None:
        cuts = _cuts(points, proposed, least_noise)
        answer = [*cuts, *cuts.values()]
    memo[key] = answer
    count = len(answer) // 2
    return dict(zip(map(int, answer[:count]), answer[count:], strict=True))


@functools.cache
def _method() -> str:
    """A digest of the code behind an answer, so that no other release's answer is used."""
    files = [__file__, *(m.__file__ for m in (candidates, robust, segmentation, significance))]
    source = b"".join(Path(file).read_bytes() for file in files if file)
    return hashlib.sha256(source + np.__version__.encode()).hexdigest()
