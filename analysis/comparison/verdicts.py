"""From launches to a verdict. The launch is the replicate: its steps share its luck."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean, variance

from pacekeeper.comparisons import Verdict

# The chance that an interval misses the truth.
ERROR_RATE = 0.01
# What launches of one commit are taken to differ by, until enough of them show it: where the GPU
# sets the pace, and where the host does, with every neighbour that it has.
GPU_SPREAD, HOST_SPREAD = 0.025, 0.06
# The same for disturbed launches, which another job can make several times slower.
DISTURBED_SPREAD = 0.8
_ENOUGH_FREEDOM = 4


@dataclass(frozen=True)
class Estimate:
    """Head's time over base's, with its confidence interval."""

    ratio: float
    low: float
    high: float

    @classmethod
    def around(cls, log_ratio: float, margin: float) -> "Estimate":
        margin = min(margin, 50.0)
        return cls(*(math.exp(log_ratio + side * margin) for side in (0, -1, 1)))


def exceeds(ratio: float, threshold: float) -> bool:
    """Whether either side takes more than `threshold` longer than the other."""
    return not 1 / (1 + threshold) <= ratio <= 1 + threshold


def judge(estimate: Estimate, threshold: float) -> Verdict:
    """Swapping the two sides swaps "slower" and "faster", and changes no other verdict."""
    if exceeds(estimate.ratio, threshold) and not estimate.low <= 1 <= estimate.high:
        return "slower" if estimate.ratio > 1 else "faster"
    undecided = exceeds(estimate.low, threshold) or exceeds(estimate.high, threshold)
    return "unsure" if undecided else "same"


@functools.cache
def t_critical(chance: float, freedom: float) -> float:
    """The score beyond which the two tails of Student's t distribution hold `chance`."""
    from scipy.special import stdtrit  # Slow to import, and most commands do not need it.

    return -float(stdtrit(freedom, chance / 2))


def from_launches(base: Sequence[float], head: Sequence[float], assumed_spread: float) -> Estimate:
    """One look at launches that were made apart, from each one's time for the same work.

    Missing spread is not zero spread: a few launches are taken to vary by `assumed_spread` at
    least, which is a share of their time.
    """
    sides = [[math.log(time) for time in side] for side in (base, head)]
    freedom = len(base) + len(head) - 2
    squares = sum((len(side) - 1) * variance(side) for side in sides if len(side) > 1)
    spread = math.sqrt(squares / freedom) if freedom else 0.0
    if freedom >= _ENOUGH_FREEDOM:
        margin = t_critical(ERROR_RATE, freedom) * spread
    else:
        margin = max(
            NormalDist().inv_cdf(1 - ERROR_RATE / 2) * assumed_spread,
            t_critical(ERROR_RATE, _ENOUGH_FREEDOM) * spread,
        )
    scale = math.sqrt(1 / len(base) + 1 / len(head))
    return Estimate.around(fmean(sides[1]) - fmean(sides[0]), margin * scale)
