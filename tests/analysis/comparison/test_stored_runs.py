from dataclasses import replace

import pytest

from histories import COMMITS, SHAS, History
from pacekeeper.analysis.comparison.stored_runs import compare_stored
from pacekeeper.storage.journal.files import Journal
from projects import made_up_commit, made_up_run


def test_identical_files_with_different_times_are_unsure():
    base, head = ([made_up_run(made_up_commit(n), {"step_time": 1.0 + n})] for n in (0, 1))
    assert compare_stored(base, head, 0.02)[0].verdict == "slower"
    (comparison,) = compare_stored(base, head, 0.02, same_files=True)
    assert (comparison.verdict, comparison.estimate.low) == ("unsure", 1)
    assert "comes from the machine" in comparison.notes[-1]


def test_disturbed_launch_is_named_until_an_undisturbed_one_replaces_it():
    base, quiet, slow = (
        made_up_run(made_up_commit(n), {"step_time": seconds})
        for n, seconds in ((0, 1.0), (1, 2.0), (1, 5.0))
    )
    slow = replace(slow, measurement=slow.measurement.with_note("Busy.", "busy cores"))
    assert "from head's launch" in compare_stored([base], [slow], 0.02)[0].notes[0]
    assert "from head's launch" not in str(compare_stored([base], [slow, quiet], 0.02)[0].notes)


def launches(index, times, disturbed):
    runs = [made_up_run(COMMITS[index], {"step_time": seconds}) for seconds in times]
    note = "Busy." * disturbed
    return [replace(r, measurement=r.measurement.with_note(note, "busy cores")) for r in runs]


@pytest.mark.parametrize(
    ("fast", "slow", "disturbed", "is_sure"),
    [
        ([1], [2], "slow", False),
        ([1], [2], "fast slow", False),
        ([1, 1.01, 1, 1.01, 1], [2], "slow", False),
        ([1, 1.01, 1], [2, 2.01, 2], "slow", False),
        ([1], [2], "fast", True),
        ([1], [10], "slow", True),
        ([1, 1.1, 1], [2, 2.2, 2], "fast slow", True),
    ],
)
def test_difference_that_a_disturbance_could_make_is_unsure(fast, slow, disturbed, is_sure):
    fast, slow = launches(0, fast, "fast" in disturbed), launches(1, slow, "slow" in disturbed)
    verdicts = [compare_stored(*sides, 0.02)[0].verdict for sides in ((fast, slow), (slow, fast))]
    assert verdicts == (["slower", "faster"] if is_sure else ["unsure", "unsure"])


def test_diff_of_a_disturbed_launch_passes_and_says_how_to_settle_it(tmp_path):
    history, runs = History(tmp_path), launches(0, [1], False) + launches(1, [2], True)
    Journal(tmp_path).add_runs(runs)
    for names in SHAS[:2], [run.id for run in runs]:
        text = "".join(history.run("diff", *names))
        assert "is unsure" in text and "from head's launch" in text and "pacekeeper compare" in text
