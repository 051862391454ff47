"""Find a series that ends where another begins. A new name could hide a change there."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

import numpy as np

from pacekeeper.analysis.detector.robust_stats import median
from pacekeeper.analysis.detector.segmentation import SETTLED_POINTS
from pacekeeper.analysis.regressions.leading_series import leading_series
from pacekeeper.metrics import METRICS, time_power
from pacekeeper.series import Series


@dataclass(frozen=True)
class Succession:
    old: Series
    new: Series
    # The level at the end of the one, and at the start of the other.
    before: float
    after: float

    @property
    def time_ratio(self) -> float:
        return (self.after / self.before) ** time_power(self.new.direction)


def find_successions(
    every: Sequence[Series], position: Mapping[str, int], threshold: float
) -> list[Succession]:
    """Those whose levels differ by the threshold, the worst first."""
    alike: dict[object, list[Series]] = defaultdict(list)
    for series in leading_series(every):
        # An import may hold a benchmark's name as its metric.
        metric = series.metric if series.metric in METRICS else series.direction
        alike[series.machine, metric, series.unit].append(series)
    found = []
    for old, new in (pair for group in alike.values() for pair in _pairs(group, position)):
        before = median(old.judged.columns.values[-SETTLED_POINTS:])
        after = median(new.judged.columns.values[:SETTLED_POINTS])
        if min(before, after) > 0 and abs(math.log(after / before)) >= math.log1p(threshold):
            found.append(Succession(old, new, before, after))
    return sorted(found, key=lambda each: -each.time_ratio)


def _pairs(group: Sequence[Series], position: Mapping[str, int]) -> Iterator[tuple[Series, Series]]:
    """A series has ended if its next point is overdue. Among several, like names are paired."""
    firsts, lasts = (np.array([position[s.columns.shas[end]] for s in group]) for end in (0, -1))
    if firsts.max() <= lasts.min():
        return
    # Counted in the commits that have a point, so that a nightly job has no gaps.
    measured = sorted(map(position.__getitem__, set().union(*(s.columns.shas for s in group))))
    starts = np.searchsorted(measured, firsts)
    candidates = []
    for number, old in enumerate(group):
        places = np.searchsorted(
            measured, [position[s] for s in old.columns.shas[-SETTLED_POINTS:]]
        )
        due = places[-1] + np.diff(places).max(initial=1)
        if due < len(measured):
            following = np.flatnonzero((places[-1] < starts) & (starts <= due)).tolist()
            candidates += [(_likeness(old, group[other]), number, other) for other in following]
    ended, begun = set(), set()
    for _, number, other in sorted(candidates, reverse=True):
        if number not in ended and other not in begun:
            ended.add(number)
            begun.add(other)
            yield group[number], group[other]


def _likeness(*pair: Series) -> float:
    old, new = (f"{s.probe} {sorted(s.params.items())} {s.metric}" for s in pair)
    return SequenceMatcher(None, old, new).ratio()
