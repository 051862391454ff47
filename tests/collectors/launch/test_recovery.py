"""Accidents during `record`. A limit on the size of files stands in for a full disk."""

import json
import os
import shlex
import signal
import subprocess
import sys

import pytest

from pacekeeper.storage.journal.files import Journal
from projects import PACEKEEPER, is_gone, timed_loop, wait_until

RECORD = ("record", "--", "python", "train.py")
LIMITS = """
    import resource
    def room(size, pid=0):
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, -1))
"""
WAITS = """
    if step == 300:
        open(f'far-{os.getpid()}', 'w')
        while not os.path.exists('go'): time.sleep(0.01)
"""


def steps_of(run):
    return len(run.measurement.steps.seconds)


def waiting(project, count=1):
    """The ids of the training processes, once they are at step 300."""
    wait_until(lambda: len(list(project.root.glob("far-*"))) == count)
    return [int(path.name.removeprefix("far-")) for path in project.root.glob("far-*")]


def kill_group(recorder, pids):
    os.killpg(recorder.pid, signal.SIGKILL)
    recorder.wait()
    wait_until(lambda: all(map(is_gone, pids)))


def test_disk_that_is_full_for_a_while_costs_no_step(project):
    # The limit cuts a line in two.
    body = """
        if step == 2: room(os.path.getsize(timer._report_path + '.jsonl') + 20)
        if step == 200: room(-1)
    """
    project.commit({"train.py": timed_loop(before=LIMITS, body=body, steps=300)})
    project.run(*RECORD)
    assert (steps_of(run := project.only_run()), run.in_series) == (299, True)


def test_run_with_holes_says_so_and_is_never_compared(project):
    body = "if step == 50: room(0)"
    project.commit({"train.py": timed_loop(before=LIMITS, body=body, steps=300) + "os._exit(0)"})
    assert "did not reach the disk" in project.run(*RECORD).stderr
    run = project.only_run()
    assert run.measurement.has_holes and not run.in_series
    assert "lacks some of its steps" in project.run("diff", run.id, run.id, status=2).stderr


def test_run_that_cannot_be_written_is_stored_by_the_next_command(project):
    project.commit({"train.py": timed_loop(before=LIMITS, steps=100) + "room(0, os.getppid())"})
    with project.start(*RECORD, stderr=subprocess.PIPE, text=True) as recorder:
        assert "the next command stores the run" in recorder.stderr.read()
    assert recorder.returncode == 2 and not project.runs()
    assert "Recovered" in project.run("changes").stderr
    assert (steps_of(run := project.only_run()), run.in_series) == (99, True)
    assert not list(project.store.glob(".recording-*"))


def test_disk_that_fills_up_for_good_still_gets_the_whole_run(project, tmp_path, on_small_disk):
    fills = f"if step == 20: os.system('head -c 9M /dev/zero > {tmp_path}/disk/filler')"
    project.commit({"train.py": timed_loop(body=fills, steps=1500)})
    command = f"{shlex.join([*PACEKEEPER, *RECORD])} && cp -r $PACEKEEPER_STORE {project.store}"
    env = {**os.environ, "PACEKEEPER_STORE": str(tmp_path / "disk/store")}
    subprocess.run([*on_small_disk, "sh", "-c", command], cwd=project.root, env=env, check=True)
    assert (steps_of(run := project.only_run()), run.in_series) == (1499, True)


SLOW_DELETION = (
    "cd .pacekeeper; rm -r journal; until [ -d journal ]; do sleep 0.01; done; rm .gitignore"
)


@pytest.mark.parametrize("deletion", ["git clean -fdx", "rm -r .pacekeeper", SLOW_DELETION])
def test_deleting_the_store_costs_no_step_of_the_run(project, deletion):
    body = f"if step == 20: os.system({deletion!r})"
    project.commit({"train.py": timed_loop(body=body, steps=100)})
    project.run(*RECORD)
    assert (steps_of(run := project.only_run()), run.in_series) == (99, True)
    assert Journal(project.store).latest_sightings(1)
    assert project.git("status", "--porcelain") == ""


def test_users_own_gitignore_beside_the_journal_is_not_replaced(project):
    body = "if step == 20: os.remove('results/.gitignore')"
    project.commit({"train.py": timed_loop(body=body, steps=100), "results/.gitignore": "*.log"})
    project.run(*RECORD, PACEKEEPER_STORE=str(project.root / "results"))
    assert (project.root / "results/journal").is_dir()
    assert not (project.root / "results/.gitignore").exists()


def test_killed_job_is_recovered_once_without_its_secret_and_outside_the_series(project):
    sha = project.commit({"train.py": timed_loop(body=WAITS)})
    env = {**os.environ, "MY_TOKEN": "swordfish", "NCCL_TAG": "a-swordfish"}
    recorder = project.start(*RECORD, "swordfish", start_new_session=True, env=env)
    pids = waiting(project)
    assert project.json("sql", "FROM runs") == []
    kill_group(recorder, pids)
    assert "last steps are missing" in project.run("sql", "FROM runs").stderr
    assert "Recovered" not in project.run("changes").stderr
    run = project.only_run()
    assert steps_of(run) >= 100 and (run.commit.sha, run.in_series) == (sha, False)
    assert run.measurement.results[0].params == {"mode": "whole run"}
    assert "swordfish" not in repr(run)


def test_training_that_outlives_its_recorder_is_recovered_whole_after_its_end(project):
    project.commit({"train.py": timed_loop(body=WAITS, steps=400), ".gitignore": "far-*"})
    with project.start(*RECORD) as recorder:
        (pid,) = waiting(project)
        recorder.kill()
    try:
        assert "training goes on" in project.run("changes").stderr
    finally:
        project.write({"go": ""})
        wait_until(lambda: is_gone(pid))
    project.git("clean", "-fdx")
    project.run("changes")
    assert (steps_of(run := project.only_run()), run.in_series) == (399, True)


def test_killed_recorders_of_one_job_give_one_run_and_another_host_waits_a_minute(project):
    project.commit({"train.py": timed_loop(body=WAITS)})
    job = {**os.environ, "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "1"}
    recorders = [
        project.start(*RECORD, start_new_session=True, env={**job, "RANK": rank}) for rank in "01"
    ]
    pids = waiting(project, 2)
    wait_until(lambda: len(list(project.store.glob(".job-*/*"))) == 2)
    kill_group(recorders[0], [])
    kill_group(recorders[1], pids)
    draft, _ = project.store.glob(".recording-*/draft.json")
    draft.write_text(json.dumps({**json.loads(draft.read_text()), "host": "another"}))
    assert project.json("sql", "FROM runs") == []

    later = "import sys, time; now = time.time; time.time = lambda: now() + 61; "
    opens = "import pacekeeper; pacekeeper.open_store()"
    subprocess.run([sys.executable, "-c", later + opens], cwd=project.root, check=True)
    assert len(project.only_run().measurement.ranks) == 2
    assert not list(project.store.glob(".job-*"))
