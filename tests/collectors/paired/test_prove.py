"""`pacekeeper prove`, on real repositories and processes."""

import json
import signal
import subprocess

import pytest

from pacekeeper.app.cli import main
from pacekeeper.storage.journal.files import Journal
from projects import heed_sigint, timed_loop
from scripts import paced

TRAIN = ("--", "python", "train.py")
SETTINGS = "settings = dict(line.strip().split(': ') for line in open('conf.yaml'))"


def prove(project, *arguments, **env):
    return json.loads(project.run("prove", *arguments, "--json", *TRAIN, **env).stdout)


def named(edits):
    return [(edit["file"], edit["start"], edit["end"]) for edit in edits]


def harmless(version, count=6):
    return "".join(f"value_{n} = {n + version}\n" for n in range(count))


def two_commits(project, base, head):
    project.commit(base)
    project.commit(head)


def test_setting_and_workers_helper_are_found_in_a_commit_of_300_lines(project, tmp_path):
    before = f"""
        import concurrent.futures, imaging, meters
        {SETTINGS}
        worker = concurrent.futures.ProcessPoolExecutor(1)
        cost = worker.submit(imaging.load, settings["quality"]).result()
        worker.shutdown()
    """
    imaging = "{}def mean():\n    return {}\n\n\ndef load(quality):\n"
    imaging += "    return mean() + {{'fast': 0, 'best': 0.004}}[quality]\n"
    base = {
        "train.py": paced("0.02 + cost", before=before),
        "conf.yaml": "name: a\nquality: fast\nrate: 1\n",
        "imaging.py": imaging.format("", "0"),
        "meters.py": harmless(0, 75),
        "unused.py": harmless(0, 75),
    }
    head = {
        "conf.yaml": "name: b\nquality: best\nrate: 2\n",
        "imaging.py": imaging.format("import statistics\n", "statistics.mean([0.002])"),
        "meters.py": harmless(1, 75),
        "unused.py": harmless(1, 75),
    }
    two_commits(project, base, head)
    found = prove(project, "HEAD~", "HEAD", "--patch", tmp_path / "fix", PACEKEEPER_PROFILE="on")
    assert named(found["edits"]) == [("conf.yaml", 2, 2), ("imaging.py", 3, 3)]
    assert [edit["share"] for edit in found["edits"]] == pytest.approx([2 / 3, 1 / 3])
    assert [edit["seconds"] for edit in found["edits"]] == pytest.approx([0.004, 0.002])
    assert all(e["interval"][0] < e["share"] < e["interval"][1] for e in found["edits"])
    assert (found["edit_count"], found["rest"]["ratio"]) == (80, pytest.approx(1))
    assert {cause["certainty"] for cause in found["comparison"]["causes"]} == {"proven"}
    assert not project.git("status", "--porcelain")
    assert not any(run.in_series for run in project.runs())
    assert (tmp_path / "fix").read_text() == found["patch"]
    project.git("apply", tmp_path / "fix")
    assert project.git("diff", "--numstat") == "1\t1\tconf.yaml\n1\t1\timaging.py"


def test_it_says_where_the_time_of_a_proven_edit_goes(project):
    helper = "import time\ndef quick():\n    pass\ndef slow():\n    time.sleep(0.03)\n"
    base, head = (timed_loop(before="import h", body=f"h.{name}()") for name in ("quick", "slow"))
    two_commits(project, {"h.py": helper, "train.py": base}, {"train.py": head})
    arguments = "prove", "HEAD~", "HEAD", "--steps", 10, *TRAIN
    why, _, proof = project.run(*arguments, PACEKEEPER_PROFILE="on").stdout.rpartition("\n\n")
    assert "h.py:5  time.sleep(0.03)" in why and "h.slow()" in proof


def test_edits_that_crash_apart_go_together_in_the_working_tree(project):
    script = paced("lib.cost({})", before="import lib, meters")
    base = {"train.py": script.format("0.02"), "lib.py": "def cost(a):\n    return a\n"}
    project.commit(base | {"meters.py": harmless(0)})
    project.write(
        {
            "train.py": script.format("0.02, 2"),
            "lib.py": "def cost(*a): return a[0] * a[1]\n",
            "meters.py": harmless(1),
        }
    )
    found = prove(project, "HEAD")
    assert "lib.py" in {edit["file"] for edit in found["edits"]}
    assert {(e["file"], e["group"]) for e in found["edits"]} == {("lib.py", 0), ("train.py", 0)}
    subprocess.run(["git", "apply"], input=found["patch"], text=True, cwd=project.root, check=True)
    assert project.git("diff", "--name-only") == "meters.py"


def test_it_runs_forwards_to_the_edit_that_brought_a_gain(project):
    base = {"train.py": paced("0.03", before=harmless(0, 3))}
    two_commits(project, base, {"train.py": paced("0.02", before=harmless(1, 3))})
    said = project.run("prove", "HEAD~", "HEAD", *TRAIN).stdout
    assert "train is 50% faster" in said and "from 1 of 4 edits" in said
    assert "now += 0.02   undoing it loses 50.0%" in said


def test_an_edit_that_changes_the_work_is_no_fix(project):
    base = {"train.py": paced("0.02", samples="16", before=harmless(0, 2))}
    two_commits(project, base, {"train.py": paced("0.02", samples="8", before=harmless(1, 2))})
    found = prove(project, "HEAD~", "HEAD")
    assert (found["edits"], found["patch"]) == ([], "")
    assert [e["summary"] for e in found["workload"]] == [
        "the workload changed: samples per step 16 → 8"
    ]


