"""Find the changes in series, each reported once, in the metric that judges it."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, pairwise, takewhile
from math import inf
from statistics import median

import numpy as np

from pacekeeper.analysis.comparison.judging_metric import judging_metric, may_count_padding
from pacekeeper.analysis.comparison.pauses import LARGE_CHANGE, is_large_change
from pacekeeper.analysis.comparison.run_differences import (
    counted_alike,
    recounted,
    tokens_counted_alike,
    workload_differences,
)
from pacekeeper.analysis.detector.segmentation import SETTLED_POINTS
from pacekeeper.analysis.regressions.check_changes import FLOORS, learning_levels
from pacekeeper.analysis.regressions.copy_changes import is_worth_flagging
from pacekeeper.analysis.regressions.settled_steps import confirmed_steps, shifts_with
from pacekeeper.marks import Settlement
from pacekeeper.metrics import (
    LEARNING_PARAMETERS,
    METRICS,
    MINIBATCH_TIME,
    OVERALL_THROUGHPUT,
    PAUSE_TIME,
    STEP_TIME,
    THROUGHPUT,
    TOKEN_THROUGHPUT,
    TRAINING,
    time_power,
)
from pacekeeper.run import IMPORTED, NO_COMMIT, short_sha
from pacekeeper.series import Point, Series, Setup
from pacekeeper.series_key import SeriesKey

DEFAULT_THRESHOLD = 0.02
# Smaller copies time the call and not the link, and are too many and too noisy to raise alarms.
_SMALLEST_FLAGGED_COPY = 64 * 2**20


@dataclass(frozen=True)
class Change:
    series: Series
    # The last point with the old value, and the first with the new.
    last: Point
    first: Point
    before: float
    after: float
    provisional: bool
    p_value: float | None
    notes: tuple[str, ...]
    # Set where a ratio is under its floor, which is then also `before`.
    floor: float | None = None
    # Which of the series' points lie on the old level, and on the new. Creep lies between them.
    old: range = range(0)
    new: range = range(0)
    # The first point after the latest break.
    stretch: int = 0
    # The new value over the old as a follow-up measured it. It replaces the ratio of the levels.
    compared_ratio: float | None = None

    @property
    def start(self) -> Point | None:
        """For creep only: the first point off the old level. `first` is then where it ends."""
        return self.series.points[self.old.stop] if self.old.stop < self.new.start else None

    @property
    def foot(self) -> Point:
        """The last point on the old level, which for creep lies before `last`."""
        return self.series.points[self.old.stop - 1] if self.start else self.last

    @property
    def imported(self) -> bool:
        return self.first.definition.startswith(IMPORTED)

    @property
    def ratio(self) -> float | None:
        return self.compared_ratio or (self.after / self.before if self.before else None)

    @property
    def regression(self) -> bool:
        rises = self.compared_ratio > 1 if self.compared_ratio else self.after > self.before
        return rises == (self.series.direction == "lower")

    @property
    def time_ratio(self) -> float | None:
        """How many times as long the same work takes."""
        if self.compared_ratio:
            return self.compared_ratio ** time_power(self.series.direction)
        return self.levels_time_ratio

    @property
    def levels_time_ratio(self) -> float | None:
        """The same, by the series' two levels alone."""
        if not self.before or not self.after:
            return None
        return (self.after / self.before) ** time_power(self.series.direction)

    def reaches(self, threshold: float) -> bool:
        """As a share of its lower level. A change in learning, or below a floor, always does."""
        if self.floor or self.series.metric == LEARNING_PARAMETERS:
            return True
        levels = (1.0, self.compared_ratio) if self.compared_ratio else (self.before, self.after)
        return abs(levels[1] - levels[0]) >= threshold * min(map(abs, levels))


def break_between(before: Point | Setup, after: Point | Setup, metric: str) -> str | None:
    """Why two neighbours cannot be compared, if they cannot."""
    if before.definition != after.definition:
        return "probe changed"
    if before.hardware != after.hardware:
        return "hardware changed"
    if recounted(before.workload, after.workload, metric):
        return "counting changed"
    alike = tokens_counted_alike if metric == TOKEN_THROUGHPUT else counted_alike
    rates = THROUGHPUT, TOKEN_THROUGHPUT, OVERALL_THROUGHPUT
    if metric in rates and not alike(before.workload, after.workload):
        return "samples counted differently"
    minibatches = before.workload.minibatches, after.workload.minibatches
    if metric == STEP_TIME and all(minibatches) and len(set(minibatches)) > 1:
        return "workload changed"
    return None


def breaks_in(series: Series) -> dict[int, str]:
    """The points that cannot be compared with the one before, and why."""
    setups = series.columns.setups
    return {
        index: reason
        for index in series.columns.setup_changes()
        if (reason := break_between(setups[index - 1], setups[index], series.metric))
    }


