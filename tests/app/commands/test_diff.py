"""`pacekeeper diff` on commits, machines and traces."""

import gzip
import json

import pytest

from pacekeeper.app.demo import recorded
from pacekeeper.app.render.markdown import code, prose
from projects import NASTY_SUBJECT, Project, made_up_commit, made_up_run, store_line, timed_loop
from scripts import paced

SECRET = "hf_" + "a" * 30
PLANT = f"if step % 10 == 0:\n    time.sleep(0.2)  # {SECRET}"


@pytest.fixture(scope="module")
def slowed(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("diff") / "project")
    project.commit({"train.py": timed_loop()}, "Train")
    project.commit({"train.py": timed_loop(body=PLANT)}, NASTY_SUBJECT)
    for revision in ("HEAD~1", "HEAD"):
        project.collect(revision, "--machine", "one", steps=10, PACEKEEPER_PROFILE="on")
    project.collect("HEAD~1", "--machine", "two", "--no-profile", PACEKEEPER_PROFILE="on")
    project.commit(subject="Never measured")
    return project


def test_stall_at_every_tenth_step_is_traced_to_the_added_line(slowed):
    (report,) = json.loads(slowed.run("diff", "HEAD~2", "HEAD~1", "--json", status=1).stdout)
    cause = report["causes"][0]
    assert (report["probe"], report["verdict"]) == ("train", "slower")
    assert report["interval"][0] < report["ratio"] < report["interval"][1]
    assert (cause["kind"], cause["file"], cause["line"]) == ("slow python", "train.py", 8)
    assert cause["touched"] is True
    assert sum(part["seconds"] for part in report["parts"]) == pytest.approx(report["extra"])
    assert [commit["subject"] for commit in report["commits"]] == [NASTY_SUBJECT]


def test_faster_head_names_what_the_base_paid_for(slowed):
    text = slowed.run("diff", "HEAD~1..HEAD~2").stdout
    assert "faster" in text
    assert "train.py:8" in text
    assert "removed by the diff" in text
    (headline, *_) = [line for line in text.splitlines() if "takes longer" in line]
    assert headline.strip().startswith("Only in the base: ")
    assert headline.endswith(" saved") and ": -" not in headline


def test_same_verdict_offers_no_cause(slowed):
    (report,) = slowed.json("diff", "HEAD~2", "HEAD~1", "--threshold", "100000")
    assert (report["verdict"], report["causes"]) == ("same", [])


def test_secret_in_a_line_is_neither_stored_nor_shown(slowed):
    assert SECRET not in repr(slowed.runs())
    for form in ([], ["--json"], ["--markdown"]):
        assert SECRET not in slowed.run("diff", "HEAD~2", "HEAD~1", *form, status=1).stdout


def test_store_alone_gives_the_measured_line(slowed, tmp_path):
    shas = [slowed.git("rev-parse", "--short", f"HEAD~{back}") for back in (2, 1)]
    done = slowed.run("diff", *shas, "--json", "--store", slowed.store, cwd=tmp_path, status=1)
    cause = json.loads(done.stdout)[0]["causes"][0]
    assert (cause["line"], cause["touched"]) == (8, None)


def test_two_machines_are_compared_at_one_commit(slowed):
    machines = ("--machine", "one", "--machine", "two", "--threshold", "100000")
    (report,) = slowed.json("diff", "HEAD~2", *machines)
    assert (report["base"]["name"], report["head"]["name"]) == ("one", "two")


def test_subject_stays_text_in_markdown(slowed):
    markdown = slowed.run("diff", "HEAD~2", "HEAD~1", "--markdown", status=1).stdout
    assert f"`` {NASTY_SUBJECT} ``" in markdown
    assert code("a\nb") == "`a b`"
    assert prose("tell @all *now* <b>") == r"tell `@all` \*now\* \<b\>"
    opening = ["# big", " - item", "1. one", "---", "-5% in 2.5 s"]
    assert list(map(prose, opening)) == [r"\# big", r"\- item", r"1\. one", r"\---", opening[-1]]


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["HEAD~1"], "On one, this measures it"),
        (["HEAD~2", "HEAD~1", "--probe", "other"], "only of: train"),
        (["HEAD~2", "HEAD~1", "--machine", "two"], "only on: one"),
        (["a.json.gz", "b.json.gz"], "a.json.gz cannot be read"),
        (["train.py", "train.py"], "not a complete trace"),
        ([], "Say what to compare"),
    ],
)
def test_bad_input_is_named_with_a_way_out(slowed, arguments, advice):
    assert advice in slowed.run("diff", *arguments, status=2).stderr


