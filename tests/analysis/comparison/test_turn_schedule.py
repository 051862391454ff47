import random

import pytest

from pacekeeper.analysis.comparison.sequential import Evidence
from pacekeeper.analysis.comparison.turn_schedule import plan_turns
from pacekeeper.comparisons import PairResult


@pytest.mark.parametrize(
    ("on_gpu", "cpu_only", "workers", "shortest", "longest"),
    [
        (False, True, 0, 1, 2),
        (False, False, 0, 2, 6),
        (True, False, 0, 8, 24),
        (False, True, 2, 20, 60),
    ],
)
def test_turns_are_short_only_where_nothing_works_between_them(
    on_gpu, cpu_only, workers, shortest, longest
):
    schedule, dice = plan_turns(0.01, on_gpu, workers, None, cpu_only), random.Random(0)
    turns = {schedule.next_turn(100, dice) for _ in range(1000)}
    assert (min(turns), max(turns)) == (shortest, longest)


@pytest.mark.parametrize(("step_time", "steps"), [(0.001, 750), (0.03, 50), (0.1, 20), (2, 10)])
def test_first_pair_takes_its_steps_by_their_time_unless_they_are_fixed(step_time, steps):
    assert plan_turns(step_time, True, 0, None).steps == steps
    assert plan_turns(step_time, True, 0, 7).steps == 7


def next_steps(step_time, change, error, start_seconds, steady=False, fixed=None, **more):
    first = plan_turns(step_time, True, 0, fixed)
    evidence = Evidence((PairResult(change, error, first.steps),))
    return first.after(evidence, 0.02, start_seconds, steady, **more).steps


def test_noisy_steps_get_more_turns_where_a_launch_is_dear_and_the_change_is_small():
    assert next_steps(0.03, 0.05, 0.03, 20) > 2 * next_steps(0.03, 0.05, 0.03, 2) > 100
    assert next_steps(0.03, 0.5, 0.03, 20) == 50
    assert next_steps(0.03, 0.05, 0.03, 20, fixed=50) == 50


def test_large_change_that_is_wanted_precisely_gets_more_turns_too():
    assert next_steps(0.03, 0.5, 0.03, 20, precision=0.1) > 100


def test_long_steps_get_fewer_than_ten_only_once_no_stall_was_seen():
    assert next_steps(0.6, 0.03, 0.0005, 10, steady=True) == 4
    assert next_steps(0.6, 0.03, 0.0005, 10, steady=False) == 10


def test_sixteen_workers_do_not_make_a_turn_of_half_second_steps_last_a_minute():
    schedule = plan_turns(0.5, True, 16, None)
    assert 0.5 * (schedule.settling + schedule.next_turn(schedule.steps, random.Random(0))) <= 40
