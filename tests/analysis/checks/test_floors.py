"""When a rise in memory or start-up counts, between two sides and along a history."""

from dataclasses import replace

import pytest

from pacekeeper.analysis.checks.peak_memory import check_peak_memory
from pacekeeper.analysis.checks.start_up import check_start_up
from pacekeeper.analysis.regressions.changes import find_changes
from pacekeeper.analysis.runs.memory_growth import growth_per_step
from pacekeeper.checks import Allocation, Memory, StartUp
from pacekeeper.config import Limits
from pacekeeper.metrics import METRICS
from pacekeeper.profile import Line
from pacekeeper.run import Measurement, Result
from pacekeeper.series import Point, Series

MIB = 2**20
LIMITS = Limits(peak_memory="10%", time_to_first_step="50%")


def peaks(*mebibytes):
    return [Measurement((Result("peak_memory", "B", each * MIB),)) for each in mebibytes]


def starts(*seconds, **parts):
    start_up = StartUp(**parts) if parts else None
    return [
        Measurement((Result("time_to_first_step", "s", s),), start_up=start_up) for s in seconds
    ]


@pytest.mark.parametrize(
    ("check", "base", "head", "said"),
    [
        (check_peak_memory, peaks(319), peaks(434), "319 MiB → 434 MiB (+36%)"),
        (check_start_up, starts(12), starts(27), "12.0 s → 27.0 s (+125%)"),
    ],
)
def test_rise_is_reported_without_a_limit_and_fails_only_over_one(check, base, head, said):
    reported = check(base, head, Limits())
    assert not reported.ok and not reported.fails and said in reported.summary
    assert check(base, head, LIMITS).fails
    assert check(base, head, Limits("200%", "200%")).ok
    assert check(head, base, LIMITS).ok


@pytest.mark.parametrize(
    ("base", "head"), [((20,), (30,)), ((300, 300, 300), (305, 340, 345)), ((300,), (0,))]
)
def test_wobble_in_memory_is_no_rise(base, head):
    assert check_peak_memory(peaks(*base), peaks(*head), LIMITS).ok


@pytest.mark.parametrize(
    ("base", "head"),
    [
        (starts(0.1), starts(0.6)),
        (starts(5, 5, 5), starts(20, 19, 5.2)),
        (starts(3, 6, 6), starts(6, 6, 6)),
        (starts(5, imports=3), starts(11, imports=8, kept_waiting=6)),
        (starts(9, 9, compilation=4), starts(45, 45, compilation=40, cold_cache=True)),
    ],
    ids=["short", "first launches cold", "lucky base", "busy machine", "cold compiler cache"],
)
def test_noise_in_the_start_up_is_no_rise(base, head):
    assert check_start_up(base, head, LIMITS).ok


@pytest.mark.parametrize(("grown", "is_explained"), [(100, False), (300, True)])
def test_line_that_grew_by_more_than_the_peak_is_explained(grown, is_explained):
    def side(peak, size):
        line = Allocation(Line("train.py", 3, text="optimizer.step()"), size * MIB)
        return [replace(peaks(peak)[0], memory=Memory(allocations=(line,)))]

    summary = check_peak_memory(side(600, 10), side(700, 10 + grown), Limits()).summary
    assert f"train.py:3 raises the peak by {grown} MiB" in summary
    assert ("other lines need less" in summary) == is_explained


def test_compilation_that_base_does_not_have_counts():
    check = check_start_up(starts(5, imports=3), starts(25, imports=3, compilation=20), LIMITS)
    assert check.fails
    assert "imports 3.0 → 3.0 s, set-up 2.0 → 2.0 s, compilation 0.0 → 20.0 s" in check.summary


def test_memory_must_rise_in_both_halves_of_a_run_to_be_growing():
    steps = (1, 4, 8, 16, 32, 53)
    assert growth_per_step([(step, step * MIB) for step in steps], False) == MIB
    assert growth_per_step([(step, min(step, 16) * MIB) for step in steps], False) == 0


def flagged(**values):
    family = [
        Series("train", "project", {}, metric, METRICS[metric].unit, "box", points)
        for metric, column in values.items()
        for points in [[Point(str(place), value) for place, value in enumerate(column)]]
    ]
    return sorted((c.series.metric, int(c.first.sha), c.regression) for c in find_changes(family))


def test_lasting_shifts_are_flagged_along_a_history():
    memory, start = [319 * MIB] * 6 + [434 * MIB] * 3, [12, 12.4, 11.8, 12.1, 27, 26, 28, 27, 27]
    assert flagged(peak_memory=memory, time_to_first_step=start) == [
        ("peak_memory", 6, True),
        ("time_to_first_step", 4, True),
    ]


@pytest.mark.parametrize(
    "values",
    [
        {"time_to_first_step": [5] * 8 + [30]},
        {"time_to_first_step": [30] + [5] * 8},
        {"time_to_first_step": [0.2] * 5 + [0.7] * 5},
        {"peak_memory": [20 * MIB] * 5 + [28 * MIB] * 5},
        {"peak_memory": [2000 * MIB] * 5 + [2060 * MIB] * 5},
        {"learning_parameters": [900, 900, 100], "other_parameters": [0, 0, 0]},
        {"learning_parameters": [900, 900, 900], "other_parameters": [0, 0, 9000]},
    ],
)
def test_cold_caches_small_shifts_and_other_models_are_not_flagged(values):
    assert flagged(**values) == []


def test_commit_that_stops_learning_is_flagged_and_not_as_faster():
    found = flagged(
        step_time=[0.1] * 5 + [0.05] * 5 + [0.1] * 5,
        learning_parameters=[900] * 5 + [0] * 5 + [900] * 5,
        other_parameters=[0] * 5 + [900] * 5 + [0] * 5,
    )
    assert found == [("learning_parameters", 5, True), ("learning_parameters", 10, False)]