def write_trace(path, loading):
    def event(name, start, length, category="user_annotation"):
        return {"ph": "X", "cat": category, "name": name, "tid": 1, "ts": start, "dur": length}

    events = []
    for step in range(3):
        start = step * (loading + 1000)
        events += [
            event(f"ProfilerStep#{step}", start, loading + 1000),
            event("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", start, loading),
            event("aten::mm", start + loading, 900, "cpu_op"),
        ]
    path.write_bytes(gzip.compress(json.dumps({"traceEvents": events}).encode()))
    return path


def test_two_traces_need_no_repository(tmp_path):
    traces = [write_trace(tmp_path / f"{wait}.json.gz", wait) for wait in (100, 1200)]
    done = Project(tmp_path, init=False).run("diff", *traces, "--json", status=1)
    (report,) = json.loads(done.stdout)
    assert report["ratio"] == pytest.approx(2)
    assert report["causes"][0]["kind"] == "data loading"
    assert report["causes"][0]["seconds"] == pytest.approx(1100e-6)


def test_imported_runs_are_compared_too_and_a_zero_is_no_speed(project):
    rows = [f"{label},bench,step_time,{ms},ms" for label, ms in (("v1", 10), ("v2", 20), ("v3", 0))]
    project.write({"old.csv": "\n".join(["commit,probe,metric,value,unit", *rows])})
    project.run("import", "old.csv")
    (report,) = json.loads(project.run("diff", "v1", "v2", "--json", status=1).stdout)
    assert (report["probe"], report["ratio"]) == ("bench", pytest.approx(2))
    assert "no training runs" in project.run("diff", "v1", "v3", status=2).stderr


def test_changes_export_and_report_read_profiled_runs(slowed, tmp_path):
    assert any(run.measurement.profile for run in slowed.runs())
    sha = slowed.git("rev-parse", "HEAD~1")
    (change,) = slowed.json("changes")
    assert (change["commit"], change["regression"]) == (sha, True)
    assert f"{sha},train,throughput," in slowed.run("export").stdout
    slowed.run("report", "--output", tmp_path / "report.html")
    assert "train.py:8" in (tmp_path / "report.html").read_text()


def test_noise_between_two_single_launches_is_unsure_and_has_no_cause(project):
    """Every other launch stalls in each step, and the last commit adds a line before the loop."""
    body = "time.sleep(0.003 * (float(os.environ['SECONDS']) > 0.02))"
    script = {"seconds": "float(os.environ['SECONDS'])", "body": body}
    commits = [project.commit({"train.py": paced(**script)}) for _ in range(7)]
    commits.append(project.commit({"train.py": paced(**script, before="sorted(range(10**5))")}))
    for number, (sha, seconds) in enumerate(zip(commits, [0.02, 0.0274] * 4, strict=True)):
        profile = "on" if number >= 6 else "off"
        project.collect(sha, SECONDS=str(seconds), PACEKEEPER_PROFILE=profile)
    assert all(run.measurement.profile for run in project.runs()[-2:])
    (report,) = project.json("diff", "HEAD~1", "HEAD")
    assert (report["verdict"], report["causes"]) == ("unsure", [])
    assert "The series varies by 37%" in " ".join(report["notes"])


def test_recorded_demo_is_slower_only_where_it_was_made_slower(tmp_path):
    recorded.unpack(tmp_path)
    demo = Project(tmp_path, init=False)
    reports = demo.json("diff", "c118f04", "416bf80")
    assert [(report["verdict"], report["causes"]) for report in reports] == [("unsure", [])] * 2
    assert "slower" in demo.run("diff", "f5b576e", "a082ab8", status=1).stdout


@pytest.mark.parametrize(("before", "status"), [(11, 1), (2, 0)])
def test_small_step_is_slower_in_a_quiet_series_and_unsure_in_a_short_one(project, before, status):
    commits = [made_up_commit(index) for index in range(before + 1)]
    times = [1 + 0.002 * (index % 3) for index in range(before)] + [1.06]
    runs = [made_up_run(c, {"step_time": t}) for c, t in zip(commits, times, strict=True)]
    store_line(project.store, commits, runs)
    text = project.run("diff", commits[-2].sha, commits[-1].sha, status=status).stdout
    assert ("% slower" if status else "unsure") in text
