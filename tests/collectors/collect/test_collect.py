"""`collect` as a whole: what it measures, skips and stores, and how it ends."""

import gzip
import signal
import subprocess

import pytest

from pacekeeper.collectors.checkout.variant import Variant
from pacekeeper.collectors.collect.collector import Collector
from pacekeeper.collectors.collect.plan import Plan, spread_out, task_for
from pacekeeper.collectors.collect.probe_spec import Probe
from pacekeeper.collectors.hardware.detect import this_machine
from pacekeeper.collectors.launch.workspace import Workspace
from pacekeeper.config import Config
from pacekeeper.storage.git.repository import Repository
from pacekeeper.storage.journal.files import Journal
from projects import NASTY_SUBJECT, heed_sigint, is_gone, timed_loop, wait_until


def history(project, *scripts):
    project.commit()
    return [project.commit({"train.py": f"{script}\n# {i}"}) for i, script in enumerate(scripts)]


def hanging(pids):
    """Starts a child that leaves the session, writes both ids, and never steps."""
    return (
        "import os, subprocess, time\n"
        "child = subprocess.Popen(['sleep', '300'], start_new_session=True)\n"
        f"open('{pids}.new', 'w').write(f'{{os.getpid()}} {{child.pid}} {{os.getcwd()}}')\n"
        f"os.rename('{pids}.new', '{pids}')\n"
        "print('waiting'); time.sleep(300)\n"
    )


def test_each_commit_runs_its_own_code_and_only_once(project):
    shas = history(project, *(timed_loop(samples=n) for n in (1, 2, 3)))
    project.write({"train.py": timed_loop(samples=99)})
    assert "[3/3]" in project.collect("main~3..main").stderr
    assert project.samples_by_commit() == dict(zip(shas, (1, 2, 3), strict=True))
    assert "3 already measured" in project.collect("main~3..main").stderr
    assert len(project.runs()) == 3


def test_working_tree_index_and_refs_are_never_touched(project):
    history(project, *[timed_loop(before="open('train.py', 'w'); os.system('git tag x')")] * 2)
    project.write({"train.py": "edited", "staged.txt": "x"})
    project.git("add", "staged.txt")

    def snapshot():
        files = (
            p for p in project.root.rglob("*") if p.is_file() and project.store not in p.parents
        )
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}

    before = snapshot()
    # As in a git hook.
    hook = {
        "GIT_DIR": str(project.root / ".git"),
        "GIT_INDEX_FILE": str(project.root / ".git/index"),
    }
    project.collect("main~2..main", **hook)
    assert snapshot() == before
    assert ".pacekeeper" not in project.git("status", "--porcelain")


def test_failed_commits_are_stored_with_their_output_and_the_rest_go_on(project, tmp_path):
    shas = history(
        project,
        timed_loop(),
        "print('loading'); raise ValueError('bad shape')",
        hanging(tmp_path / "pids"),
        "x = bytearray(2**60)",
        timed_loop(body="if step == 5: import pdb; pdb.set_trace()"),
        timed_loop(steps=6) + "import pdb\ntry: 1 / 0\nexcept Exception: pdb.post_mortem()",
        timed_loop(),
    )
    project.collect("main~7..main", "--timeout", 3, status=2)
    failures = {run.commit.sha: run.measurement.failure for run in project.runs()}
    kinds = [failures[sha] and failures[sha].kind for sha in shas]
    assert kinds == [None, "crash", "timeout", "out of memory", "crash", "crash", None]
    assert "bad shape" in failures[shas[1]].message
    assert failures[shas[1]].output.startswith("loading")
    assert failures[shas[2]].output == "waiting"
    assert "5 runs failed" in project.run("changes").stdout
    assert all(is_gone(int(pid)) for pid in (tmp_path / "pids").read_text().split()[:2])


def test_failure_is_tried_again_only_on_request_or_with_another_set_up(project, tmp_path):
    history(project, timed_loop(before=f"open('{tmp_path}/mended')"))
    project.collect(status=2)
    assert "--retry-failed" in project.collect(status=2).stderr
    project.collect("--timeout", 99, status=2)
    (tmp_path / "mended").touch()
    project.collect("--retry-failed")
    assert [bool(run.measurement.failure) for run in project.runs()] == [True, True, False]


def test_script_that_ends_by_itself_is_a_short_run_with_a_note(project):
    history(project, timed_loop(steps=10))
    assert "A short run" in project.collect(steps=50).stderr
    assert len(project.only_run().measurement.steps.seconds) == 9


