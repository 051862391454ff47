"""From series to changes: where each is cut by breaks, and which metric judges each commit."""

import dataclasses
import functools
import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from statistics import median

from pacekeeper.analysis.differences import counted_alike, workload_differences
from pacekeeper.analysis.segmentation import SETTLED_POINTS
from pacekeeper.analysis.shifts import find_shifts
from pacekeeper.analysis.windows import Memo
from pacekeeper.storage.imports import IMPORTED, NO_COMMIT
from pacekeeper.storage.series import Point, Series, Setup
from pacekeeper.units import METRICS

DEFAULT_THRESHOLD = 0.02
# Smaller copies time the call and not the link, and are too many and too noisy to raise alarms.
_SMALLEST_FLAGGED_COPY = 64 * 2**20
TRAINING = ("throughput", "token_throughput", "step_time")
_OVERALL = "overall_throughput"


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
        return self.after / self.before if self.before else None

    @property
    def regression(self) -> bool:
        return (self.after > self.before) == (self.series.direction == "lower")

    @property
    def time_ratio(self) -> float | None:
        """How many times as long the same work takes."""
        if not self.before or not self.after:
            return None
        rate = self.series.direction == "higher"
        return self.before / self.after if rate else self.after / self.before


_Finder = Callable[[Series], Iterator[Change]]


def break_between(before: Point | Setup, after: Point | Setup, metric: str) -> str | None:
    """Why two neighbours cannot be compared, if they cannot."""
    if before.definition != after.definition:
        return "probe changed"
    if before.hardware != after.hardware:
        return "hardware changed"
    if metric in ("throughput", "token_throughput", _OVERALL) and not counted_alike(
        before.workload, after.workload
    ):
        return "samples counted differently"
    minibatches = before.workload.minibatches, after.workload.minibatches
    if metric == "step_time" and all(minibatches) and len(set(minibatches)) > 1:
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
    memo: Memo | None = None,
) -> list[Change]:
    """Regressions first, the worst first."""
    families: dict[tuple[str, ...], dict[str, Series]] = defaultdict(dict)
    for series in all_series:
        params = json.dumps(series.params, sort_keys=True)
        # An imported metric may come in several units.
        name = series.metric if series.metric in METRICS else f"{series.metric} {series.unit}"
        families[series.probe, params, series.machine][name] = series
    find = functools.partial(_changes_in, threshold=threshold, memo=memo)
    changes: list[Change] = []
    for family in families.values():
        training = list(_training_changes(family, find))
        changes += [*training, *_pause_changes(family, training, find)]
        for metric, series in family.items():
            if metric not in (*TRAINING, _OVERALL) and _is_flagged(series):
                changes += find(series)
    for series in all_series:
        if series.kind == "ratio" and floors and series.probe in floors:
            changes += _below_floor(series, floors[series.probe])
    return sorted(changes, key=lambda c: (not c.regression, -(c.time_ratio or float("inf"))))


def _is_flagged(series: Series) -> bool:
    size = series.params.get("bytes")
    small = isinstance(size, int) and size < _SMALLEST_FLAGGED_COPY
    flagged = METRICS[series.metric].flagged if series.metric in METRICS else bool(series.better)
    return flagged and not small


def _training_changes(family: dict[str, Series], find: _Finder) -> Iterator[Change]:
    """One slowdown shows in all three metrics. It is reported in the one that can judge it."""
    measured = {metric: set(family[metric].columns.shas) for metric in TRAINING if metric in family}

    def judge(change: Change) -> str:
        before, after = change.last.workload, change.first.workload
        both = [m for m, shas in measured.items() if {change.last.sha, change.first.sha} <= shas]
        if not counted_alike(before, after):
            return "step_time"
        # Sequences of another length are other samples, but their tokens still compare.
        if (before.input_shape or ())[1:] != (after.input_shape or ())[1:]:
            return "token_throughput" if "token_throughput" in both else both[0]
        return both[0]

    neighbours = set(pairwise(family["step_time"].columns.shas)) if "step_time" in family else None
    for metric in measured:
        for change in find(family[metric]):
            # Across commits that lack this metric, step time says where the change is.
            adjacent = neighbours is None or (change.last.sha, change.first.sha) in neighbours
            if adjacent and judge(change) == metric:
                yield change


def _pause_changes(
    family: dict[str, Series], training: Sequence[Change], find: _Finder
) -> list[Change]:
    """Evaluations that keep coming back are apart from throughput, but can slow a run as much."""
    if _OVERALL not in family or "throughput" not in family:
        return []
    overall = {point.sha: point for point in family[_OVERALL].points}
    points = tuple(overall.get(point.sha, point) for point in family["throughput"].points)
    told = {change.first.sha for change in training}
    changes = find(dataclasses.replace(family[_OVERALL], points=points))
    return [
        c for c in changes if c.first.sha not in told and overall.keys() & {c.last.sha, c.first.sha}
    ]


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


def _changes_in(series: Series, threshold: float, memo: Memo | None) -> Iterator[Change]:
    points = series.columns
    for low, high in pairwise([0, *breaks_in(series), len(points)]):
        shifts = find_shifts(points.values[low:high], threshold, memo)
        starts = [low, *(low + shift.index for shift in shifts)]
        stops = [*(low + (shift.start or shift.index) for shift in shifts), high]
        levels = map(range, starts, stops)
        for shift, (old, new) in zip(shifts, pairwise(levels), strict=True):
            last, first = points[new.start - 1], points[new.start]
            notes = _notes(series, points[old.stop - 1], first)
            if shift.start is not None:
                notes.append(f"It crept in over several commits, from {points.shas[old.stop][:7]}.")
            yield Change(
                series,
                last,
                first,
                shift.before,
                shift.after,
                shift.provisional,
                shift.p_value,
                tuple(notes),
                old=old,
                new=new,
                stretch=low,
            )


def _notes(series: Series, last: Point, first: Point) -> list[str]:
    notes = []
    if series.kind != "standard" and series.metric == "step_time":
        alike = counted_alike(last.workload, first.workload)
        why = "there is no sample count" if alike else "samples are counted differently now"
        notes.append(f"Judged by step time, because {why}.")
    if last.sha.startswith(NO_COMMIT) and first.sha.startswith(NO_COMMIT):
        notes.append("Its files name no commit. If they are different jobs, give each a --name.")
    if differences := workload_differences(last.workload, first.workload):
        notes.append(f"Workload changed: {', '.join(differences)}.")
    return notes
