"""Does head need more memory than base, at which line, and does it keep growing?"""

from collections import Counter
from statistics import median

from pacekeeper.analysis.checks.check import (
    NOT_RECORDED,
    Check,
    Launches,
    describe_change,
    describe_limit,
    value_of,
    with_like_caches,
)
from pacekeeper.config import Limits, share_of
from pacekeeper.metrics import PEAK_MEMORY
from pacekeeper.profile import Line
from pacekeeper.run import Failure, Measurement
from pacekeeper.units import quantity

# Without a limit, a rise is pointed out from this share on.
NOTABLE_SHARE = 0.05
# Less is no rise under any limit: a process's memory wobbles, while torch's allocator is exact.
LEAST_ON_HOST, LEAST_ON_GPU = 16 * 2**20, 2 * 2**20
# A line is named if it explains this share of the rise.
_LINE_SHARE = 0.3
# Above this many times the rise, a line's own rise needs a word of explanation.
_BEYOND_THE_RISE = 1.5
# Head's growth in a step is news if it is this many times base's.
_NEW_GROWTH = 2.0

# File, function and text.
_LineKey = tuple[str, str, str]


def check_peak_memory(base: Launches, head: Launches, limits: Limits) -> Check:
    base, head = ([m for m in side if value_of(m, PEAK_MEMORY) > 0] for side in (base, head))
    if not base or not head:
        return Check("peak_memory", NOT_RECORDED)
    on_gpu = _on_gpu(head[-1])
    if on_gpu != _on_gpu(base[-1]):
        return Check("peak_memory", "Not compared, since only one side trained on a GPU.")
    # The compiler itself takes the process's memory, and none of the GPU's to speak of.
    alike = with_like_caches(base, head)
    judged = on_gpu or bool(alike)
    base, head = alike or (base, head)
    peaks = [[value_of(found, PEAK_MEMORY) for found in side] for side in (base, head)]
    before, after = map(median, peaks)
    allowed = share_of(limits.peak_memory) if limits.peak_memory else NOTABLE_SHARE
    clear = judged and min(peaks[1]) - before >= (LEAST_ON_GPU if on_gpu else LEAST_ON_HOST)
    rose = clear and after > before * (1 + allowed)

    where = "on the GPU" if on_gpu else "in the process"
    said = [f"{describe_change(before, after, 'B')} {where}"]
    said[0] += describe_limit(limits.peak_memory, rose)
    if not judged:
        said.append("That is not judged, since only head compiled without a cache")
    problem = f"needs {after / before - 1:,.0%} more memory" if rose else ""
    old, new = (median(m.memory.growth if m.memory else 0 for m in side) for side in (base, head))
    if new:
        too = f", and base's by {quantity(old, 'B')}" if old else ""
        said.append(f"Head's memory grows by {quantity(new, 'B')} with each step{too}")
    if new > _NEW_GROWTH * old and clear and any(found.memory for found in base):
        problem = problem or "needs more memory with each step"
    line, extra = _line_that_grew(base, head, after - before) if rose else (None, 0)
    if line:
        how = "holds {} more at the peak" if on_gpu else "raises the peak by {} more than in base"
        said.append(f"{line.file}:{line.number} {how.format(quantity(extra, 'B'))}")
        said[-1] += ", while other lines need less" * (extra > _BEYOND_THE_RISE * (after - before))
    fails = rose and bool(limits.peak_memory)
    return Check("peak_memory", ". ".join(said) + ".", problem, fails, line)


def out_of_memory(base: Launches, failure: Failure) -> Check:
    """For a head that ran out of memory, where base did not."""
    peak = median(value_of(found, PEAK_MEMORY) for found in base)
    runs = f"Base runs with a peak of {quantity(peak, 'B')}" if peak else "Base runs"
    summary = f"{runs}, and head runs out of memory: {failure.message}"
    return Check("peak_memory", summary, "runs out of memory", fails=True)


def _on_gpu(found: Measurement) -> bool:
    return bool(found.steps and found.steps.clock != "host")


def _line_that_grew(base: Launches, head: Launches, rise: float) -> tuple[Line | None, float]:
    """Lines are matched by their text. A new line may stand for those that its function lost."""
    (before, _), (after, lines) = _by_line(base), _by_line(head)
    if not after or not any(found.memory for found in base):
        return None, 0
    gains = {key: size - before[key] for key, size in after.items()}
    for key in after.keys() - before.keys():
        gains[key] -= sum(n for old, n in before.items() if old not in after and old[:2] == key[:2])
    key = max(gains, key=gains.__getitem__)
    return (lines[key], gains[key]) if gains[key] >= _LINE_SHARE * rise else (None, 0)


def _by_line(side: Launches) -> tuple[Counter[_LineKey], dict[_LineKey, Line]]:
    """The mean bytes of each line over the launches that have any."""
    recorded = [m.memory.allocations for m in side if m.memory and m.memory.allocations]
    sizes: Counter[_LineKey] = Counter()
    lines: dict[_LineKey, Line] = {}
    for each in (each for allocations in recorded for each in allocations):
        key = each.line.file, each.line.function, each.line.text
        sizes[key] += each.bytes // len(recorded)
        lines.setdefault(key, each.line)
    return sizes, lines