def test_slowdown_that_a_speed_up_hides_is_found(project):
    script = paced("load + update", before="load = {}\nupdate = {}")
    two_commits(project, *({"train.py": script.format(*x)} for x in ((0.01, 0.02), (0.02, 0.01))))
    said = project.run("prove", "HEAD~", "HEAD", *TRAIN).stdout
    assert "a speed-up hides a slowdown from 1 of 2 edits" in said and "load = 0.02" in said
    assert "faster than base" in said


def test_spent_budget_gives_the_suspects(project, monkeypatch, capsys):
    two_commits(project, *({"train.py": paced(0.02 * n, before=harmless(n, 2))} for n in (1, 2)))
    for name in ("USUAL_COMPARISONS", "LEAST_SECONDS"):
        monkeypatch.setattr(f"pacekeeper.collectors.paired.prove.{name}", 0)
    monkeypatch.chdir(project.root)
    assert main(["prove", "HEAD~", "HEAD", *TRAIN]) == 0
    said = capsys.readouterr().out
    assert "no edit is proven" in said and "The budget is spent. Still suspect, 3 edits" in said
    assert "now += 0.04" in said


def test_compare_goes_on_and_its_proof_is_stored_without_secrets(project):
    script = paced("cost", before="cost = {}\napi_key = 'sesame-12345'")
    two_commits(project, *({"train.py": script.format(cost)} for cost in (0.02, 0.03)))
    done = project.run("compare", "HEAD~", "HEAD", "--prove", "--json", *TRAIN, status=1)
    (report,) = json.loads(done.stdout)
    assert [(cause["certainty"], cause["text"]) for cause in report["causes"]] == [
        ("proven", "cost = 0.03")
    ]
    assert report["proof"]["is_masked"] and "sesame" not in done.stdout
    project.git("apply", "--check", report["patch_file"])
    (stored,) = json.loads(project.run("diff", "HEAD~", "HEAD", "--json", status=1).stdout)
    assert stored["proof"] == report["proof"]


def test_secrets_over_several_lines_or_from_a_script_are_not_stored_and_a_purge_deletes_it(project):
    slow = 'cost = 0.03, dict(api_key=(\n"sesame-1"\n)), """\npassword = sesame-2\n""", "sesame-3"'
    base = {"run.sh": "export DATA_TOKEN=sesame-3\npython train.py\n"}
    base["train.py"] = paced("cost[0]", before="cost = 0.02,")
    two_commits(project, base, {"train.py": paced("cost[0]", before=slow)})
    project.run("prove", "HEAD~", "HEAD", "--", "sh", "run.sh")
    (proof,) = Journal(project.store).proofs()
    assert "password = ***" in proof.patch and "sesame" not in repr(proof)
    project.run("forget", "--purge", project.runs()[0].id)
    assert not Journal(project.store).proofs()


def test_interrupted_search_gives_the_edits_that_it_has_proven(project, tmp_path):
    script = "first = {}\nmiddle = 0\nsecond = {}"
    sides = (paced("first + second", before=script.format(*c)) for c in [(0.01, 0), (0.03, 0.02)])
    two_commits(project, *({"train.py": side} for side in sides))
    arguments = "prove", "HEAD~", "HEAD", "--patch", tmp_path / "fix", *TRAIN
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = project.start(*arguments, **pipes, text=True, preexec_fn=heed_sigint)
    next(line for line in command.stderr if line.startswith("Comparing base with"))
    command.send_signal(signal.SIGINT)
    said = command.communicate()[0]
    assert command.returncode == 2 and "undoing it wins back" in said
    assert "The search ended early. It was interrupted. Still suspect, 1 edit:" in said
    project.git("apply", tmp_path / "fix")
    assert not Journal(project.store).proofs()[0].out_of_time


def test_bisect_goes_on_from_the_commit_to_the_edit(project):
    for cost, version in [(0.02, 0), (0.02, 1), (0.03, 2)]:
        project.commit({"train.py": paced(cost, before=harmless(version, 1))})
    said = project.run("bisect", "HEAD~2", "HEAD", "--prove", *TRAIN).stdout
    assert "The first slow commit" in said
    assert "now += 0.03   undoing it wins back 50.0%" in said


def test_difference_outside_the_code_is_said_to_have_no_edit(project):
    project.commit({"train.py": paced("float(os.environ.get('COST', 0.02))")})
    done = project.run("compare", "--head-env", "COST=0.03", "--prove", *TRAIN, status=1)
    assert "No edit explains it" in done.stdout


def test_bad_requests_are_refused_before_anything_is_measured(project):
    two_commits(project, {"train.py": timed_loop()}, {"train.py": timed_loop(samples="9")})
    for arguments, said in [
        (["HEAD"], "no edit to undo"),
        (["HEAD~", "--patch", "train.py"], "is not a patch"),
        (["HEAD~", "--patch", "missing/fix.patch"], "cannot be written"),
        (["HEAD~", "--patch", "train.py/fix.patch"], "cannot be written"),
    ]:
        assert said in project.run("prove", *arguments, *TRAIN, status=2).stderr
    assert not project.runs()
