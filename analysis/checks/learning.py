"""Does head still learn: is its loss finite, and do its parameters get gradients?"""

import math

from pacekeeper.analysis.checks.check import NOT_RECORDED, Check, Launches
from pacekeeper.analysis.comparison.run_differences import workload_differences
from pacekeeper.checks import Learning
from pacekeeper.config import Limits
from pacekeeper.run import Workload

_ACCEPT = "If that is on purpose, give --allow-frozen, or set allow_frozen = true under [limits]"
_SAME_LOSS = 1e-6


def check_learning(base: Launches, head: Launches, limits: Limits) -> Check:
    """Every launch of head must show a fault, so that one unlucky seed fails nothing."""
    old, new = _recorded(base), _recorded(head)
    if not old or not new:
        return Check("learning", NOT_RECORDED)
    before, after = old[-1], new[-1]
    if all(each.diverged for each in new) and not any(each.diverged for each in old):
        what = "weights became NaN" if after.loss_is_finite else "loss is not finite"
        return _stopped(f"its {what}", f"Head's {what}. {_losses(before, after)}")
    if all(each.idle_optimizer for each in new) and not any(each.idle_optimizer for each in old):
        return _stopped("its optimizer never steps", "Head makes an optimizer and never steps it.")
    counts = " → ".join(dict.fromkeys(map(_count, (before, after))))
    summary = f"Parameters that get a gradient: {counts}." if before.trained + after.trained else ""
    if not all(has_stopped(_counts(before), _counts(each)) for each in new):
        return Check("learning", f"{summary} {_losses(before, after)}".strip() or NOT_RECORDED)
    if not after.trained:
        return _stopped("no parameter gets a gradient", summary)
    if limits.allow_frozen:
        return Check("learning", f"{summary} Freezing them is accepted.")
    problem = "stopped training most of its parameters"
    return Check("learning", f"{summary} {_ACCEPT}.", problem, fails=True)


def has_stopped(before: tuple[float, float], after: tuple[float, float]) -> bool:
    """Each side is its numbers of trained and of other parameters.

    Those that are no longer trained must still be there, or the model has only become smaller.
    """
    lost = before[0] - after[0]
    return 2 * lost > before[0] and (not after[0] or 2 * (after[1] - before[1]) > lost)


def numerics_note(base: Launches, head: Launches) -> str | None:
    """Only where base repeats its losses exactly, as a seeded and deterministic script does.

    Another batch or model has other losses with the same numerics.
    """
    old, new = ([each.losses for each in _recorded(side)] for side in (base, head))
    if len(old) < 2 or len(set(old)) > 1 or not new:
        return None
    before, after = (side[-1].workload or Workload() for side in (base, head))
    if workload_differences(before, after) or before.input_shape != after.input_shape:
        return None
    differences = [_first_difference(old[0], losses) for losses in new]
    if not all(differences):
        return None
    return f"Base's launches repeat their losses, so the numerics changed: {differences[-1]}."


def _stopped(why: str, summary: str) -> Check:
    return Check("learning", summary.strip(), f"stopped learning: {why}", fails=True)


def _first_difference(old: tuple[float | None, ...], new: tuple[float | None, ...]) -> str | None:
    for step, (a, b) in enumerate(zip(old, new, strict=False), 1):
        if a is not None and b is not None and not math.isclose(a, b, rel_tol=_SAME_LOSS):
            return f"the loss of step {step} is {b:.7g} in head, and {a:.7g} in base"
    return None


def _recorded(side: Launches) -> list[Learning]:
    return [found.learning for found in side if found.learning]


def _counts(learning: Learning) -> tuple[int, int]:
    return learning.trained, learning.untrained


def _count(learning: Learning) -> str:
    return f"{learning.trained:,} of {learning.trained + learning.untrained:,}"


def _losses(before: Learning, after: Learning) -> str:
    if not before.losses or not after.losses:
        return ""
    sides = (
        ", ".join("not finite" if loss is None else f"{loss:.4g}" for loss in side.losses)
        for side in (before, after)
    )
    return f"First losses: {' → '.join(dict.fromkeys(sides))}."
