"""A series' level at a commit, and how it moves where another series has a change."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Mapping

from pacekeeper.analysis.detector.robust_stats import median
from pacekeeper.analysis.detector.segmentation import SETTLED_POINTS
from pacekeeper.analysis.regressions.changes import Change
from pacekeeper.metrics import SPEEDS, time_power
from pacekeeper.series import Point, Series


def point_at(series: Series, sha: str, position: Mapping[str, int]) -> Point | None:
    """Without a point there, the latest one before it. None before the series begins."""
    index = bisect_right(series.columns.shas, position[sha], key=position.__getitem__)
    return series.points[index - 1] if index else None


def shows(series: Series, change: Change, position: Mapping[str, int]) -> bool:
    """Whether the change is in this series, or is a slowdown that moved it about as far."""
    own = change.series
    if (series.metric, series.unit) == (own.metric, own.unit):
        return True
    if series.metric not in SPEEDS or own.metric not in SPEEDS or not change.levels_time_ratio:
        return False
    points, order = series.columns, position.__getitem__
    stop = bisect_right(points.shas, order(change.foot.sha), key=order)
    start = bisect_left(points.shas, order(change.first.sha), key=order)
    before = points.values[max(0, stop - min(SETTLED_POINTS, len(change.old))) : stop]
    after = points.values[start : start + min(SETTLED_POINTS, len(change.new))]
    if not len(before) or not len(after) or min(*before, *after, change.levels_time_ratio) <= 0:
        return False
    moved = math.log(median(after) / median(before)) * time_power(series.direction)
    return 0.5 <= moved / (math.log(change.levels_time_ratio) or math.inf) <= 2