def test_other_steps_or_more_repeats_measure_again(project):
    history(project, timed_loop())
    project.collect(steps=5)
    project.collect(steps=6)
    project.collect("--repeat", 3, steps=5)
    assert [run.asked_steps for run in project.runs()] == [5, 6, 5, 5]


def test_every_counts_back_from_the_newest_and_dry_run_stores_nothing(project):
    shas = history(project, *[timed_loop()] * 5)
    listed = project.collect("main~5..main", "--every", 2, "--dry-run").stdout.splitlines()
    assert [line.split()[0] for line in listed] == [shas[i][:7] for i in (4, 0, 2)]
    assert not project.store.exists()


def test_budget_cuts_a_launch_short_without_calling_it_failed(project, tmp_path):
    shas = history(project, hanging(tmp_path / "pids"), timed_loop())
    assert "1 left" in project.collect("main~2..main", "--budget", 5).stderr
    assert [run.commit.sha for run in project.runs()] == [shas[1]]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_interrupted_collection_leaves_nothing_running_and_resumes(project, tmp_path, how):
    pids = tmp_path / "pids"
    once = f"import os\nif not os.path.exists('{pids}'): exec({hanging(pids)!r})\n{timed_loop()}"
    shas = history(project, once, timed_loop())
    arguments = (
        "collect",
        "main~2..main",
        "--no-control",
        "--steps",
        5,
        "--",
        "python",
        "train.py",
    )
    with project.start(*arguments, stderr=subprocess.PIPE, preexec_fn=heed_sigint) as collector:
        wait_until(pids.exists)
        collector.send_signal(how)
        assert b"Traceback" not in collector.stderr.read()
    script, child, checkout = pids.read_text().split()
    wait_until(lambda: is_gone(int(script)) and is_gone(int(child)))
    wait_until(lambda: not (tmp_path / checkout).exists())
    assert "1 to measure, 1 already measured" in project.run(*arguments).stderr
    assert [run.commit.sha for run in project.runs()] == shas[::-1]


def test_launch_gets_scratch_closed_input_and_offline_trackers(project, tmp_path):
    checks = """
        assert sys.stdin.read() == "" and os.listdir(sys.argv[1]) == []
        open(sys.argv[1] + "/checkpoint", "w")
        assert os.environ["WANDB_MODE"] == "offline" and os.environ["PIP_DRY_RUN"] == "1"
        assert os.environ["COMET_AUTO_LOG_DISABLE"] == "1"
        assert os.environ["MLFLOW_TRACKING_URI"].startswith("sqlite:///" + sys.argv[1])
    """
    history(project, *[timed_loop(before=checks)] * 2)
    (tmp_path / "it's tmp").mkdir()
    env = {"TMPDIR": str(tmp_path / "it's tmp"), "MLFLOW_TRACKING_URI": "http://127.0.0.1:9"}
    project.collect("main~2..main", command="python train.py {scratch}", **env)
    assert len(project.samples_by_commit()) == 2
    assert not list((tmp_path / "it's tmp").iterdir())


