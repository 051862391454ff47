"""Two sides of one probe, judged: what `compare` and `diff` report."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Literal

from pacekeeper.analysis.comparison.judging_metric import judging_metric
from pacekeeper.analysis.comparison.run_differences import (
    counted_alike,
    run_differences,
    workload_differences,
)
from pacekeeper.analysis.comparison.verdicts import (
    DISTURBED_SPREAD,
    ERROR_RATE,
    GPU_SPREAD,
    HOST_SPREAD,
    Estimate,
    from_launches,
    judge,
    t_critical,
)
from pacekeeper.comparisons import Verdict
from pacekeeper.config import NO_LIMITS, Limits
from pacekeeper.metrics import MINIBATCH_TIME, STEP_TIME, THROUGHPUT, TOKEN_THROUGHPUT
from pacekeeper.run import Measurement, Run, Workload

if TYPE_CHECKING:  # It loads NumPy, which a launch does not need.
    from pacekeeper.analysis.comparison.series_noise import SeriesNoise

# The work whose time is compared.
Basis = Literal["sample", "token", "minibatch", "step"]
_RECURRING = 3
# No cause is sought for a difference within this many standard errors of the series' noise.
_ORDINARY_DEVIATIONS = 2.5
# With this many disturbed launches on each side, their own spread shows what the disturbance does.
_ENOUGH_DISTURBED = 3
_BOUND_BY_GPU = 0.8
_BUSY_PERCENT = 90
METRIC_OF: dict[Basis, str] = {
    "sample": THROUGHPUT,
    "token": TOKEN_THROUGHPUT,
    "minibatch": MINIBATCH_TIME,
    "step": STEP_TIME,
}


@dataclass(frozen=True)
class Comparison:
    probe: str
    verdict: Verdict
    estimate: Estimate
    threshold: float
    basis: Basis
    # The launches behind the verdict, oldest first. Any of them may hold a profile.
    base: tuple[Run, ...]
    head: tuple[Run, ...]
    # How they were taken, in words: "5 pairs of launches, in turns".
    method: str
    notes: tuple[str, ...] = ()
    # The difference is one that the machine makes by itself, so there is no cause to look for.
    machine_noise: bool = False
    # For the checks beside speed.
    limits: Limits = NO_LIMITS


def basis_for(base: Measurement, head: Measurement) -> Basis:
    """The smallest unit of work that both sides count in the same way."""
    before, after = base.workload or Workload(), head.workload or Workload()
    both = {result.metric for result in base.results} & {result.metric for result in head.results}
    metric = judging_metric(both, before, after)
    return next(basis for basis in METRIC_OF if METRIC_OF[basis] == metric)


def time_for(found: Measurement, basis: Basis) -> float:
    """Total time over total work, so that a stall at every tenth step counts."""
    result = next(result for result in found.results if result.metric == METRIC_OF[basis])
    if basis in ("sample", "token"):
        return 1 / result.value
    return fmean(result.samples or [result.value])


def pauses_count(base: Measurement, head: Measurement) -> bool:
    """Evaluations are left out, unless one side has several more of them than the other."""
    pauses = [found.steps.phase.count("paused") if found.steps else 0 for found in (base, head)]
    return abs(pauses[0] - pauses[1]) >= _RECURRING


def has(found: Measurement, basis: Basis) -> bool:
    return any(result.metric == METRIC_OF[basis] for result in found.results)


def basis_notes(base: Measurement, head: Measurement, basis: Basis) -> list[str]:
    before, after = base.workload or Workload(), head.workload or Workload()
    notes = []
    if differences := workload_differences(before, after):
        notes.append(f"Workload changed: {', '.join(differences)}.")
    if basis in ("step", "minibatch"):
        alike = counted_alike(before, after)
        why = "there is no sample count" if alike else "the two sides count samples differently"
        notes.append(f"Judged by the time for a {basis}, because {why}.")
    return notes


def misses_dependencies(base: Measurement, head: Measurement) -> bool:
    """Whether the sides ask for other packages, and ran with the same."""
    before, after = base.environment, head.environment
    return before.locks != after.locks and before.packages == after.packages


def is_gpu_bound(found: Measurement) -> bool:
    """Whether the GPU was busy for nearly all of the timed steps, by the driver's own reading."""
    on_gpu = bool(found.steps and found.steps.clock != "host")
    return on_gpu and float(found.environment.gpu.get("busy_percent", 0)) >= _BUSY_PERCENT


