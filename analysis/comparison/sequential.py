"""A confidence interval that may be looked at after every pair of launches, and when to stop.

It is a Student interval whose standard deviation starts from what is known before the pairs can
show it. docs/comparing.md explains the method.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist, fmean, median

from pacekeeper.analysis.comparison.verdicts import (
    DISTURBED_SPREAD,
    ERROR_RATE,
    Estimate,
    judge,
    t_critical,
)
from pacekeeper.comparisons import PairResult

# The standard deviation between pairs beyond their steps' noise: the least, which is also that of
# GPU-bound steps, and the most, in turns and one after the other.
_LEAST_LAUNCH_NOISE = 0.003
_MOST_LAUNCH_NOISE = {True: 0.015, False: 0.03}
# The expected standard deviation weighs as much as this many further pairs.
_PRIOR_PAIRS = 6
# One pair, or two, may be outliers however well they agree. So they get this deviation at least.
_LEAST_DEVIATION = {1: 0.15, 2: 0.04}
# Student allows for any deviation behind a few pairs, and would call three doublings unsure.
_WORST_DEVIATION = 0.25
# The least for disturbed launches that did not take turns: another job may start or end between
# the two. Also for one disturbed pair in turns, where one side may have had less of the cores.
_LEAST_DISTURBED_DEVIATION = {1: DISTURBED_SPREAD, 2: 0.5}
_FIRST_FULL_LOOK = 3
_MOST_PAIRS = 1000

# Where launches have two speeds, three pairs agree by chance in up to 3% of comparisons, four in
# 0.8% and five in 0.2%. So a difference takes four pairs, and five if they fit into these seconds.
# Two speeds are not expected to differ by _LARGE_CHANGE, so a change beyond that takes fewer.
_LEAST_PAIRS, _ENOUGH_PAIRS = 4, 5
_CONFIRMING_SECONDS, _LARGE_CONFIRMING_SECONDS = 60.0, 30.0
_LARGE_CHANGE = 0.17


@dataclass(frozen=True)
class Evidence:
    """The pairs of one comparison, oldest first. There is at least one."""

    pairs: tuple[PairResult, ...]
    # The pairs of each earlier comparison of this probe on this machine.
    history: tuple[tuple[PairResult, ...], ...] = ()

    @property
    def estimate(self) -> Estimate:
        kept = self._kept()
        middle = fmean(pair.log_ratio for pair in kept.pairs)
        return Estimate.around(middle, kept._margin(len(kept.pairs), look=len(self.pairs)))

    @property
    def deviation(self) -> float:
        """The standard deviation of one pair's log ratio."""
        kept = self._kept()
        return kept._deviation(len(kept.pairs))

    @property
    def step_noise(self) -> float:
        """The standard error that a pair of launches of one step each would have."""
        return math.sqrt(fmean(pair.error**2 * pair.steps for pair in self.pairs))

    @property
    def launch_noise(self) -> float:
        """The part of a pair's standard deviation that more steps would not remove."""
        latest = self.pairs[-1]
        expected = _LEAST_LAUNCH_NOISE
        if 2 * sum(pair.gpu_bound for pair in self.pairs) <= len(self.pairs):
            # Launches with noisy steps also differ more from each other.
            expected = min(max(expected, self.step_noise / 4), _MOST_LAUNCH_NOISE[latest.in_turns])
        seen = [
            max(0.0, _variance(pairs) - _mean_square_error(pairs))
            for pairs in self.history
            if len(pairs) >= _FIRST_FULL_LOOK and pairs[-1].in_turns == latest.in_turns
        ]
        if not seen:
            return expected
        # The machine may have become noisier since, so history can at most halve it.
        blended = (expected**2 + len(seen) * median(seen)) / (1 + len(seen))
        return max(math.sqrt(blended), expected / 2)

    def is_settled(self, threshold: float, seconds_with_next_pair: float) -> bool:
        """Whether there is a verdict that another pair is not worth waiting for."""
        estimate, count = self.estimate, len(self.pairs)
        verdict = judge(estimate, threshold)
        if verdict in ("same", "unsure"):
            return verdict == "same" and count >= _FIRST_FULL_LOOK
        change = abs(estimate.ratio - 1)
        precise = estimate.high - estimate.ratio <= change / 2
        large = abs(math.log(estimate.ratio)) > math.log1p(_LARGE_CHANGE)
        if count >= _ENOUGH_PAIRS and (precise or not large):
            return True
        if count >= _FIRST_FULL_LOOK and large and precise:
            return seconds_with_next_pair > _LARGE_CONFIRMING_SECONDS
        enough = count >= _LEAST_PAIRS or (count > 1 and large and precise)
        return enough and seconds_with_next_pair > _CONFIRMING_SECONDS

    def pairs_needed(self, threshold: float) -> int | None:
        """About how many in all would give a verdict, if further pairs are like these.

        None where no number within reach would, as when the change lies at the threshold itself.
        """
        middle, count = math.log(self.estimate.ratio), len(self.pairs) + 1
        while count <= _MOST_PAIRS:
            if judge(Estimate.around(middle, self.margin_after(count)), threshold) != "unsure":
                return count
            count += 1 + count // 10
        return None

    def margin_after(self, count: int) -> float:
        """How far the interval's logarithm would reach to either side after that many pairs."""
        return self._kept()._margin(count, look=count)

    def _kept(self) -> "Evidence":
        """Without the oldest quarter, if that disagrees with the rest: a cache was warming up."""
        count = len(self.pairs)
        later = replace(self, pairs=self.pairs[max(0, count - _FIRST_FULL_LOOK) // 4 :])
        return later if later._deviation(count) < self._deviation(count) / 2 else self

    def _expected(self) -> float:
        return math.sqrt(_mean_square_error(self.pairs) + self.launch_noise**2)

    def _observed(self) -> float:
        return math.sqrt(_variance(self.pairs))

    def _deviation(self, count: int) -> float:
        """Pairs that agree lower it step by step. Pairs that disagree raise it at once."""
        expected, observed = self._expected(), self._observed()
        squares = _PRIOR_PAIRS * expected**2 + (count - 1) * observed**2
        return max(math.sqrt(squares / (_PRIOR_PAIRS + count - 1)), observed)

    def _margin(self, count: int, look: int) -> float:
        # Each look has its own share of the error rate. From the third on, they add up to 1.
        look = max(look, _FIRST_FULL_LOOK)
        chance = ERROR_RATE * (_FIRST_FULL_LOOK + 1) / ((look + 1) * (look + 2))
        least, worst = _LEAST_DEVIATION.get(count, 0), _WORST_DEVIATION
        if any(pair.disturbed and (count == 1 or not pair.in_turns) for pair in self.pairs):
            least, worst = _LEAST_DISTURBED_DEVIATION.get(count, 0), DISTURBED_SPREAD
        deviation = max(self._deviation(count), least)
        # The more the pairs contradict what was expected, the less the expectation counts.
        trusted = max(self._expected(), least) / deviation
        freedom = count - 1 + _PRIOR_PAIRS * min(1.0, trusted**2)
        by_student = t_critical(chance, round(freedom, 1)) * deviation
        by_worst = NormalDist().inv_cdf(1 - chance / 2) * max(deviation, worst)
        return min(by_student, by_worst) / math.sqrt(count)


def _mean_square_error(pairs: Sequence[PairResult]) -> float:
    return fmean(pair.error**2 for pair in pairs)


def _variance(pairs: Sequence[PairResult]) -> float:
    middle = fmean(pair.log_ratio for pair in pairs)
    return sum((pair.log_ratio - middle) ** 2 for pair in pairs) / max(1, len(pairs) - 1)
