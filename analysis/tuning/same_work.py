"""Whether a trial still does the script's work. All launches of `tune` have the same seed."""

import math
from statistics import median_low

from pacekeeper.analysis.checks.check import Launches
from pacekeeper.analysis.checks.learning import check_learning
from pacekeeper.analysis.proof.workload import workload_change
from pacekeeper.analysis.runs.step_times import mean_step, timed_steps
from pacekeeper.config import Limits
from pacekeeper.run import Measurement, Workload
from pacekeeper.units import quantity

# Kernels that add in no fixed order move the first losses of equal launches by less than this.
_REPEATS, _EQUAL = 1e-3, 1e-6
# How far the first losses may move, by whether a switch is exact and whether it draws other random
# numbers. Other samples may have any loss.
LOSS_TOLERANCE = {
    (True, False): 0.005,
    (False, False): 0.05,
    (False, True): 0.25,
    (True, True): math.inf,
}


def stopped_learning(base: Launches, trial: Measurement, limits: Limits) -> str:
    check = check_learning(base, [trial], limits)
    return f"It {check.problem}." if check.fails else ""


def other_work(base: Launches, trial: Measurement, loss_tolerance: float) -> str:
    """What a switch has changed, in a sentence. Empty if nothing."""
    before, after = (found.workload or Workload() for found in (base[-1], trial))
    # Without a third side, the input's shape is left out. It may differ from batch to batch.
    if change := workload_change(before, after, Workload()):
        return f"With it, {change}."
    if _repeats(trial) > max(map(_repeats, base)):
        return (
            "With it, the loader repeats its batches: each worker has the same data, or a copy of "
            "one random generator."
        )
    if (gap := loss_gap(base, trial)) and gap > loss_tolerance:
        return f"Under the same seed, its first losses differ by {_percent(gap)}."
    return ""


def moved_into_pauses(base: Measurement, trial: Measurement) -> str:
    """A verdict leaves out steps with a checkpoint, and a loader's restart may fall into those."""
    (before, _), (after, share) = map(_routine_pause, (base, trial))
    gain = mean_step(base) - mean_step(trial) if before and after else 0.0
    if not 0 < gain / 2 < (after - before) * share:
        return ""
    return (
        "With it, a step with an evaluation or a checkpoint takes "
        f"{quantity(after, 's')} instead of {quantity(before, 's')}, which undoes much of the gain."
    )


def _routine_pause(found: Measurement) -> tuple[float, float]:
    """The median of its paused steps if they recur, and how many there are for each timed one."""
    steps = zip(found.steps.seconds, found.steps.phase, strict=True) if found.steps else ()
    pauses = [seconds for seconds, phase in steps if phase == "paused"]
    return (median_low(pauses), len(pauses) / len(timed_steps(found))) if pauses[1:] else (0, 0)


def uncounted_work(base: Measurement, trial: Measurement) -> str:
    """Without a count that follows the input, the smallest batch would look the fastest."""
    before, after = (found.workload or Workload() for found in (base, trial))
    is_counted = after.token_source or after.count_source not in (None, "override")
    shapes = [each.input_shape for each in (before, after) if each.input_shape]
    if is_counted or len(set(shapes)) < 2:
        return ""
    old, new = ("×".join(map(str, shape)) for shape in shapes)
    steps = " → ".join(quantity(mean_step(found), "s") for found in (base, trial))
    why = "leave out --batch-size" if after.count_source else "give StepTimer.step() the samples"
    return (
        f"Its input is {old} → {new} and its step {steps}, but the sample count does not follow "
        f"the input. For a verdict, {why}."
    )


def loss_gap(base: Launches, trial: Measurement) -> float | None:
    """As a share of base's losses. None where base's own launches do not repeat theirs."""
    own = [_gap(base[-1], other) for other in base[:-1]]
    return None if any(gap is None or gap > _REPEATS for gap in own) else _gap(base[-1], trial)


def loss_note(base: Launches, trial: Measurement, redraws: bool) -> str:
    gap = loss_gap(base, trial)
    if gap is None:
        return "The first losses were not compared: the script does not repeat them under one seed."
    if gap <= _EQUAL:
        return "The first losses are equal."
    why = ", since it may draw other random numbers" if redraws and gap > _REPEATS else ""
    return f"The first losses differ by {_percent(gap)}{why}."


def _gap(one: Measurement, other: Measurement) -> float | None:
    losses = (found.learning.losses if found.learning else () for found in (one, other))
    both = [(a, b) for a, b in zip(*losses, strict=False) if a is not None and b is not None]
    size = sum(abs(a) for a, _ in both)
    return sum(abs(a - b) for a, b in both) / size if size else None


def _repeats(found: Measurement) -> int:
    return found.switched.repeated_tensors if found.switched else 0


def _percent(share: float) -> str:
    return f"{float(f'{100 * share:.2g}'):,g}%"
