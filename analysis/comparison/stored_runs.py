"""Which stored runs of two commits, or of two machines, are to be compared with which."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pacekeeper.analysis.comparison.all_metrics import with_other_metrics
from pacekeeper.analysis.comparison.compare import Comparison, basis_notes, compare_launches
from pacekeeper.analysis.comparison.judging_metric import judging_metric
from pacekeeper.analysis.comparison.series_noise import SeriesNoise, noise_around
from pacekeeper.analysis.comparison.verdicts import Estimate, judge
from pacekeeper.conditions import changed_conditions
from pacekeeper.marks import Settlement
from pacekeeper.metrics import LARGEST, MINIBATCH_TIME, SMALLEST, STEP_TIME, TRAINING
from pacekeeper.run import Run, Workload, runs_that_count
from pacekeeper.series import Series
from pacekeeper.series_key import SeriesKey


@dataclass(frozen=True)
class History:
    """What the store knows beside the runs of the two sides."""

    series: Sequence[Series] = ()
    # Oldest first.
    settlements: Sequence[Settlement] = ()


NO_HISTORY = History()
_FROM_PAIRS = "The change is that of the pairs. The step times are those of the collected launches."


def is_timed(run: Run) -> bool:
    """A training run that worked."""
    timed = [result for result in run.measurement.results if result.metric == STEP_TIME]
    if run.kind != "project" or run.measurement.failure or len(timed) != 1:
        return False
    if run.measurement.has_holes:
        return False
    # An import may hold a zero, which has no ratio.
    speeds = (*TRAINING, MINIBATCH_TIME)
    return all(
        SMALLEST <= r.value <= LARGEST for r in run.measurement.results if r.metric in speeds
    )


def is_comparable(run: Run) -> bool:
    """A training run that worked, and ran its commit as it is."""
    # Runs that were made in turns are out of the series too, but only a recording can be dirty.
    return is_timed(run) and not run.variant and (run.in_series or run.origin != "record")


def compare_stored(
    base: Sequence[Run],
    head: Sequence[Run],
    threshold: float,
    same_files: bool = False,
    history: History = NO_HISTORY,
) -> list[Comparison]:
    """One for each probe and machine that has comparable runs on both sides."""
    base, head = ([run for run in side if is_comparable(run)] for side in (base, head))
    comparisons = []
    for probe in sorted({run.probe for run in base} & {run.probe for run in head}):
        sides = [[run for run in side if run.probe == probe] for side in (base, head)]
        for before, after in _by_machine(*sides):
            comparison = _judged(before, after, threshold, same_files, history)
            notes = (*_notes(comparison.base[-1], comparison.head[-1]), *comparison.notes)
            comparisons.append(with_other_metrics(replace(comparison, notes=notes)))
    return comparisons


def _judged(
    base: list[Run], head: list[Run], threshold: float, same_files: bool, history: History
) -> Comparison:
    """By the latest kind of runs, or where they cannot tell, by those of a comparison."""
    before, after = _alike(base, head)
    noise = _noise(before[-1], after[-1], history.series, threshold)
    found = compare_launches(before, after, threshold, same_files, noise)
    if found.verdict == "unsure":
        found = _as_settled(found, history.settlements)
    if found.verdict != "unsure" or not after[-1].in_series:
        return found
    paired = _paired_like(before[-1], base), _paired_like(after[-1], head)
    if not all(paired):
        return found
    in_pairs = compare_launches(*_alike(*paired), threshold, same_files)
    return found if in_pairs.verdict == "unsure" else in_pairs


def _paired_like(latest: Run, runs: list[Run]) -> list[Run]:
    seen = latest.measurement.environment
    return [
        run
        for run in runs
        if not run.in_series
        and run.definition == latest.definition
        and not changed_conditions(run.measurement.environment, seen)
    ]


def series_key_of(run: Run) -> SeriesKey:
    params = next(r.params for r in run.measurement.results if r.metric == STEP_TIME)
    return SeriesKey.of(run.probe, params, run.machine.name)


def _noise(base: Run, head: Run, every: Sequence[Series], threshold: float) -> SeriesNoise | None:
    """Only of a series that was measured as the two sides were."""
    if (key := series_key_of(head)) != series_key_of(base) or base.definition != head.definition:
        return None
    family = {s.metric: s for s in every if s.metric in TRAINING and s.key == key}
    series = family.get(judging_metric(family))
    if not series or all(setup.definition != head.definition for setup in series.columns.setups):
        return None
    return noise_around(series, [run.commit.sha for run in (base, head) if run.commit], threshold)


def _as_settled(comparison: Comparison, settlements: Sequence[Settlement]) -> Comparison:
    """A comparison in pairs that was made after these launches knows more than they do."""
    base, head = comparison.base[-1], comparison.head[-1]
    if not base.commit or not head.commit or series_key_of(base) != series_key_of(head):
        return comparison
    wanted = base.commit.sha, head.commit.sha, series_key_of(head)
    for made in reversed(settlements):
        of = made.base, made.head, SeriesKey.of(made.probe, made.params, made.machine)
        later = made.made.timestamp() > max(base.started, head.started).timestamp()
        estimate = Estimate(made.ratio, *made.interval)
        if (
            of == wanted
            and later
            and (verdict := judge(estimate, comparison.threshold)) != "unsure"
        ):
            notes = basis_notes(base.measurement, head.measurement, comparison.basis)
            return replace(
                comparison,
                verdict=verdict,
                estimate=estimate,
                method=made.method or "pairs of launches",
                notes=(*notes, _FROM_PAIRS),
                machine_noise=False,
            )
    return comparison


def _by_machine(base: list[Run], head: list[Run]) -> Iterator[tuple[list[Run], list[Run]]]:
    """Where they share no machine, each side's latest."""
    shared = sorted({run.machine.name for run in base} & {run.machine.name for run in head})
    latest = [max(side, key=lambda run: run.started).machine.name for side in (base, head)]
    for first, second in [(name, name) for name in shared] or [(latest[0], latest[1])]:
        yield (
            [run for run in base if run.machine.name == first],
            [run for run in head if run.machine.name == second],
        )