def find_changes(
    all_series: Sequence[Series],
    threshold: float = DEFAULT_THRESHOLD,
    floors: Mapping[str, float] | None = None,
    settlements: Sequence[Settlement] = (),
) -> list[Change]:
    """Regressions first, the worst first. Memory and start-up come after speed."""
    families: dict[SeriesKey, dict[str, Series]] = defaultdict(dict)
    for series in all_series:
        # An imported metric may come in several units.
        name = series.metric if series.metric in METRICS else f"{series.metric} {series.unit}"
        families[series.key][name] = series
    changes: list[Change] = []
    for family in families.values():
        found = {
            metric: _changes_of(s, threshold, settlements) for metric, s in _judged(family).items()
        }
        found = {m: [c for c in found[m] if is_worth_flagging(c, family)] for m in found}
        training = list(_training_changes(family, found))
        training += _minibatch_changes(family, threshold)
        learning = list(_learning_changes(family))
        changes += [*learning, *_lasting_changes(family, threshold)]
        changes += [
            *_beside_learning(training, learning),
            *_pause_changes(family, found.get(OVERALL_THROUGHPUT, ()), training),
        ]
        changes += _rare_pause_changes(family, [*training, *found.get(OVERALL_THROUGHPUT, ())])
        changes += (c for m in found if m not in (*TRAINING, OVERALL_THROUGHPUT) for c in found[m])
    for series in all_series:
        if series.kind == "ratio" and floors and series.probe in floors:
            changes += _below_floor(series, floors[series.probe])
    return sorted(
        changes, key=lambda c: (not c.regression, c.series.metric in FLOORS, -(c.time_ratio or inf))
    )


def _judged(family: dict[str, Series]) -> dict[str, Series]:
    """The series to search. Without pauses, a run's overall throughput is its throughput."""
    judged = {m: s.judged for m, s in family.items() if m in TRAINING or is_flagged(s)}
    if (paused := judged.pop(OVERALL_THROUGHPUT, None)) and THROUGHPUT in family:
        overall = {point.sha: point for point in paused.points}
        points = tuple(overall.get(point.sha, point) for point in family[THROUGHPUT].points)
        judged[OVERALL_THROUGHPUT] = dataclasses.replace(paused, points=points)
    return judged


def is_flagged(series: Series) -> bool:
    size = series.params.get("bytes")
    small = isinstance(size, int) and size < _SMALLEST_FLAGGED_COPY
    flagged = METRICS[series.metric].flagged if series.metric in METRICS else bool(series.better)
    return flagged and not small


def _training_changes(
    family: dict[str, Series], found: Mapping[str, Sequence[Change]]
) -> Iterator[Change]:
    """One slowdown shows in all three metrics. It is reported in the one that can judge it."""
    present = [metric for metric in TRAINING if metric in family]

    @functools.cache
    def places(metric: str) -> dict[str, int]:
        return dict(zip(family[metric].columns.shas.tolist(), count()))

    def judge(change: Change) -> str:
        shas, own = (change.last.sha, change.first.sha), change.series.metric
        both = [m for m in present if m == own or all(sha in places(m) for sha in shas)]
        return judging_metric(both, change.last.workload, change.first.workload)

    def is_adjacent(change: Change) -> bool:
        """Across commits that lack this metric, step time says where the change is."""
        if change.series.metric == STEP_TIME or STEP_TIME not in family:
            return True
        last, first = (places(STEP_TIME).get(p.sha) for p in (change.last, change.first))
        return last is not None and first == last + 1

    def is_doubtful(change: Change) -> bool:
        """Tokens that may include padding count only where the step time moved the same way."""
        if not may_count_padding(change.series.metric, change.last.workload, change.first.workload):
            return False
        steps = {(c.first.sha, c.regression) for c in found.get(STEP_TIME, ())}
        return STEP_TIME in family and (change.first.sha, change.regression) not in steps

    for metric in present:
        judged = (c for c in found[metric] if is_adjacent(c) and judge(c) == metric)
        yield from (change for change in judged if not is_doubtful(change))


def _minibatch_changes(family: dict[str, Series], threshold: float) -> list[Change]:
    """Where an imported history has no other measure of training's speed."""
    if not (series := family.get(MINIBATCH_TIME)):
        return []
    others = [family[metric].columns.shas for metric in TRAINING if metric in family]
    if any(np.array_equal(shas, series.columns.shas) for shas in others):
        return []
    covered = list(map(set, others))
    return [
        change
        for change in _changes_of(series, threshold, ())
        if not any({change.last.sha, change.first.sha} <= shas for shas in covered)
    ]


