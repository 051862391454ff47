"""The interval over pairs of launches and its stopping rule, by seeded simulation."""

import math
import random
from dataclasses import replace
from itertools import pairwise

import pytest

from pacekeeper.analysis.comparison.sequential import Evidence
from pacekeeper.analysis.comparison.verdicts import judge
from pacekeeper.comparisons import PairResult


def pairs_of(*percents, error=0.02, gpu_bound=False):
    return tuple(PairResult(math.log1p(p / 100), error, 50, gpu_bound) for p in percents)


def reach(pairs, history=()):
    estimate = Evidence(pairs, history).estimate
    return estimate.high - estimate.ratio


def test_three_host_bound_pairs_near_30_percent_are_slower_within_half_of_that():
    pairs = pairs_of(28.3, 34.0, 26.5)
    assert judge(Evidence(pairs).estimate, 0.02) == "slower"
    assert reach(pairs) < 0.148


def test_three_gpu_bound_pairs_near_3_percent_are_known_within_a_point():
    pairs = pairs_of(2.9, 2.7, 2.6, error=0.0005, gpu_bound=True)
    assert judge(Evidence(pairs).estimate, 0.02) == "slower"
    assert reach(pairs) < 0.01


def test_three_noisy_doublings_are_slower_however_steady_their_steps():
    assert judge(Evidence(pairs_of(144, 117, 150, error=0)).estimate, 0.02) == "slower"


def test_interval_narrows_as_agreeing_pairs_come_in_and_widens_with_one_that_disagrees():
    pairs = pairs_of(*[8.9, 6.4, 8.3, 5.1] * 3)
    reaches = [reach(pairs[:count]) for count in range(1, 13)]
    assert all(later < earlier for earlier, later in pairwise(reaches))
    assert reach(pairs[:4] + pairs_of(-10)) > reaches[3]


def test_noisy_steps_and_a_noisy_history_widen_it_and_a_quiet_history_narrows_it():
    steady = pairs_of(5, 5, 5, error=0.001)
    assert reach(pairs_of(5, 5, 5, error=0.03)) > 3 * reach(steady)
    assert reach(steady, (pairs_of(-6, 1, 7, error=0.001),) * 3) > 3 * reach(steady)
    assert reach(steady) / 2 <= reach(steady, (steady,) * 10) < reach(steady)


def disturbed(*percents):
    pairs = pairs_of(*percents, error=0.005, gpu_bound=True)
    return tuple(replace(pair, in_turns=False, disturbed=True) for pair in pairs)


@pytest.mark.parametrize("percents", [(-75.7,), (-67.8, -60), (-50, -75, -30)])
def test_other_jobs_that_end_between_two_launches_are_no_speed_up(percents):
    assert judge(Evidence(disturbed(*percents)).estimate, 0.02) == "unsure"


def test_disturbed_pair_in_turns_needs_a_second_one():
    pair = replace(disturbed(-63)[0], in_turns=True)
    assert judge(Evidence((pair,)).estimate, 0.02) == "unsure"
    assert judge(Evidence((pair, pair)).estimate, 0.02) == "faster"


def test_idle_job_on_the_gpu_does_not_prevent_a_verdict():
    assert judge(Evidence(disturbed(5.2, 4.9, 5.0)).estimate, 0.02) == "slower"


def test_one_or_two_wild_pairs_give_no_verdict():
    for pairs in (pairs_of(40, error=0), pairs_of(12, 12, error=0), pairs_of(40, 0, error=0)):
        assert judge(Evidence(pairs).estimate, 0.02) == "unsure"


def two_speeds(dice, gap):
    return gap * ((dice.random() < 0.3) - (dice.random() < 0.3))


@pytest.mark.parametrize("pair_seconds", [10, 25])
@pytest.mark.parametrize(
    "luck",
    [
        lambda dice, number: dice.gauss(0, 0.04),
        lambda dice, number: two_speeds(dice, 0.06),
        lambda dice, number: dice.gauss(0, 0.2) * (dice.random() < 0.1),
        lambda dice, number: 0.3 * 0.3**number,
    ],
    ids=["noisier than its history", "two speeds", "wild pairs", "warming cache"],
)
def test_identical_code_is_called_different_in_at_most_1_percent(luck, pair_seconds):
    dice, wrong, tries, history = random.Random(0), 0, 600, (pairs_of(0, 0, 0, error=0),)
    for _ in range(tries):
        pairs = ()
        for number in range(max(5, 100 // pair_seconds)):
            pairs += (PairResult(luck(dice, number) + dice.gauss(0, 0.002), 0.002, 50),)
            if Evidence(pairs, history).is_settled(0.02, (number + 2) * pair_seconds):
                break
        wrong += judge(Evidence(pairs, history).estimate, 0.02) in ("slower", "faster")
    assert wrong <= 0.01 * tries


def test_pairs_that_are_said_to_be_needed_do_settle_it():
    pattern = pairs_of(3, 7, 5)
    needed = Evidence(pattern).pairs_needed(0.02)
    assert judge(Evidence(pattern).estimate, 0.02) == "unsure"
    assert judge(Evidence((pattern * 20)[:needed]).estimate, 0.02) == "slower"
    assert Evidence(pairs_of(1, 2, 3)).pairs_needed(0.02001) is None
