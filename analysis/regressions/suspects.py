"""Neighbouring commits that look different, where the history alone cannot tell."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pacekeeper.analysis.comparison.judging_metric import judging_metric
from pacekeeper.analysis.comparison.verdicts import Estimate
from pacekeeper.analysis.regressions.changes import breaks_in
from pacekeeper.analysis.regressions.findings import Finding
from pacekeeper.analysis.regressions.settled_steps import settlements_in
from pacekeeper.analysis.regressions.step_chances import StepChance, step_chances
from pacekeeper.marks import Settlement
from pacekeeper.metrics import TRAINING, time_power
from pacekeeper.profile import Profile
from pacekeeper.series import Point, Series

# A step with this probability starts a follow-up. That then compares the steps that are not
# flagged from _POSSIBLE on, and the flagged ones up to _SURE.
_SUSPICIOUS, _POSSIBLE, _SURE = 0.3, 0.15, 0.9
# Any larger step is settled as quickly as this one.
_LARGE_STEP = 0.3
# Points on either side of the collected commits that show the levels and the noise.
_CONTEXT = 20
# An operator that comes or goes counts from this share on. Large profiles merge smaller ones.
_LEAST_OPERATOR = 0.02

# Each operator's share of the time of all, by its phase and name. Empty without a profile.
Operators = Mapping[tuple[str, str], float]
OperatorsAt = Callable[[Point], Operators]


@dataclass(frozen=True)
class Suspect:
    series: Series
    last: Point
    first: Point
    # The new time over the old, as the series suggests it.
    ratio: float
    # Higher where a comparison is likelier to correct the list of changes, and to end soon.
    promise: float

    @property
    def half(self) -> float:
        """The ratio of a step half as large. A comparison that excludes it refutes this one."""
        return math.sqrt(self.ratio)

    def is_ruled_out(self, compared: Estimate) -> bool:
        """Whether less than half of the step is left, however far the other end reaches."""
        return compared.high < self.half if self.ratio > 1 else compared.low > self.half


def operators_of(profile: Profile | None) -> Operators:
    seconds: dict[tuple[str, str], float] = defaultdict(float)
    for row in profile.operators if profile else ():
        seconds[row.phase, row.name] += max(row.host, row.device)
    total = sum(seconds.values()) or 1
    return {operator: each / total for operator, each in seconds.items()}


def looks_level(times: Sequence[float], threshold: float) -> bool:
    """Whether these times of successive commits give no reason to look at their series."""
    if len(times) < 2 or min(times) <= 0:
        return True
    steps = step_chances(np.log(times), threshold).values()
    return not any(step.chance >= _SUSPICIOUS and _counts(step, threshold) for step in steps)


def find_suspects(
    family: Sequence[Series],
    findings: Sequence[Finding],
    settlements: Sequence[Settlement],
    collected: Collection[str],
    threshold: float,
    operators_at: OperatorsAt,
) -> list[Suspect]:
    """Steps at `collected` commits that were never compared, the most promising first.

    `family` holds the series of one probe, with one set of parameters, on one machine.
    """
    training = {series.metric: series.judged for series in family if series.metric in TRAINING}
    flags = {
        finding.change.first.sha: finding
        for finding in findings
        if finding.change.series.key == family[0].key and finding.change.series.metric in TRAINING
    }
    creeping = {
        sha
        for change in (finding.change for finding in flags.values() if finding.change.start)
        for sha in change.series.columns.shas[change.old.stop : change.new.start + 1]
    }
    suspects = []
    for series in training.values():
        steps = _steps_not_compared(series, settlements, collected, threshold, operators_at)
        for index, step in steps:
            last, first = series.points[index - 1], series.points[index]
            drifts = first.sha in creeping
            # What was flagged as a drift may be a few noisy steps. Only likely ones are compared.
            if drifts and step.chance < _SUSPICIOUS:
                continue
            promise = _chance_of_news(step, None if drifts else flags.get(first.sha), threshold)
            judge = judging_metric(training, last.workload, first.workload)
            if promise and judge == series.metric:
                promise *= min(abs(step.size), _LARGE_STEP)
                suspects.append(Suspect(series, last, first, math.exp(step.size), promise))
    return sorted(suspects, key=lambda suspect: -suspect.promise)


def _steps_not_compared(
    series: Series,
    settlements: Sequence[Settlement],
    collected: Collection[str],
    threshold: float,
    operators_at: OperatorsAt,
) -> Iterator[tuple[int, StepChance]]:
    points, compared = series.columns, settlements_in(series, settlements)
    for low, high in pairwise([0, *breaks_in(series), len(points)]):
        wanted = [index for index in range(low + 1, high) if points.shas[index] in collected]
        if not wanted:
            continue
        low, high = max(low, wanted[0] - _CONTEXT), min(high, wanted[-1] + _CONTEXT)
        if points.values[low:high].min() <= 0:
            continue
        log_times = np.log(points.values[low:high]) * time_power(series.direction)
        latest = {index - low: made[-1] for index, made in compared.items() if low < index < high}
        operators = pairwise(operators_at(points[index]) for index in range(low, high))
        differ = [at for at, (old, new) in enumerate(operators, 1) if _differ(old, new)]
        steps = step_chances(log_times, threshold, latest, differ)
        yield from ((index, steps[index - low]) for index in wanted if index not in compared)


def _differ(old: Operators, new: Operators) -> bool:
    shares = {**old, **new}
    return bool(old and new) and any(shares[o] >= _LEAST_OPERATOR for o in old.keys() ^ new.keys())


def _chance_of_news(step: StepChance, flag: Finding | None, threshold: float) -> float:
    """The probability that a comparison adds or drops a change. 0 where it is not worth making."""
    if not _counts(step, threshold):
        return 0.0
    if not flag:
        return step.chance if step.chance >= _POSSIBLE else 0.0
    if flag.mark or flag.settlement or flag.blame.clears_commit:
        return 0.0
    if step.chance >= _SURE:
        return (1 - _SURE) / 2 if flag.change.provisional else 0.0
    # A flag that is one commit off is better settled at the likelier commit, which comes first.
    return 0.9 * (1 - step.chance)


def _counts(step: StepChance, threshold: float) -> bool:
    return abs(step.size) >= math.log1p(threshold)
