"""What the pages are made of, without a browser."""

import csv
import dataclasses
import json
import subprocess
import sys

import altair
import pytest

from histories import COMMITS, SHAS, History
from pacekeeper.analysis.runs.step_times import timeline_of
from pacekeeper.app.dashboard.charts.commit_axis import CommitAxis
from pacekeeper.app.dashboard.charts.steps import in_order
from pacekeeper.app.dashboard.charts.trend import trend
from pacekeeper.app.dashboard.readings import Readings
from pacekeeper.app.dashboard.server import address_of
from pacekeeper.app.dashboard.views import findings, labels, panels
from pacekeeper.app.dashboard.views.links import PageLinks
from pacekeeper.app.dashboard.views.tables import as_csv
from pacekeeper.app.render.commit_links import commit_address
from pacekeeper.app.services.regressions import ChangesRequest
from pacekeeper.app.services.snapshot import Snapshot
from pacekeeper.errors import PacekeeperError
from pacekeeper.history import Sighting
from pacekeeper.run import Measurement, Result, Steps, Workload
from pacekeeper.storage.git.repository import Repository
from pacekeeper.storage.journal.files import Journal
from projects import START, made_up_commit, made_up_run, store_line


def test_spreadsheet_runs_no_cell_and_numbers_stay_numbers():
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", "  =1", "\uff1d1"]
    text = as_csv(["=name"], [[*formulas, "a;=1", -1.5, float("nan"), "µ"]]).decode("utf-8-sig")
    header, row = csv.reader(text.splitlines(keepends=True))
    assert header == ["'=name"]
    assert row == [*(f"'{formula}" for formula in formulas), "a;=1", "-1.5", "", "µ"]
    assert '"a;=1",-1.5' in text


@pytest.mark.parametrize(
    ("remote", "address"),
    [
        ("git@github.com:a/b.git", "https://github.com/a/b/commit/abc"),
        (
            "https://***@git.example.org:8443/a/b/c/",
            "https://git.example.org:8443/a/b/c/commit/abc",
        ),
        ("ssh://git@git.example.org:2222/a/b.git", "https://git.example.org/a/b/commit/abc"),
        ("git@bitbucket.org:a/b.git", "https://bitbucket.org/a/b/commits/abc"),
        ("/srv/git/b.git", None),
        ("../b.git", None),
        ("javascript://a.b/%0aalert(1)", None),
        (None, None),
    ],
)
def test_commit_is_linked_to_its_host(remote, address):
    assert commit_address(remote, "abc") == address


def test_long_series_is_thinned_without_losing_its_spike_or_its_change(tmp_path):
    commits = [made_up_commit(index) for index in range(2000)]
    times = [9.0 if n == 333 else 1.0 + (n >= 1234) / 2 + n % 7 / 1000 for n in range(2000)]
    store_line(tmp_path, commits, [])
    runs = [made_up_run(c, {"step_time": t}) for c, t in zip(commits, times, strict=True)]
    Journal(tmp_path).add_runs(runs)
    snapshot = Snapshot(ChangesRequest(tmp_path, tmp_path))
    lines = snapshot.families["train"]
    chart = trend(snapshot, CommitAxis(snapshot, lines), lines)
    altair.LayerChart.validate(chart)
    layers = chart["layer"]
    (line,) = (layer["data"]["values"] for layer in layers if layer["mark"]["type"] == "line")
    assert len(line) < 300
    assert {333, 1233, 1234} <= {row["x"] for row in line}
    assert "50% slower" in json.dumps(layers, ensure_ascii=False)


def test_new_machine_takes_no_colour_from_an_older_one(tmp_path):
    history = History(tmp_path)
    history.measure([0], 100, machine="zebra")
    before = labels.colour_of(Snapshot(ChangesRequest(tmp_path, tmp_path)), "zebra")
    history.measure([0], 100, machine="ant")
    snapshot = Snapshot(ChangesRequest(tmp_path, tmp_path))
    assert labels.colour_of(snapshot, "zebra") == before != labels.colour_of(snapshot, "ant")


def test_commits_are_found_without_the_repository(tmp_path):
    History(tmp_path).measure(range(5), 100)
    snapshot = Snapshot(ChangesRequest(tmp_path, tmp_path))
    assert (snapshot.resolve("main"), snapshot.resolve(SHAS[2][:7])) == (SHAS[-1], SHAS[2])
    assert snapshot.commits_between(SHAS[1], SHAS[3]) == [COMMITS[3], COMMITS[2]]
    with pytest.raises(PacekeeperError, match="in the project's repository"):
        snapshot.resolve("v1.0")


