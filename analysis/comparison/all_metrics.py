"""Set a verdict beside the metrics that did not decide it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, geometric_mean

from pacekeeper.analysis.comparison.compare import METRIC_OF, Basis, Comparison, has, time_for
from pacekeeper.analysis.comparison.judging_metric import may_count_padding, rows_differ
from pacekeeper.analysis.comparison.pauses import is_large_change
from pacekeeper.analysis.comparison.run_differences import recounted
from pacekeeper.analysis.comparison.verdicts import Estimate, exceeds, judge
from pacekeeper.metrics import METRICS, PAUSE_TIME, STEP_TIME
from pacekeeper.run import Run, Workload
from pacekeeper.units import describe_ratio, quantity

_ROUNDING = 0.005


@dataclass(frozen=True)
class ComparedMetric:
    metric: str
    unit: str
    base: float
    head: float
    # Head's time over base's, for this metric's unit of work.
    ratio: float
    decides: bool


def compared_metrics(comparison: Comparison) -> tuple[ComparedMetric, ...]:
    """Every speed that both sides have. Times are means."""
    sides = comparison.base, comparison.head
    if comparison.head[-1].kind == "standard":
        return ()
    times = {
        basis: [_time(side, basis) for side in sides]
        for basis in METRIC_OF
        if all(has(run.measurement, basis) for side in sides for run in side)
    }
    if all(_workload(side).minibatches == 1 for side in sides) and comparison.basis != "minibatch":
        times.pop("minibatch", None)
    if comparison.basis not in times:
        return ()
    # The estimate may rest on more launches than these, so the other ratios are set against it.
    before, after = times[comparison.basis]
    correction = comparison.estimate.ratio * before / after
    found = []
    for basis, (before, after) in times.items():
        name = METRIC_OF[basis]
        values = (1 / before, 1 / after) if basis in ("sample", "token") else (before, after)
        ratio, decides = correction * after / before, basis == comparison.basis
        found.append(ComparedMetric(name, METRICS[name].unit, *values, ratio, decides))
    return tuple(found)


def with_other_metrics(comparison: Comparison) -> Comparison:
    """Say where the metrics disagree. A doubtful count may not overrule the step time."""
    metrics, estimate = compared_metrics(comparison), comparison.estimate
    before, after = _workload(comparison.base), _workload(comparison.head)
    metric, notes, verdict = METRIC_OF[comparison.basis], [], comparison.verdict
    moved = {each.ratio > 1 for each in metrics if exceeds(each.ratio, comparison.threshold)}
    step = next((each.ratio for each in metrics if each.metric == STEP_TIME), estimate.ratio)
    by_step = [bound * step / estimate.ratio for bound in (estimate.low, estimate.high)]
    opposed = verdict not in ("unsure", judge(Estimate(step, *by_step), comparison.threshold))
    other_work = exceeds(step / estimate.ratio, comparison.threshold)
    doubtful = opposed and other_work and may_count_padding(metric, before, after)
    if doubtful or len(moved) > 1:
        figures = "; ".join(map(_describe, metrics))
        notes += [f"The metrics disagree: {figures}.", _reason(comparison.basis, before, after)]
    if doubtful:
        low, high = min(estimate.low, by_step[0]), max(estimate.high, by_step[1])
        estimate, verdict = Estimate(estimate.ratio, low, high), "unsure"
        notes.append(
            "Unsure, because the tokens may include padding, and the interval covers the step time "
            "too. An `attention_mask`, labels of -100 or `position_ids` in the batch would tell."
        )
    if recounted(before, after, metric):
        verdict = "unsure"
        notes.append(
            "Unsure, because one side was measured by an earlier Pacekeeper, which counted this "
            "script's steps differently. `compare` measures both anew."
        )
    all_notes = (*notes, *_pause_notes(comparison), *comparison.notes)
    return replace(comparison, verdict=verdict, estimate=estimate, notes=all_notes)


def _workload(side: Sequence[Run]) -> Workload:
    return side[-1].measurement.workload or Workload()


def _time(side: Sequence[Run], basis: Basis) -> float:
    return geometric_mean(time_for(run.measurement, basis) for run in side)


def _describe(each: ComparedMetric) -> str:
    change = describe_ratio(each.ratio) if exceeds(each.ratio, _ROUNDING) else "the same"
    values = " → ".join(quantity(value, each.unit) for value in (each.base, each.head))
    return f"{METRICS[each.metric].label.lower()} {values} ({change})"


def _reason(basis: Basis, before: Workload, after: Workload) -> str:
    if basis == "token":
        sources = " and ".join(
            dict.fromkeys(filter(None, (before.token_source, after.token_source)))
        )
        tokens = f"real tokens, counted from the {sources}" if sources else "tokens"
        if rows_differ(before, after):
            return f"Judged by {tokens}, because a sample is not the same work on both sides."
        return f"Judged by {tokens}, because the sides have no common count of samples."
    if basis == "sample":
        return "Judged by samples, because a step is not the same work on both sides."
    return f"Judged by the time for a {basis}, because the other counts cannot be compared."


def _pause_notes(comparison: Comparison) -> Iterator[str]:
    sides = comparison.base, comparison.head
    before, after = (_time_for_a_pause(side) for side in sides)
    step_time = _time(comparison.base, "step")
    if before and after and is_large_change(before, after, step_time):
        yield (
            f"An evaluation or a checkpoint now takes {quantity(after, 's')} instead of "
            f"{quantity(before, 's')}. The verdict is about the training steps."
        )


def _time_for_a_pause(side: Sequence[Run]) -> float | None:
    times = [
        result.value / steps.phase.count("paused")
        for run in side
        if (steps := run.measurement.steps) and "paused" in steps.phase
        for result in run.measurement.results
        if result.metric == PAUSE_TIME
    ]
    return fmean(times) if times else None
