"""For each two neighbouring points, the probability that the level changes between them.

The detector flags only what is nearly certain. This says where one comparison would help most.
The level is the hidden state of a Markov chain, which jumps at few commits. A launch scatters
around its level with heavy tails, so that one noisy launch is not taken for two steps.
"""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from pacekeeper.analysis.detector.robust_stats import Points, jitter, median
from pacekeeper.marks import Settlement

# The share of commits that change the speed, before anything is measured.
_STEP_PRIOR = 0.1
# The most for one that runs other operators than the commit before. That says less, the more do.
_OTHER_OPERATORS_PRIOR = 0.6
# The same after a comparison. Where the commits do not differ, the machine may have changed.
_PRIOR_AFTER = {"slower": 1.0, "faster": 1.0, "same": 0.005, "unsure": _STEP_PRIOR}
_TAIL_FREEDOM = 4
# A short series shows its noise only roughly, so these multiples of it are weighed.
_NOISE_FACTORS = (0.7, 1.0, 1.5, 2.2)
_MOST_NOISE = 0.2
# Levels reach this far beyond the points, in logarithms.
_PADDING, _MOST_LEVELS = 0.5, 1000
_NEAR = 3


class StepChance(NamedTuple):
    chance: float
    # The logarithm of the new time over the old, if there is a step.
    size: float


def step_chances(
    log_times: Points,
    threshold: float,
    compared: Mapping[int, Settlement] | None = None,
    other_operators: Collection[int] = (),
) -> dict[int, StepChance]:
    """By the later of the two points, as are `compared` and `other_operators`."""
    least = max(threshold, 0.004) / 4
    noise = min(max(jitter(log_times), least), _MOST_NOISE)
    low, high = log_times.min() - _PADDING, log_times.max() + _PADDING
    levels = np.linspace(low, high, min(_MOST_LEVELS, int(2 * (high - low) / noise)))
    priors, ignored = np.full(len(log_times), _STEP_PRIOR), []
    for first in other_operators:
        share = len(other_operators) / (len(log_times) - 1)
        priors[first] = min(_STEP_PRIOR / share, _OTHER_OPERATORS_PRIOR)
    for first, settlement in (compared or {}).items():
        priors[first] = _PRIOR_AFTER[settlement.verdict]
        ignored += _contradicted(log_times, first, settlement, noise)
    fits = []
    for scale in noise * np.array(_NOISE_FACTORS):
        squares = ((log_times[:, None] - levels) / scale) ** 2
        likelihoods = (1 + squares / _TAIL_FREEDOM) ** (-(_TAIL_FREEDOM + 1) / 2) / scale
        likelihoods[ignored] = 1.0
        fits.append(_forward_backward(likelihoods, priors, levels))
    evidence, chances, sizes = map(np.array, zip(*fits, strict=True))
    weights = np.exp(evidence - evidence.max())
    chance, size = (np.average(each, axis=0, weights=weights) for each in (chances, sizes))
    return {
        first: StepChance(chance.item(first), size.item(first))
        for first in range(1, len(log_times))
    }


def _contradicted(log_times: Points, first: int, settlement: Settlement, noise: float) -> list[int]:
    """The noisy one of two points whose difference a comparison did not find, if there is one.

    Noise mostly slows a launch, so it is the slower one unless the faster stands out more.
    """
    found = math.exp(log_times[first] - log_times[first - 1])
    low, high = settlement.interval
    if low * math.exp(-2 * noise) <= found <= high * math.exp(2 * noise):
        return []
    level = log_times.copy()
    level[first:] -= math.log(settlement.ratio)
    around = median(level[max(0, first - _NEAR) : first + _NEAR])
    faster, slower = sorted((first - 1, first), key=lambda index: level[index])
    lucky = abs(level[faster] - around) > abs(level[slower] - around) + 2 * noise
    return [faster if lucky else slower]


def _forward_backward(
    likelihoods: Points, priors: Points, levels: Points
) -> tuple[float, Points, Points]:
    """The log likelihood of all points, and the probability and size of a jump before each."""
    count, width = likelihoods.shape
    # The distribution of each point's level, given the points up to it.
    forward, evidence = np.empty_like(likelihoods), 0.0
    belief = np.full(width, 1 / width)
    for index in range(count):
        belief = ((1 - priors[index]) * belief + priors[index] / width) * likelihoods[index]
        evidence += np.log(belief.sum())
        forward[index] = belief = belief / belief.sum()
    chances, sizes, backward = np.zeros(count), np.zeros(count), np.ones(width)
    for index in range(count - 1, 0, -1):
        later = backward * likelihoods[index]
        later /= later.sum()
        jump = priors[index] / width
        backward = (1 - priors[index]) * later + jump
        chances[index] = jump / (forward[index - 1] @ backward)
        sizes[index] = (later - forward[index - 1]) @ levels
    return evidence, chances, sizes
