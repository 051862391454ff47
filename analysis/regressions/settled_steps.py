"""Join the steps that `collect`'s follow-up confirmed with those that the detector finds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count, pairwise

import numpy as np

from pacekeeper.analysis.detector.robust_stats import Points, median
from pacekeeper.analysis.detector.shifts import Shift, find_shifts
from pacekeeper.marks import Settlement
from pacekeeper.metrics import OVERALL_THROUGHPUT, TRAINING, time_power
from pacekeeper.series import Series
from pacekeeper.series_key import SeriesKey


def settlements_in(series: Series, every: Sequence[Settlement]) -> dict[int, list[Settlement]]:
    """Those of two neighbouring points, oldest first, by the later of the two."""
    if series.kind != "project" or series.metric not in (*TRAINING, OVERALL_THROUGHPUT):
        return {}
    own = [s for s in every if SeriesKey.of(s.probe, s.params, s.machine) == series.key]
    places = dict(zip(series.columns.shas.tolist(), count())) if own else {}
    found = defaultdict(list)
    for settlement in own:
        if (index := places.get(settlement.head)) and places.get(settlement.base) == index - 1:
            found[index].append(settlement)
    return dict(found)


def confirmed_steps(series: Series, settlements: Sequence[Settlement]) -> dict[int, float]:
    """The new value over the old as it was compared, by the first point of each step."""
    steps = {}
    for index, made in settlements_in(series, settlements).items():
        differs = made[-1].verdict in ("slower", "faster")
        if differs and any(settlement.follow_up for settlement in made):
            steps[index] = made[-1].ratio ** time_power(series.direction)
    return steps


def shifts_with(values: Points, confirmed: Mapping[int, float], threshold: float) -> list[Shift]:
    """The confirmed steps, and what the detector finds once they are taken out of the values.

    So a step that a noisy launch had put one commit off is not reported there as well.
    """
    steps = {i: r for i, r in confirmed.items() if max(r, 1 / r) >= 1 + threshold}
    if not steps:
        return find_shifts(values, threshold)
    factors = np.ones(len(values))
    factors[list(steps)] = list(steps.values())
    shifts = {index: Shift(index, 0.0, 0.0, 1.0, provisional=False) for index in steps}
    for shift in find_shifts(values / factors.cumprod(), threshold):
        if shift.start is not None:  # Creep is reported from the last confirmed step within it.
            start = max([shift.start, *(index + 1 for index in steps if index < shift.index)])
            shift = replace(shift, start=start if start < shift.index else None)
        shifts.setdefault(shift.index, shift)
    ordered = [shifts[index] for index in sorted(shifts)]
    lows = [0, *(shift.index for shift in ordered)]
    highs = [*(shift.start or shift.index for shift in ordered), len(values)]
    levels = [median(values[low:high]) for low, high in zip(lows, highs, strict=True)]
    return [
        replace(shift, before=before, after=after)
        for shift, (before, after) in zip(ordered, pairwise(levels), strict=True)
        if shift.index in steps or abs(after - before) > threshold * min(before, after)
    ]
