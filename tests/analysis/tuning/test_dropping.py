import math

import pytest

from pacekeeper.analysis.comparison.sequential import Evidence
from pacekeeper.analysis.tuning.dropping import why_dropped
from pacekeeper.comparisons import PairResult


def dropped(ratios, room=8, to_beat=1, promised=0):
    pairs = (
        PairResult(log_ratio=math.log(ratio), error=0.02, steps=50, in_turns=True, gpu_bound=False)
        for ratio in ratios
    )
    return why_dropped(Evidence(tuple(pairs)), 0.02, to_beat, room, promised)


@pytest.mark.parametrize("ratios", [[1.2], [0.9, 1.02], [0.5, 0.5, 0.5], [0.85, 0.95, 0.9]])
def test_trial_that_may_still_gain_goes_on(ratios):
    assert dropped(ratios) == ""


@pytest.mark.parametrize("ratios", [[1.3], [1.0, 0.99]])
def test_trial_without_gain_is_dropped(ratios):
    assert dropped(ratios).endswith("with no gain.")


def test_value_must_beat_the_best_so_far():
    assert dropped([0.7, 0.7], to_beat=0.6).endswith("no gain over the best value.")


def test_gain_lost_in_noise_is_followed_only_with_time_to_settle_it():
    ratios = [0.9, 1.03, 0.95]
    assert "needs a larger --budget" in dropped(ratios, room=8)
    assert dropped(ratios, room=100) == ""


def test_faster_kernels_that_fall_far_short_of_their_promise_are_dropped_after_two_pairs():
    assert "launching the kernels" in dropped([0.94, 0.9], promised=0.6)
    assert dropped([0.94], promised=0.6) == dropped([0.94, 0.9], promised=0.2) == ""
