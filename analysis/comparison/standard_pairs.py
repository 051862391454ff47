"""Compare launches of a standard probe, which has figures for several cases and no steps."""

import math
from collections.abc import Sequence
from statistics import fmean

from pacekeeper.analysis.comparison.verdicts import GPU_SPREAD, HOST_SPREAD
from pacekeeper.comparisons import PairResult
from pacekeeper.errors import PacekeeperError
from pacekeeper.metrics import METRICS, label_of, time_power
from pacekeeper.run import Measurement, Run
from pacekeeper.units import counted, describe_params

_SHOWN_FIGURES = 3


def standard_pair_result(base: Measurement, head: Measurement) -> PairResult:
    """The geometric mean of the figures' ratios, in time for the same work.

    The figures of one launch share its luck, so their number does not make the error smaller.
    """
    ratios = _log_ratios(base, head)
    if not ratios:
        raise PacekeeperError(
            "The two sides measured no case in common, as when only one of them can use the GPU. "
            "--device cuda makes a missing GPU an error."
        )
    error = GPU_SPREAD if base.environment.gpu and head.environment.gpu else HOST_SPREAD
    return PairResult(fmean(ratios.values()), error, steps=0, in_turns=False)


def figure_notes(runs: Sequence[tuple[Run, Run]]) -> list[str]:
    """A mean can hide one case that got much slower, so the extremes are named."""
    pairs = [_log_ratios(base.measurement, head.measurement) for base, head in runs]
    seen = {name: [pair[name] for pair in pairs if name in pair] for name in pairs[-1]}
    furthest = sorted(seen, key=lambda name: -abs(fmean(seen[name])))[:_SHOWN_FIGURES]
    return [
        f"The verdict is on the geometric mean of {counted(len(seen), 'figure')}. "
        "Those that moved most follow, without a verdict of their own.",
        *(
            f"{name}: {math.expm1(fmean(seen[name])):+.1%} in time, and in single pairs "
            f"{math.expm1(min(seen[name])):+.1%} to {math.expm1(max(seen[name])):+.1%}"
            for name in furthest
        ),
    ]


def _log_ratios(base: Measurement, head: Measurement) -> dict[str, float]:
    before, after = _log_times(base), _log_times(head)
    return {name: after[name] - before[name] for name in after if name in before}


def _log_times(found: Measurement) -> dict[str, float]:
    """One for each case: its rate, or else its time, since the two say the same."""
    cases: dict[str, tuple[str, float]] = {}
    for result in found.results:
        metric = METRICS[result.metric]
        case = describe_params({k: v for k, v in result.params.items() if k != "version"})
        if metric.flagged and result.value > 0 and (case not in cases or metric.better == "higher"):
            cases[case] = result.metric, time_power(metric.better) * math.log(result.value)
    return {f"{label_of(metric)} ({case})": time for case, (metric, time) in cases.items()}