def test_visitors_of_several_branches_share_snapshots_until_the_store_changes(tmp_path):
    history, names = History(tmp_path), ("a", "b", "c")
    history.measure(range(3), 100)
    for name in names:
        Journal(tmp_path).add_sighting(Sighting(name, START, (SHAS[1], SHAS[0]), True, False))
    readings = Readings(tmp_path, tmp_path)
    first = readings.snapshot(None)
    assert [readings.snapshot(name).overview.branch for name in names] == [*names]
    assert readings.snapshot("main") is first
    history.measure([3], 100)
    readings.catch_up(None)
    assert readings.snapshot(None).overview.run_count == 4


def test_address_that_this_computer_lacks_is_named():
    with pytest.raises(PacekeeperError, match="is no address of this computer"):
        address_of("192.0.2.1")


def test_new_commits_and_a_reset_are_seen_without_a_new_run(project):
    project.commit()
    project.commit()
    commits = Repository(project.root).newest("main", 2)[::-1]
    store_line(project.store, commits, [made_up_run(c, {"step_time": 1.0}) for c in commits])
    readings = Readings(project.store, project.root)
    assert readings.snapshot(None).silences() == []
    project.commit()
    readings.catch_up(None)
    assert [silence.behind for silence in readings.snapshot(None).silences()] == [1]
    project.git("reset", "-q", "--hard", "HEAD~2")
    readings.catch_up(None)
    assert readings.snapshot(None).measured_line == [commits[0].sha]


def test_run_of_another_branch_is_not_mains_latest_and_noise_gets_no_all_clear(tmp_path):
    History(tmp_path).measure(range(20), 100, noise=0.2)
    Journal(tmp_path).add_run(made_up_run(made_up_commit(99), {"step_time": 1.0}, later=10**7))
    said = findings.headline(Snapshot(ChangesRequest(tmp_path, tmp_path)))
    assert "The latest run is from 2026-01-01 20:00 UTC" in said
    assert "Nothing is flagged, with 1 warning" in said
    assert "<code>--repeat 3</code>" in said


def test_every_stall_of_a_long_run_is_marked():
    seconds = [1.0] * 6000
    seconds[3000:3010] = [2.0 + n for n in range(10)]
    nothing = (None,) * 6000
    steps = Steps((*range(6000),), (*seconds,), *[nothing] * 3, ("timed",) * 6000, "cuda")
    rows = in_order(timeline_of(steps), "blue")["layer"][-1]["data"]["values"]
    assert len(rows) < 700
    assert [row["x"] for row in rows if row["shape"] == "diamond"] == [*range(3001, 3011)]


def test_stall_that_is_flagged_in_the_mean_is_drawn_in_the_mean(tmp_path):
    runs = [made_up_run(commit, {}, workload=Workload()) for commit in COMMITS[:16]]
    for n, run in enumerate(runs):
        results = (Result("step_time", "s", 1.0, (1.0,) * 9 + (1.0 if n < 8 else 6.0,)),)
        runs[n] = dataclasses.replace(run, measurement=Measurement(results))
    store_line(tmp_path, COMMITS, runs)
    snapshot = Snapshot(ChangesRequest(tmp_path, tmp_path))
    (panel,) = panels.panels_of(snapshot, snapshot.families["train"])
    assert (panel.hint[:4], panel.lines[0].points[-1].value) == ("mean", 1.5)


def test_pages_do_not_load_pandas_which_takes_much_memory():
    script = "import sys, pacekeeper.app.dashboard.frame; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "pacekeeper.app.dashboard.pages.run" in loaded and "pandas" not in loaded


def test_overview_leaves_the_controls_changes_out_as_the_command_line_does(tmp_path):
    history = History(tmp_path)
    history.measure(range(8), 100, control=100)
    history.measure(range(8, 16), 100, control=150)
    snapshot = Snapshot(ChangesRequest(tmp_path, tmp_path))
    assert [finding.change.series.probe for finding in snapshot.overview.findings] == ["control"]
    assert findings.tables_below_cards(snapshot, PageLinks(), 0) == {}
