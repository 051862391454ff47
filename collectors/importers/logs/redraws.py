"""From the redraws of one progress bar to step times.

tqdm prints the rate of the last few steps. Lightning has it print the mean since the epoch began,
in which a slow first step lingers to the end, so there the times come from differences.
"""

import numpy as np

from pacekeeper.collectors.importers.logs.rows import Column, Table, before, where

# A rate has two decimals, and the clock whole seconds.
_RATE_ROUNDING = 0.005
_CLOCK_ROUNDING = 0.5
# An epoch is cut into at most this many parts, each this many times as long as the rounding.
_MOST_PARTS = 10
_PRECISION = 100
_AGREEING_SHARE = 0.9
_LONG_SECONDS = 100


def passes_of(table: Table) -> Table:
    """The first redraw of each count. `first` and `last` mark the ends of a pass, or epoch."""
    table = where(table, table["step"] > 0)
    step, epoch = table["step"], table["epoch"]
    # Ranks that share a file are a few steps apart, which is no new pass.
    first = (2 * step <= before(step, np.inf)) | (epoch > before(epoch))
    first |= (step < before(step)) & (table["clock"] + 2 < before(table["clock"]))
    order = np.cumsum(first) * (step.max() + 1) + step
    moved = order > before(np.maximum.accumulate(order), 0)
    table, first = where(table, moved), first[moved]
    return table | {"first": first.astype(float), "last": np.append(first[1:], True).astype(float)}


def step_times(table: Table, by_epoch: bool) -> tuple[Column, Column, Column]:
    """Counts, the time of a step up to each, and the share of it that rounding may be."""
    step, clock, printed = table["step"], table["clock"] + _CLOCK_ROUNDING, table["printed"]
    seconds = np.where(table["inverse"] > 0, printed, 1 / printed)
    # If the rate is a running mean, the count over it is the clock, with more digits.
    elapsed = step * seconds
    error = elapsed * _RATE_ROUNDING / printed
    agrees = ~(abs(elapsed - clock) > _CLOCK_ROUNDING + 1.5 * error + 0.05)
    if agrees.mean() < _AGREEING_SHARE or not (by_epoch or clock.max() > _LONG_SECONDS):
        return step, seconds, _RATE_ROUNDING / printed
    finer = error < _CLOCK_ROUNDING
    return _differences(table, np.where(finer, elapsed, clock), np.fmin(error, _CLOCK_ROUNDING))


def _differences(table: Table, elapsed: Column, error: Column) -> tuple[Column, Column, Column]:
    step, first, last = table["step"], table["first"] > 0, table["last"] > 0
    which = np.cumsum(first) - 1
    parts = (elapsed[last] - elapsed[first]) / (_PRECISION * error[last])
    parts = np.clip(np.nan_to_num(parts), 1, _MOST_PARTS).astype(int)[which]
    start, end = step[first][which], step[last][which]
    part = np.ceil(parts * (step - start) / np.maximum(end - start, 1))
    ends = first | last | (part != np.roll(part, -1))
    step, elapsed, error, first, last = (c[ends] for c in (step, elapsed, error, first, last))
    # An epoch's first redraw is only a starting point, unless the log has no other.
    took = np.where(first, elapsed, elapsed - before(elapsed))
    seconds = took / np.where(first, step, step - before(step))
    rounding = np.where(first, error, error + before(error)) / abs(took)
    counts = ~first | last
    return step[counts], seconds[counts], rounding[counts]
