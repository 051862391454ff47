"""Which steps in a series are worth a follow-up."""

import pytest

from pacekeeper.analysis.comparison.verdicts import Estimate
from pacekeeper.analysis.regressions.changes import find_changes
from pacekeeper.analysis.regressions.findings import Finding
from pacekeeper.analysis.regressions.suspects import Suspect, find_suspects, operators_of
from pacekeeper.metrics import METRICS
from pacekeeper.profile import Operator, Profile
from pacekeeper.series import Point, Series
from projects import made_up_commit


def series(metric, values):
    points = [Point(str(place), value) for place, value in enumerate(values)]
    return Series("train", "project", {}, metric, METRICS[metric].unit, "box", points)


def unprofiled(point):
    return {}


def running(**seconds):
    rows = (Operator(name, name, "forward", 0, 0, 1, each) for name, each in seconds.items())
    return operators_of(Profile(operators=tuple(rows)))


def suspects_in(throughputs, operators_at):
    one = series("throughput", throughputs)
    findings = [Finding(c, made_up_commit(int(c.first.sha)), 0, ()) for c in find_changes([one])]
    collected = {point.sha for point in one.points}
    found = find_suspects([one], findings, [], collected, 0.02, operators_at)
    return [int(suspect.first.sha) for suspect in found]


def test_flagged_rise_in_memory_does_not_pass_for_a_flagged_slowdown():
    times = series("step_time", [0.1, 0.102, 0.099, 0.101, 0.15, 0.152, 0.149, 0.151])
    memory = series("peak_memory", [2**30] * 4 + [2**31] * 4)
    findings = [Finding(change, made_up_commit(4), 0, ()) for change in find_changes([memory])]
    assert [finding.change.first.sha for finding in findings] == ["4"]
    suspects = find_suspects([times, memory], findings, [], set("01234567"), 0.02, unprofiled)
    assert [suspect.first.sha for suspect in suspects] == ["4"]
    (alone,) = find_suspects([times], [], [], set("01234567"), 0.02, unprofiled)
    assert suspects[0].promise == alone.promise


# A slow launch has put the step of commit 3 at commit 2.
ONE_EARLY = [131, 121, 77, 73, 55, 54, 67, 43, 46, 45, 44, 18, 17, 18, 17, 18]


def test_commit_that_runs_other_operators_is_compared_beside_a_flag_that_looks_sure():
    def operators_at(point):
        return running(mm=5, **{"softmax" if int(point.sha) >= 3 else "attention": 1})

    assert 3 not in suspects_in(ONE_EARLY, unprofiled)
    assert 3 in suspects_in(ONE_EARLY, operators_at)
    assert suspects_in([100, 101, 99, 100, 102, 100, 99, 101], operators_at) == []


def test_operators_that_always_differ_or_are_unknown_or_tiny_favour_no_commit():
    usual = suspects_in(ONE_EARLY, unprofiled)
    assert suspects_in(ONE_EARLY, lambda point: running(**{point.sha: 1})) == usual
    assert suspects_in(ONE_EARLY, lambda p: running(mm=1) if p.sha != "2" else {}) == usual
    assert suspects_in(ONE_EARLY, lambda p: running(mm=99, **{str(int(p.sha) >= 3): 1})) == usual


@pytest.mark.parametrize(
    ("looks", "interval", "ruled_out"),
    [
        (0.72, (0.9, 1.25), True),
        (0.72, (0.8, 1.1), False),
        (1.44, (0.7, 1.15), True),
        (1.44, (0.9, 1.25), False),
    ],
)
def test_step_is_ruled_out_by_the_end_of_the_interval_on_its_own_side(looks, interval, ruled_out):
    one = series("step_time", [1, looks])
    assert Suspect(one, *one.points, looks, 1).is_ruled_out(Estimate(1.03, *interval)) == ruled_out
