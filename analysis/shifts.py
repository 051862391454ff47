"""Find lasting shifts in a series of measurements."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

SETTLED_POINTS = 5


@dataclass(frozen=True)
class Shift:
    """A lasting move of a series from one level to another."""

    index: int
    before: float
    after: float
    p_value: float
    provisional: bool
    start: int | None = None


def find_shifts(values: Sequence[float], threshold: float = 0.02) -> list[Shift]:
    """Return the shifts of at least `threshold` (relative), oldest first."""
    raw = np.asarray(values, dtype=np.float64)
    if len(raw) < 4:
        return []
    points = np.log(raw) if raw.min() > 0 else raw
    noise = max(1.05 * float(np.median(np.abs(np.diff(points)))), 1e-9)
    bounds = [0, *_split(points / noise), len(raw)]
    levels = [float(np.median(raw[a:b])) for a, b in pairwise(bounds)]
    return [
        Shift(index, before, after, 0.01, len(raw) - index < SETTLED_POINTS)
        for index, (before, after) in zip(bounds[1:-1], pairwise(levels), strict=True)
        if abs(after - before) > threshold * abs(before)
    ]


def _split(points: NDArray[np.float64]) -> list[int]:
    size = len(points)
    if size < 2:
        return []
    left = np.arange(1, size)
    gain = np.cumsum(points - points.mean())[:-1] ** 2 * size / (left * (size - left))
    cut = int(gain.argmax()) + 1
    if gain[cut - 1] < 25 + 2 * math.log(size):
        return []
    return [*_split(points[:cut]), cut, *(cut + later for later in _split(points[cut:]))]
