"""Tell slow creep from the staircase of cuts that stands in for it."""

import math
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np
from numpy.typing import NDArray

from pacekeeper.analysis.robust import Points, despike, jitter, median

# A quicker move has a few commits to blame, and is better shown as steps.
SHORTEST_CREEP = 8
# Twice the log-likelihood by which a ramp must beat the steps: odds of about 50 to 1.
RAMP_ADVANTAGE = 8.0
# Spikes are cut to this many deviations, as they would rule a least-squares fit.
SPIKE_DEVIATIONS = 3.0
# Each round of the search tries this many places for either end of the ramp.
GRID = 32


@dataclass(frozen=True)
class Creep:
    """A straight ramp between two levels."""

    start: int  # the first point off the old level
    end: int  # the first point on the new level
    rise: float
    cuts: tuple[int, ...]  # the cuts that it replaces

    def heights(self, size: int) -> Points:
        """What the creep adds to each point of a series."""
        return np.interp(np.arange(size), (self.start - 1, self.end), (0.0, self.rise))


def find_creeps(points: Points, cuts: list[int], least_noise: float) -> list[Creep]:
    """The runs of cuts in one direction that a ramp explains better, in order."""
    smooth = despike(points)
    limit = SPIKE_DEVIATIONS * max(jitter(points), least_noise)
    calm = smooth + (points - smooth).clip(-limit, limit)
    bounds = [0, *cuts, len(points)]
    steps = np.diff([median(points[low:high]) for low, high in pairwise(bounds)])
    pending = [list(run) for _, run in groupby(range(len(cuts)), lambda cut: steps[cut] > 0)]
    creeps: list[Creep] = []
    pending.reverse()
    while pending:
        run = pending.pop()
        around = bounds[run[0] : run[-1] + 3]
        if creeps:
            # Two creeps share the level between them, which must keep a point.
            around[0] = max(around[0], creeps[-1].end)
        if around[0] < around[1] and (creep := _as_creep(calm, around, least_noise)):
            creeps.append(creep)
            continue
        # The run may hold a true step beside a creep, and the largest is the likeliest.
        largest = int(np.abs(steps[run]).argmax())
        pending += [part for part in (run[largest + 1 :], run[:largest]) if part]
    return creeps


def _as_creep(points: Points, bounds: list[int], least_noise: float) -> Creep | None:
    low, high = bounds[0], bounds[-1]
    if high - low <= SHORTEST_CREEP:
        return None
    foot, top, rise, ramp_error = _fit_ramp(points[low:high] - points[low:high].mean())
    step_error = sum(float(points[a:b].var()) * (b - a) for a, b in pairwise(bounds))
    floor = (high - low) * least_noise**2
    advantage = (high - low) * math.log(max(step_error, floor) / max(ramp_error, floor))
    if top - foot < SHORTEST_CREEP or advantage < RAMP_ADVANTAGE:
        return None
    return Creep(low + foot + 1, low + top, rise, tuple(bounds[1:-1]))


def _fit_ramp(centred: Points) -> tuple[int, int, float, float]:
    """The best flat-ramp-flat line: its two corners, its rise and its squared error."""
    last = len(centred) - 1
    foot, top, radius = 0, last, last
    while True:
        stride = math.ceil(radius / GRID)
        offsets = stride * np.arange(-GRID, GRID + 1)
        feet = np.unique((foot + offsets).clip(0, last - 1))
        tops = np.unique((top + offsets).clip(1, last))
        rows, columns = np.nonzero(feet[:, None] < tops)
        rises, explained = _ramp_fits(centred, feet[rows], tops[columns])
        best = int(explained.argmax())
        foot, top, radius = int(feet[rows[best]]), int(tops[columns[best]]), 2 * stride
        if stride == 1:
            return foot, top, float(rises[best]), float(centred @ centred - explained[best])


def _ramp_fits(
    centred: Points, feet: NDArray[np.intp], tops: NDArray[np.intp]
) -> tuple[Points, Points]:
    """For each pair of corners, the least-squares rise and the sum of squares it explains."""
    size = len(centred)
    sums, moments = np.cumsum(centred), np.cumsum(centred * np.arange(size))
    length, plateau = tops - feet, size - 1 - tops
    on_slope = (moments[tops] - moments[feet] - feet * (sums[tops] - sums[feet])) / length
    covariance = on_slope + sums[-1] - sums[tops]
    total = (length + 1) / 2 + plateau
    squares = (length + 1) * (2 * length + 1) / (6 * length) + plateau
    rises = covariance / (squares - total**2 / size)
    return rises, rises * covariance
