"""`collect` compares neighbouring commits that look different, on scripts with stated times."""

import subprocess
import sys

import pytest

from pacekeeper.app.services.follow_up import FollowUpRequest, follow_up
from pacekeeper.app.services.target import Selection
from pacekeeper.collectors.checkout.variant import Variant
from pacekeeper.progress import SILENT
from pacekeeper.storage.git.repository import Repository
from pacekeeper.storage.journal.files import Journal
from scripts import numbered_launch, paced

CONFIG = '[probes.train]\ncommand = "python train.py"\nsteps = 5\n'
IN_TURNS = "'PACEKEEPER_TURNS' in os.environ"


def history(project, seen, true, before=""):
    """Throughputs: those that a launch of `collect` finds, and those that a comparison finds."""
    project.commit({"pacekeeper.toml": CONFIG})
    return [
        project.commit({"train.py": paced(f"8 / ({b} if {IN_TURNS} else {a})", before=before)})
        for a, b in zip(seen, true, strict=True)
    ]


def collect(project, shas, *options):
    return project.run("collect", f"{shas[0]}~..main", "--no-control", *options)


def follow_up_at_leisure(project, shas):
    """As `collect` does it, but with time to spare on a busy machine."""
    repository = Repository(project.root)
    target = Selection(project.root, project.store).target(repository)
    variants = tuple(Variant(repository.commits(sha)[0]) for sha in shas)
    follow_up(FollowUpRequest(target, variants, budget=600), project.runs()[0].machine, SILENT)


def compared(project, shas):
    journal = Journal(project.store)
    made = [each for name in sorted(journal.names()) for each in journal.read(name).settlements]
    return [(shas.index(settlement.head), settlement.verdict) for settlement in made]


def flagged(project, shas):
    return {shas.index(change["commit"]): change for change in project.json("changes")}


def test_noisy_history_leads_to_its_three_true_steps_and_nothing_is_compared_twice(project):
    seen = [108, 118, 101, 67, 61, 65, 59, 40, 36, 46, 56, 16, 15, 20, 21, 19]
    shas = history(project, seen, [110] * 3 + [63] * 4 + [44] * 4 + [19] * 5)
    collect(project, shas, "--no-follow-up")
    assert (set(flagged(project, shas)), compared(project, shas)) == ({11}, [])
    follow_up_at_leisure(project, shas)
    changes, made = flagged(project, shas), compared(project, shas)
    assert set(changes) == {3, 7, 11}
    assert made[:2] == [(3, "slower"), (7, "slower")]
    assert (changes[7]["ratio"], changes[7]["confirmed"]) == (pytest.approx(44 / 63), True)
    assert "pairs of launches of 5 steps, in turns" in project.run("changes").stdout
    assert "43% slower" in project.run("diff", shas[6], shas[7], status=1).stdout
    project.run("report", "--output", page := project.root.parent / "report.html")
    assert "Confirmed: +43.2% in time" in page.read_text()
    follow_up_at_leisure(project, shas)
    assert compared(project, shas) == made


def test_users_own_comparison_of_neighbours_counts_in_the_history(project):
    shas = history(project, [100, 140, 70, 95, 93, 130], [100] * 4 + [80] * 2)
    project.run("compare", shas[3], shas[4], status=1)
    assert compared(project, shas) == []
    collect(project, shas, "--no-follow-up")
    assert "25% slower" in project.run("diff", shas[3], shas[4], status=1).stdout
    project.run("compare", shas[2], shas[4], status=1)
    project.run("compare", shas[4], shas[3])
    project.run("compare", shas[3], shas[4], "--head-env", "X=1", status=1)
    assert (flagged(project, shas), compared(project, shas)) == ({}, [])
    project.run("compare", shas[3], shas[4], status=1)
    project.run("compare", shas[0], shas[1])
    (change,) = project.json("changes")
    assert (change["commit"], change["ratio"]) == (shas[4], pytest.approx(0.8))
    assert change["confirmed"] and "looked different" not in project.run("changes").stdout


def test_noisy_steps_that_the_detector_takes_for_a_drift_are_followed_up(project):
    seen = [73, 98, 112, 68, 57, 59, 57, 38, 32, 33, 35, 20, 18, 22, 18, 19]
    shas = history(project, seen, [105] * 3 + [60] * 4 + [35] * 4 + [19] * 5)
    collect(project, shas, "--no-follow-up")
    assert set(flagged(project, shas)) == {12}
    follow_up_at_leisure(project, shas)
    assert set(flagged(project, shas)) == {3, 7, 11}


def test_step_that_a_noisy_launch_put_one_commit_off_moves_to_its_commit(project):
    shas = history(project, [100] * 4 + [50] * 3, [100] * 5 + [50] * 2)
    collect(project, shas, "--no-follow-up")
    assert set(flagged(project, shas)) == {4}
    follow_up_at_leisure(project, shas)
    assert compared(project, shas) == [(4, "same"), (5, "slower")]
    assert set(flagged(project, shas)) == {5}


def test_slowdown_that_a_slow_launch_before_it_made_look_faster_is_not_ruled_out(project):
    shas = history(project, [91] * 4 + [100] * 2, [110] * 4 + [100] * 2)
    collect(project, shas, "--no-follow-up")
    follow_up_at_leisure(project, shas)
    assert compared(project, shas)[0] == (4, "slower")


def test_speed_up_is_dropped_once_noisy_pairs_rule_it_out_on_its_own_side(project):
    shas = history(project, [100] * 6, [100] * 6)
    step = f"0.08 * ((1, 1.12)[launch % 2] if {IN_TURNS} else 0.7)"
    # With one counter for both commits, either could get all the slow launches of a comparison.
    for name in ("first", "second"):
        (counter := project.root.parent / name).mkdir()
        shas.append(project.commit({"train.py": paced(step, before=numbered_launch(counter))}))
    collect(project, shas, "--no-follow-up")
    assert set(flagged(project, shas)) == {6}
    follow_up_at_leisure(project, shas)
    assert (compared(project, shas)[0], flagged(project, shas)) == ((6, "same"), {})
    assert sum(run.commit.sha == shas[5] and not run.in_series for run in project.runs()) <= 6


def test_collect_follows_up_a_noisy_launch_once_although_it_differs_twice(project):
    # One launch waits before its first step, which earns the follow-up time at no cost in CPU.
    shas = history(project, [100, 100, 100, 60, 100, 100], [100] * 6)
    wait = f"if not {IN_TURNS}: time.sleep(20)"
    shas.append(project.commit({"train.py": paced("0.08", before=wait)}))
    assert "Not the code" in collect(project, shas).stdout
    assert [verdict for _, verdict in compared(project, shas)] == ["same"]
    assert project.json("changes") == []
    assert "a comparison ruled that out: +0.0% in time" in project.run("changes").stdout


def test_level_history_is_not_followed_up_and_loads_no_database(project):
    shas = history(project, values := [100, 100.4, 99.7, 100.2, 99.9, 100.1], values)
    command = [sys.executable, "-X", "importtime", "-m", "pacekeeper.app", "collect"]
    done = subprocess.run(
        [*command, f"{shas[0]}~..main", "--no-control"],
        cwd=project.root,
        capture_output=True,
        text=True,
        check=True,
    )
    assert "step_chances" in done.stderr and "duckdb" not in done.stderr
    assert len(project.runs()) == len(shas)
