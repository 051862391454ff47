import math

import pytest

from pacekeeper.analysis.tuning.footprints import payback
from pacekeeper.analysis.tuning.same_work import (
    LOSS_TOLERANCE,
    loss_note,
    moved_into_pauses,
    other_work,
    uncounted_work,
)
from pacekeeper.checks import Learning
from pacekeeper.recipes import Footprint, Trial
from pacekeeper.run import Measurement, Result, Steps, Workload
from pacekeeper.switches import Switched

EXACT, ROUNDING = LOSS_TOLERANCE[True, False], LOSS_TOLERANCE[False, False]


def launch(loss=2.0, samples=8, repeats=0):
    return Measurement(
        workload=Workload("data loader", (samples, 4), samples=samples),
        learning=Learning((loss, loss, loss)),
        switched=Switched(repeated_tensors=repeats),
    )


@pytest.mark.parametrize(
    ("trial", "tolerance", "said"),
    [
        (launch(2.04), ROUNDING, ""),
        (launch(2.04), EXACT, "its first losses differ by 2%"),
        (launch(3.0), ROUNDING, "its first losses differ by 50%"),
        (launch(samples=4), math.inf, "samples per step 8 → 4"),
        (launch(repeats=1), math.inf, "repeats its batches"),
    ],
)
def test_trial_that_changes_the_work_is_told_from_rounding(trial, tolerance, said):
    why = other_work([launch(), launch()], trial, tolerance)
    assert said in why
    assert bool(why) == bool(said)


def test_script_that_does_not_repeat_its_losses_is_not_judged_by_them():
    base = [launch(2.0), launch(2.5)]
    assert other_work(base, launch(3.0), EXACT) == ""
    assert "not compared" in loss_note(base, launch(3.0), redraws=False)


def test_constant_input_is_no_repeated_batch():
    assert other_work([launch(repeats=1)], launch(repeats=1), EXACT) == ""


@pytest.mark.parametrize(
    ("source", "columns", "said"),
    [
        (None, 2, "35×4 → 35×2"),
        ("override", 2, "leave out --batch-size"),
        (None, 4, ""),
        ("data loader", 2, ""),
    ],
)
def test_smaller_batch_is_not_called_faster_where_nothing_counts_it(source, columns, said):
    step = (Result("step_time", "s", 0.01, (0.01,)),)
    sides = (Measurement(step, workload=Workload(source, (35, size))) for size in (4, columns))
    why = uncounted_work(*sides)
    assert said in why
    assert bool(why) == bool(said)


def test_compiling_pays_once_the_steps_have_won_its_time_back():
    before, after = Footprint(step=0.25), Footprint(step=0.125, compilation=30)
    assert payback(Trial("compile", "faster", (0.5, 0.4, 0.6), before, after)) == (30, 240)
    assert payback(Trial("compile", "slower", (2, 1.5, 3), before, after)) is None


def epochs(step, pauses):
    """Each of 15 timed steps and a paused one."""
    seconds = [each for pause in pauses for each in (*[step] * 15, pause)]
    phases, unknown = (*["timed"] * 15, "paused") * len(pauses), (None,) * len(seconds)
    steps = Steps(tuple(range(len(seconds))), tuple(seconds), *[unknown] * 3, phases, "cuda")
    timed = Result("step_time", "s", step, (step,) * 15 * len(pauses))
    return Measurement(results=(timed,), steps=steps)


@pytest.mark.parametrize(
    ("pauses", "said"),
    [
        ((0.26, 0.36, 0.40), "takes 360 ms instead of 144 ms"),
        ((0.15, 0.16, 0.15), ""),
        ((9.0, 0.14), ""),  # The first evaluation is compiled.
        ((9.0,), ""),
    ],
)
def test_gain_that_routine_pauses_undo_does_not_count(pauses, said):
    why = moved_into_pauses(epochs(0.014, (0.144,) * 3), epochs(0.008, pauses))
    assert said in why
    assert bool(why) == bool(said)