def assumed_spread(found: Measurement) -> float:
    """Host-bound runs are as noisy as CPU runs."""
    if not found.steps or found.steps.clock == "host":
        return HOST_SPREAD
    busy = found.profile and found.profile.gpu_busy
    return HOST_SPREAD if busy and busy < _BOUND_BY_GPU * time_for(found, "step") else GPU_SPREAD


def compare_launches(
    base: Sequence[Run],
    head: Sequence[Run],
    threshold: float,
    same_files: bool = False,
    noise: "SeriesNoise | None" = None,
) -> Comparison:
    """Compare successful training runs that were not measured in pairs.

    `same_files` says that the two commits have identical trees. Without the `noise` of their
    series, a spread is assumed.
    """
    latest = base[-1].measurement, head[-1].measurement
    basis = basis_for(*latest)
    base, head = ([run for run in side if has(run.measurement, basis)] for side in (base, head))
    times = [[time_for(run.measurement, basis) for run in side] for side in (base, head)]
    # A GPU-bound side has a steady time, which host noise cannot make the other side beat.
    spread = min(map(assumed_spread, latest))
    if noise:
        # `from_launches` takes the spread as known, so its uncertainty is added here.
        spread = (
            noise.deviation
            * t_critical(ERROR_RATE, noise.freedom)
            / t_critical(ERROR_RATE, math.inf)
        )
    estimate = from_launches(times[0], times[1], spread)
    notes = [*_disturbance_notes(*latest), *basis_notes(*latest, basis)]
    differs = judge(estimate, threshold) in ("slower", "faster")
    if machine_noise := differs and same_files and _same_setup(base[-1], head[-1]):
        estimate = Estimate(estimate.ratio, min(estimate.low, 1.0), max(estimate.high, 1.0))
        notes.append(
            "No file and no setting differs, so the difference comes from the machine. "
            "`compare` cancels that by measuring both sides in turns."
        )
    elif noise and judge(estimate, threshold) == "unsure":
        digits = 0 if noise.usual_difference >= 0.1 else 1
        notes.append(
            f"The series varies by {noise.usual_difference:.{digits}%} between launches. "
            "`compare` can tell a smaller difference than these launches can."
        )
        ordinary = _ORDINARY_DEVIATIONS * noise.deviation * math.sqrt(1 / len(base) + 1 / len(head))
        machine_noise = not noise.has_change and abs(math.log(estimate.ratio)) < ordinary
    estimate = _allowing_for_disturbance(estimate, base, head)
    return Comparison(
        probe=head[-1].probe,
        verdict=judge(estimate, threshold),
        estimate=estimate,
        threshold=threshold,
        basis=basis,
        base=tuple(base),
        head=tuple(head),
        method=f"stored launches, {len(base)} of base and {len(head)} of head",
        notes=tuple(notes),
        machine_noise=machine_noise,
    )


def _allowing_for_disturbance(
    estimate: Estimate, base: Sequence[Run], head: Sequence[Run]
) -> Estimate:
    """A disturbance only adds time, so each disturbed side widens one end of the interval."""
    counts = [sum(run.measurement.disturbed for run in side) for side in (base, head)]
    if min(counts) >= _ENOUGH_DISTURBED:
        return estimate
    margin = t_critical(ERROR_RATE, math.inf) * DISTURBED_SPREAD
    up, down = (math.exp(margin / math.sqrt(count)) if count else 1.0 for count in counts)
    ratio = estimate.ratio
    return Estimate(ratio, min(estimate.low, ratio / down), max(estimate.high, ratio * up))


def _disturbance_notes(base: Measurement, head: Measurement) -> Iterator[str]:
    for side, found in (("base", base), ("head", head)):
        if found.disturbed:
            yield (
                f"Another program took a core or the GPU from {side}'s launch, so its time may be "
                "too long. `compare` cancels that by measuring both sides in turns."
            )


def _same_setup(base: Run, head: Run) -> bool:
    both_committed = base.in_series and head.in_series
    return both_committed and base.machine == head.machine and not run_differences(base, head)