def _alike(base: list[Run], head: list[Run]) -> tuple[list[Run], list[Run]]:
    """The latest runs with the same definition and parameters, shared by both sides if possible."""
    before, after = _by_definition(base), _by_definition(head)
    if shared := [key for key in after if key in before]:
        profiled = [
            key
            for key in shared
            if all(any(run.measurement.profile for run in side[key]) for side in (before, after))
        ]
        key = max(profiled or shared, key=lambda key: after[key][-1].started)
        return before[key], after[key]
    first, second = (
        max(side.values(), key=lambda runs: runs[-1].started) for side in (before, after)
    )
    return first, second


def _by_definition(runs: list[Run]) -> dict[object, list[Run]]:
    groups: dict[object, list[Run]] = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.started):
        recounted = (run.measurement.workload or Workload()).recounted in ("steps", "tokens")
        groups[run.definition, run.in_series, recounted, series_key_of(run).params].append(run)
    return {key: runs_that_count(_like_the_latest(group)) for key, group in groups.items()}


def _like_the_latest(runs: list[Run]) -> list[Run]:
    """Runs under other packages or settings are never pooled."""
    latest = runs[-1].measurement.environment
    return [run for run in runs if not changed_conditions(run.measurement.environment, latest)]


def _notes(base: Run, head: Run) -> Iterator[str]:
    if base.id == head.id:
        yield "Both sides are the same commit, so its runs are compared with themselves."
    if base.commit != head.commit and base.machine.name != head.machine.name:
        yield (
            f"The commits were measured on different machines, {base.machine.name} and "
            f"{head.machine.name}. The difference may be the machines'."
        )
    if base.definition != head.definition:
        yield "The probe's command or configuration differs, so this is not the code's doing alone."