def test_users_own_sitecustomize_still_runs(project, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("SAMPLES = 7")
    history(project, timed_loop(samples="sys.modules['sitecustomize'].SAMPLES"))
    project.collect(PYTHONPATH=str(tmp_path))
    assert project.only_run().measurement.workload.samples == 7


def test_no_secret_is_stored(project):
    secrets = ["cmd-s3cr3t-1", "env-s3cr3t-2", "url-s3cr3t-3", "nccl-s3cr3t-4", "pre-s3cr3t-5"]
    tell = "print(sys.argv, dict(os.environ)['MY_API_KEY'])"
    history(project, timed_loop(before=tell), timed_loop(before=f"{tell}; sys.exit(sys.argv[2])"))
    project.git("remote", "add", "origin", f"https://bot:{secrets[2]}@example.invalid/a.git")
    command = f"HF_TOKEN={secrets[4]} python train.py --hub-token {secrets[0]} --max-tokens 4096"
    env = {"MY_API_KEY": secrets[1], "NCCL_AUTH_TOKEN": secrets[3], "OMP_NUM_THREADS": "1"}
    project.collect("main~2..main", command=command, status=2, **env)
    stored = b"".join(gzip.decompress(p.read_bytes()) for p in project.store.rglob("*.gz"))
    assert b"s3cr3t" not in stored
    assert b"--max-tokens 4096" in stored
    assert project.runs()[1].measurement.environment.settings["OMP_NUM_THREADS"] == "1"


def test_older_commits_get_their_own_command_and_the_break_is_no_change(project):
    flags = ["--oldest"] * 2 + ["--old"] * 5 + ["--new"] * 5
    scripts = [
        timed_loop(samples=10 ** len(f), before=f"assert sys.argv[1] == '{f}'") for f in flags
    ]
    shas = history(project, *scripts)
    config = '[probes.gpt]\ncommand = "python train.py --new"\n'
    for sha, flag in ((shas[7], "--old"), (shas[2], "--oldest")):
        config += (
            f'[[probes.gpt.older]]\nbefore = "{sha[:8]}"\ncommand = "python train.py {flag}"\n'
        )
    project.write({"pacekeeper.toml": config})
    project.collect("main~12..main", command=None)
    commands = {run.commit.sha: run.command.split()[-1] for run in project.runs()}
    assert [commands[sha] for sha in shas] == flags
    assert project.json("changes", "--threshold", 500) == []


def test_slower_commit_is_flagged_and_its_subject_shown_as_typed(project):
    history(project, *[timed_loop(body="time.sleep(0.01)")] * 6)
    slow = project.commit(
        {"train.py": timed_loop(body="time.sleep(0.1)")}, NASTY_SUBJECT + "\x1b[2J"
    )
    for _ in range(4):
        project.commit()
    project.collect("main~11..main", steps=4)
    (change,) = project.json("changes", "--threshold", 60)
    assert (change["commit"], change["metric"], change["regression"]) == (slow, "throughput", True)
    assert NASTY_SUBJECT + "\\x1b[2J" in project.run("changes").stdout


def test_command_runs_in_the_folder_where_it_was_typed(project):
    project.commit({"examples/train.py": timed_loop(samples=3)})
    project.collect(cwd="examples")
    assert project.only_run().measurement.workload.samples == 3


def test_missing_gpu_that_was_asked_for_is_an_error(project):
    history(project, timed_loop())
    done = project.collect("--device", "cuda", status=2, CUDA_VISIBLE_DEVICES="")
    assert "A GPU was asked for" in done.stderr
    assert project.runs() == []


def test_control_runs_once_beside_the_projects_probes(project):
    history(project, timed_loop(), timed_loop())
    project.run("collect", "main~2..main", "--steps", 5, "--", "python", "train.py")
    assert [run.probe for run in project.runs()] == ["train", "control", "train"]
    metrics = {result.metric for result in project.runs()[1].measurement.results}
    assert {"throughput", "bandwidth"} <= metrics


def test_control_runs_again_once_it_is_due(project):
    history(project, timed_loop(), timed_loop())
    repository, config, journal = Repository(project.root), Config(), Journal(project.store)
    probe = Probe("train", "python train.py", steps=5)
    tasks = [
        task_for(Variant(c), probe, config, repository) for c in repository.commits("main~2..main")
    ]
    collector = Collector(repository, config, this_machine(None), journal)
    with Workspace() as workspace:
        runs = collector.run(Plan(tuple(tasks), (), ()), workspace, id, control_every=0)
        assert [run.probe for _, run in runs] == ["train", "control"] * 2


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["main~9..main", "--", "x"], "goes back to HEAD~1"),
        (["main..main~1", "--", "x"], "older one first"),
        (["main~1...main", "--", "x"], "three dots"),
        ([], "nothing to measure"),
        (["--probe", "nope"], "Choose from"),
        (["--link", "nope", "--", "x"], "does not exist"),
        (["--steps", "0", "--", "x"], "1 or more"),
        (["python", "train.py"], "Put -- before"),
        (["--"], "is empty"),
    ],
)
def test_bad_input_names_the_way_out(project, arguments, advice):
    history(project, timed_loop())
    assert advice in project.run("collect", *arguments, status=2).stderr


@pytest.mark.parametrize("count", [0, 1, 2, 3, 20])
def test_order_covers_the_range_coarsely_first(count):
    order = spread_out(list(range(count)))
    assert sorted(order) == list(range(count))
    assert count != 20 or order[:5] == [0, 19, 9, 4, 14]


@pytest.mark.parametrize("package", ["torch", "numpy"])
def test_interpreter_without_a_package_gets_advice_on_choosing_another(project, package):
    project.commit({"train.py": f"import {package}"})
    done = project.collect(command="python -S train.py", status=2)
    assert "as `python` in pacekeeper.toml" in done.stdout + done.stderr
