"""What the control probe did while a series changed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pacekeeper.analysis.detector.robust_stats import jitter, median
from pacekeeper.analysis.regressions.changes import Change
from pacekeeper.analysis.regressions.evidence_runs import EvidenceRun, EvidenceRuns
from pacekeeper.metrics import (
    BANDWIDTH,
    COPY_BANDWIDTHS,
    METRICS,
    STEP_TIME,
    THROUGHPUT,
    time_power,
)
from pacekeeper.series import Control

# A control runs about every ten minutes, between commits. One further off than this is ignored.
FURTHEST = 1800.0
# The control's noise is read from this many of its runs on either side, if there are a few.
NOISE_RUNS = 30
FEWEST_NOISE_RUNS = 5


@dataclass(frozen=True)
class Drift:
    """The control's time beside the new level over its time beside the old, as a logarithm."""

    step: float
    error: float


def control_drift(
    change: Change, evidence_runs: EvidenceRuns, controls: Sequence[Control]
) -> Drift | None:
    """None unless each level has a control run of its own."""
    series = change.series
    copies = series.metric in (BANDWIDTH, *COPY_BANDWIDTHS)
    for metric in (BANDWIDTH,) if copies else (THROUGHPUT, STEP_TIME):
        for control in controls:
            fits = (control.machine, control.metric) == (series.machine, metric)
            if fits and (drift := _drift(control, evidence_runs)):
                return drift
    return None


def _drift(control: Control, evidence_runs: EvidenceRuns) -> Drift | None:
    old, new = (
        {run for measured in side if (run := _beside(measured, control)) is not None}
        for side in (evidence_runs.old, evidence_runs.new)
    )
    old, new = old - new, new - old
    if not old or not new:
        return None
    sign = time_power(METRICS[control.metric].better)
    before, after = (median(np.log(control.values[list(side)])) for side in (old, new))
    nearby = control.values[max(0, min(old | new) - NOISE_RUNS) : max(old | new) + NOISE_RUNS]
    noise = jitter(np.log(nearby)) if len(nearby) >= FEWEST_NOISE_RUNS else 0.0
    return Drift(sign * (after - before), noise * math.sqrt(1 / len(old) + 1 / len(new)))


def _beside(measured: EvidenceRun, control: Control) -> int | None:
    """The control of the same `collect`: it follows at the same commit, or else came before.

    The nearest in time might be the next call's, from after a reboot.
    """
    low = int(np.searchsorted(control.started, measured.started - FURTHEST))
    high = int(np.searchsorted(control.started, measured.started + FURTHEST, "right"))

    def order(run: int) -> tuple[bool, bool, float]:
        delay = control.started[run] - measured.started
        return control.shas[run] != measured.sha or delay < 0, delay > 0, abs(delay)

    return min(range(low, high), key=order, default=None)