def _pause_changes(
    family: dict[str, Series], overall: Sequence[Change], training: Sequence[Change]
) -> list[Change]:
    """Throughput leaves out recurring evaluations, but they can slow a run just as much."""
    if not overall:
        return []
    reported, paused = {c.first.sha for c in training}, set(family[OVERALL_THROUGHPUT].columns.shas)
    return [
        c for c in overall if c.first.sha not in reported and paused & {c.last.sha, c.first.sha}
    ]


def _rare_pause_changes(family: dict[str, Series], others: Sequence[Change]) -> list[Change]:
    """A run with one or two evaluations has no overall throughput to show that they changed."""
    if PAUSE_TIME not in family or STEP_TIME not in family:
        return []
    reported = {change.first.sha for change in others}
    step_time = median(family[STEP_TIME].columns.values)
    return [
        change
        for change in _changes_of(family[PAUSE_TIME], LARGE_CHANGE, ())
        if change.first.sha not in reported
        and is_large_change(change.before, change.after, step_time)
    ]


def _lasting_changes(family: dict[str, Series], threshold: float) -> Iterator[Change]:
    """In the peak memory and the start-up of the project's own runs."""
    for metric, (share, least, commits) in FLOORS.items():
        if metric in family and family[metric].kind == "project":
            for change in _changes_of(family[metric], max(share, threshold), ()):
                lasts = min(len(change.old), len(change.new)) >= commits
                if lasts and abs(change.after - change.before) >= least:
                    yield change


def _learning_changes(family: dict[str, Series]) -> Iterator[Change]:
    for old, new in learning_levels(family):
        series = family[LEARNING_PARAMETERS]
        last, first = series.points[old[-1]], series.points[new[0]]
        if not break_between(last, first, series.metric):
            yield Change(
                series, last, first, last.value, first.value, False, None, (), old=old, new=new
            )


def _beside_learning(training: Sequence[Change], learning: Sequence[Change]) -> list[Change]:
    """A commit that learns nothing is not faster, and the one that mends it is not slower."""
    mirrored = {(c.first.sha, not c.regression) for c in learning if not (c.before and c.after)}
    return [c for c in training if (c.first.sha, c.regression) not in mirrored]


def _below_floor(series: Series, floor: float) -> Iterator[Change]:
    """Where the newest points are under the floor: the first of them."""
    under = list(takewhile(lambda point: point.value < floor, reversed(series.points)))
    if under:
        new = range(len(series.points) - len(under), len(series.points))
        yield Change(
            series,
            last=series.points[max(0, new.start - 1)],
            first=under[-1],
            before=floor,
            after=median(point.value for point in under),
            provisional=len(under) < SETTLED_POINTS,
            p_value=None,
            notes=(),
            floor=floor,
            old=range(new.start),
            new=new,
        )


def _changes_of(
    series: Series, threshold: float, settlements: Sequence[Settlement]
) -> list[Change]:
    """Each stretch between two breaks is searched separately."""
    stretches = pairwise([0, *breaks_in(series), len(series.points)])
    confirmed = confirmed_steps(series, settlements)
    return [c for ends in stretches for c in _changes_in(series, *ends, threshold, confirmed)]


def _changes_in(
    series: Series, low: int, high: int, threshold: float, confirmed: Mapping[int, float]
) -> Iterator[Change]:
    points = series.columns
    steps = {index - low: ratio for index, ratio in confirmed.items() if low < index < high}
    shifts = shifts_with(points.values[low:high], steps, threshold)
    starts = [low, *(low + shift.index for shift in shifts)]
    stops = [*(low + (shift.start or shift.index) for shift in shifts), high]
    for shift, (old, new) in zip(shifts, pairwise(map(range, starts, stops)), strict=True):
        last, first = points[new.start - 1], points[new.start]
        notes = _notes(series, points[old.stop - 1] if shift.start else last, first)
        if shift.start is not None:
            notes.append(
                f"It crept in over several commits, from {short_sha(points.shas[old.stop])}."
            )
        yield Change(
            series,
            last,
            first,
            shift.before,
            shift.after,
            shift.provisional,
            None if shift.index in steps else shift.p_value,
            tuple(notes),
            old=old,
            new=new,
            stretch=low,
            compared_ratio=steps.get(shift.index),
        )


def _notes(series: Series, last: Point, first: Point) -> list[str]:
    notes = []
    if series.kind != "standard" and series.metric == STEP_TIME:
        alike = counted_alike(last.workload, first.workload)
        why = "there is no sample count" if alike else "samples are counted differently now"
        notes.append(f"Judged by mean step time, because {why}.")
    if last.sha.startswith(NO_COMMIT) and first.sha.startswith(NO_COMMIT):
        notes.append("Its files name no commit. If they are different jobs, give each a --name.")
    if differences := workload_differences(last.workload, first.workload):
        notes.append(f"Workload changed: {', '.join(differences)}.")
    return notes
