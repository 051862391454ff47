"""`pacekeeper compare`, on real repositories and processes."""

import json
import os
import signal
import subprocess
from itertools import groupby

import pytest

from projects import gpu_neighbours, is_gone, timed_loop, wait_until
from scripts import numbered_launch, paced

TRAIN = ("--", "python", "train.py")


def compare(project, *arguments, status=0, **env):
    done = project.run("compare", "--json", *arguments, *TRAIN, status=status, **env)
    (found,) = json.loads(done.stdout)
    return found


def between(project, base, head, *arguments, status=0):
    project.commit({"train.py": base})
    project.commit({"train.py": head})
    return compare(project, "HEAD~1", "HEAD", *arguments, status=status)


def notes(found):
    return " ".join(found["notes"])


def test_900_microseconds_then_1100_is_22_percent_slower(project):
    found = between(project, paced("900e-6"), paced("1.1e-3"), status=1)
    assert (found["probe"], found["verdict"]) == ("train", "slower")
    assert found["ratio"] == pytest.approx(1.2222, abs=1e-3)
    assert 1 < found["interval"][0] < found["ratio"] < found["interval"][1]
    assert not any(run.in_series for run in project.runs())
    assert project.json("changes") == []


def test_real_sleep_is_seen_on_the_real_clock(project):
    quick, slow = timed_loop(), timed_loop(body="time.sleep(0.02)")
    assert between(project, slow, quick, "--steps", 10)["verdict"] == "faster"


def test_line_that_holds_the_whole_slowdown_is_said_to(project):
    quick, slow = (timed_loop(body=f"time.sleep({seconds})") for seconds in (0.01, 0.03))
    project.commit({"train.py": quick})
    project.commit({"train.py": slow})
    arguments = "compare", "HEAD~1", "HEAD", "--steps", 10, *TRAIN
    said = project.run(*arguments, status=1, PACEKEEPER_PROFILE="on").stdout
    assert "time.sleep(0.03)" in said
    assert "No one change stands out" not in said


def test_stall_at_every_tenth_step_counts_in_full(project):
    found = between(project, paced(), paced("0.02 + 0.03 * (step % 10 == 0)"), status=1)
    assert found["ratio"] == pytest.approx(1.15, abs=0.005)


def test_change_within_the_threshold_is_the_same(project):
    assert between(project, paced("0.02"), paced("0.0202"))["verdict"] == "same"
    assert compare(project, "HEAD~1", "--threshold", 0.5, status=1)["verdict"] == "slower"


def test_larger_batch_is_no_regression(project):
    found = between(project, paced("0.02", "8"), paced("0.04", "16"))
    assert found["verdict"] == "same"
    assert "samples per step 8 → 16" in notes(found)


def test_accumulation_from_40_to_1_is_a_changed_workload_and_not_40_times_faster(project):
    found = between(project, paced("0.8", "None", minibatches="40"), paced("0.02", "None"))
    assert found["verdict"] == "same"
    assert "Workload changed" in notes(found)


def test_cache_that_warms_up_over_the_launches_leaves_identical_commits_the_same(project, tmp_path):
    script = paced("0.02 * (1 + 0.5 * 0.1**launch)", before=numbered_launch(tmp_path))
    assert between(project, script, script)["verdict"] == "same"


def test_commit_against_itself_gets_no_causes_however_its_launches_differ(project, tmp_path):
    script = timed_loop(before=numbered_launch(tmp_path), body="time.sleep(0.01 * launch)")
    project.commit({"train.py": script})
    arguments = "compare", "HEAD", "HEAD", "--steps", 10, "--budget", 8, *TRAIN
    env = {**os.environ, "PACEKEEPER_PROFILE": "on"}
    said, _ = project.start(*arguments, env=env, stdout=subprocess.PIPE, text=True).communicate()
    assert "Both sides are the same, so any difference comes from the machine." in said
    assert "cause" not in said


def test_sides_take_the_same_steps_in_alternating_order_with_workers_stopped(project, tmp_path):
    before = f"""
        import psutil, subprocess
        worker = subprocess.Popen(["sleep", "600"], start_new_session=True)
        folder = {str(tmp_path)!r}
        with open(folder + "/worker-" + NAME, "w") as file:
            file.write(str(worker.pid))
    """
    body = """
        if step > 5:  # Base takes its first steps while head may still be starting.
            other = psutil.Process(int(open(folder + "/worker-" + OTHER).read()))
            own = psutil.Process(worker.pid)
            with open(folder + "/log", "a") as log:
                print(os.getpid(), step, own.status(), other.status(), file=log)
    """
    sides = [
        f"NAME, OTHER = {names}\n" + paced(before=before, body=body) for names in ("'ab'", "'ba'")
    ]
    between(project, *sides, "--steps", 200)
    rows = [line.split() for line in (tmp_path / "log").read_text().splitlines()]
    first_pair = list(dict.fromkeys(row[0] for row in rows))[:2]
    rows = [row for row in rows if row[0] in first_pair]
    steps = [[row[1] for row in rows if row[0] == pid] for pid in first_pair]
    assert steps[0] == steps[1]
    assert len({len(list(turn)) for _, turn in groupby(rows, key=lambda row: row[0])}) > 3
    assert not any(row[2] == "stopped" for row in rows if int(row[1]) > 50)
    # A signal takes a moment to arrive.
    assert sum(row[3] == "stopped" for row in rows) > 0.5 * len(rows)
    assert all(is_gone(int((tmp_path / f"worker-{name}").read_text())) for name in "ab")


def test_without_head_the_working_tree_is_measured_and_left_alone(project):
    project.commit({"train.py": paced(), "gone.py": "", ".gitignore": "ignored\n"})
    before = "import new; assert not os.path.exists('gone.py') and not os.path.exists('ignored')"
    script = paced("new.SECONDS", before=f"{before}; open('written', 'x').close()")
    project.write({"train.py": script, "new.py": "SECONDS = 0.03", "ignored": ""})
    (project.root / "gone.py").unlink()
    status = project.git("status", "--porcelain")
    assert compare(project, "HEAD", status=1)["ratio"] == pytest.approx(1.5)
    assert project.git("status", "--porcelain") == status
    assert sum(run.commit is None for run in project.runs()) == len(project.runs()) / 2


def test_sides_that_cannot_run_together_run_one_after_the_other(project, tmp_path):
    lock = f"""
        import fcntl
        lock = open({str(tmp_path / "lock")!r}, "w")
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    """
    found = between(project, paced(before=lock), paced("0.03", before=lock), status=1)
    assert found["ratio"] == pytest.approx(1.5)
    assert "one after the other" in notes(found)
    assert not any(run.measurement.failure for run in project.runs())


def test_script_that_ends_by_itself_is_compared_on_the_steps_both_took(project):
    slow_later = paced("0.02 if step < 12 else 1", steps="30")
    assert between(project, paced(steps="12"), slow_later)["verdict"] == "same"


def test_every_pair_of_a_short_script_covers_its_last_steps(project):
    found = between(
        project, paced(steps="40"), paced("0.12 if step == 29 else 0.02", steps="40"), status=1
    )
    assert found["ratio"] == pytest.approx(1 + 0.1 / (36 * 0.02))


def test_evaluations_count_where_only_one_side_keeps_having_them(project):
    pausing = paced(body="if step % 10 == 0: now += 0.1; timer.pause()")
    assert between(project, paced(), pausing, status=1)["ratio"] == pytest.approx(1.5)
    assert compare(project, "HEAD")["verdict"] == "same"


def test_workers_queue_is_empty_when_timing_begins(project, tmp_path):
    before = """
        import multiprocessing
        queue = multiprocessing.Queue(2)
        def fetch():
            while True:
                queue.put(0)
        multiprocessing.get_context("fork").Process(target=fetch).start()
    """
    body = f"""
        time.sleep(0.02 * (9 <= step <= 11))
        if 9 <= step <= 11 and not queue.qsize():
            open({str(tmp_path)!r} + f"/drained-{{os.getpid()}}", "w").close()
        queue.get()
    """
    script = paced("0.1", before=before, body=body)
    assert between(project, script, script)["verdict"] == "same"
    assert list(tmp_path.glob("drained-*"))
    assert all(run.measurement.steps.phase[:13] == ("warm-up",) * 13 for run in project.runs())


def test_first_steps_that_compile_do_not_cut_the_first_pair_short(project):
    script = paced("2.0 if step < 3 else 0.02")
    assert between(project, script, script)["verdict"] == "same"
    assert all(run.measurement.steps.phase.count("timed") == 50 for run in project.runs())


def test_crash_after_the_first_steps_is_a_failure_and_no_clash(project):
    project.commit({"train.py": paced("0.002")})
    project.commit({"train.py": paced("0.002", body="assert step < 100, 'loss is NaN'")})
    assert "loss is NaN" in project.run("compare", "HEAD~1", *TRAIN, status=2).stderr


def test_script_cannot_write_to_the_users_untracked_files(project):
    project.commit({"train.py": paced(before="open('model.pt', 'w').write('lost')")})
    project.write({"model.pt": "x" * 2**21, "notes.txt": ""})
    compare(project, "HEAD")
    assert (project.root / "model.pt").stat().st_size == 2**21


def test_side_that_fails_is_stored_and_shown(project):
    project.commit({"train.py": paced()})
    sha = project.commit({"train.py": "open('data/x.bin')"})
    project.write({"data/x.bin": "", ".git/info/exclude": "data\n"})
    errors = project.run("compare", "HEAD~1", *TRAIN, status=2).stderr
    assert f"failed at {sha[:7]}" in errors
    assert "--link data" in errors
    assert [run.commit.sha for run in project.runs() if run.measurement.failure] == [sha]
    assert "failed" not in project.run("changes").stdout


def test_spent_budget_is_unsure_and_says_what_more_time_would_buy(project, tmp_path):
    noisy = paced("0.02 * (1.05 if launch % 2 else 0.97)", before=numbered_launch(tmp_path))
    found = between(project, paced(), noisy, "--budget", 6)
    assert found["verdict"] == "unsure"
    assert "--budget" in notes(found)


def test_budget_too_small_for_one_pair_is_an_error(project):
    project.commit({"train.py": paced(before="time.sleep(30)")})
    done = project.run("compare", "HEAD", "--budget", 0.5, *TRAIN, status=2)
    assert "Raise --budget" in done.stderr


def test_budget_that_ends_before_a_pair_still_says_what_was_measured(project):
    project.commit({"train.py": paced("0.25")})
    project.commit({"train.py": paced(before="time.sleep(300)")})
    said = project.run("compare", "HEAD~1", "--budget", 8, *TRAIN, status=2).stderr
    assert "to its first step, and then 250 ms for a step" in said
    assert "had not finished its first step" in said
    assert "Raise --budget to 30 or more" in said


def test_budget_that_ends_in_a_step_that_hangs_does_not_wait_for_that_step(project):
    hanging = paced("0.03", body="if step == 40: time.sleep(10**6)")
    found = between(project, paced(), hanging, "--budget", 8)
    assert (found["verdict"], found["ratio"]) == ("unsure", pytest.approx(1.5))


def test_steps_are_chosen_by_their_time_unless_they_are_given(project):
    assert "4 to 10 steps" in between(project, paced("2.0"), paced("3.0"), status=1)["method"]
    assert "of 25 steps" in compare(project, "HEAD~1", "--steps", 25, status=1)["method"]


def test_loader_that_is_far_ahead_of_long_steps_is_not_drained(project):
    before = "import subprocess; [subprocess.Popen(['sleep', '600']) for _ in range(2)]"
    between(project, paced("60.0", before=before), paced("90.0", before=before), status=1)
    assert max(len(run.measurement.steps.phase) for run in project.runs()) == 13


def test_earlier_noisy_comparisons_of_the_probe_widen_the_interval(project, tmp_path):
    steady = between(project, paced(), paced("0.03"), status=1)
    noisy = paced("0.04 * (1.1 if launch % 2 else 0.9)", before=numbered_launch(tmp_path))
    between(project, paced(), noisy, status=1)
    later = between(project, paced(), paced("0.03"), status=1)
    assert later["interval"][1] - 1.5 > 3 * (steady["interval"][1] - 1.5)


def test_branch_is_not_blamed_for_what_main_did_after_it_left(project):
    project.commit({"train.py": paced()})
    project.git("checkout", "-q", "-b", "topic")
    project.commit({"README": "words"})
    project.git("checkout", "-q", "main")
    project.commit({"train.py": paced("0.03")})
    assert compare(project, "main...topic")["verdict"] == "same"
    assert "own work" in notes(compare(project, "main", "topic"))
    project.git("checkout", "-q", "topic")
    project.git("merge", "-q", "--no-edit", "main")
    assert compare(project, "main", "topic")["verdict"] == "same"


def test_lock_file_that_changed_alone_gets_a_note(project):
    project.commit({"train.py": paced(), "requirements.txt": "a==1"})
    project.commit({"requirements.txt": "a==2"})
    assert "not measured" in notes(compare(project, "HEAD~1"))


def test_kill_9_leaves_no_stopped_process_behind(project, tmp_path):
    before = f"open({str(tmp_path)!r} + f'/pid-{{os.getpid()}}', 'w').close()"
    project.commit({"train.py": paced(before=before, body="time.sleep(0.5 * (step > 2))")})
    with project.start("compare", "HEAD", *TRAIN, stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: len(list(tmp_path.glob("pid-*"))) == 2)
        process.send_signal(signal.SIGKILL)
    wait_until(lambda: all(is_gone(int(p.name[4:])) for p in tmp_path.glob("pid-*")))
    assert process.returncode == -signal.SIGKILL


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (("nowhere", *TRAIN), "git fetch"),
        (("HEAD..HEAD", "HEAD", *TRAIN), "Leave out"),
        (("HEAD", "--probe", "memcpy"), "standard probe"),
        (("HEAD",), "nothing to measure"),
    ],
)
def test_bad_input_names_the_fix(project, arguments, advice):
    project.commit({"train.py": paced()})
    assert advice in project.run("compare", *arguments, status=2).stderr


TORCH = """
import torch
device = "cuda" if torch.cuda.is_available() else "cpu"
model = torch.nn.Linear(1024, 1024).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.0)
x = torch.randn(16384 if device == "cuda" else 16, 1024, device=device)
while True:
    model(x).sum().backward()
    with torch.no_grad():
        for _ in range({}):
            x @ model.weight
    optimizer.step()
"""


@pytest.mark.gpu
def test_unmodified_torch_scripts_take_turns_on_the_gpu(project):
    found = between(project, TORCH.format(0), TORCH.format(4), status=1)
    assert "in turns" in found["method"]
    for run in project.runs():
        assert run.measurement.steps.clock == "cuda"
        assert run.measurement.environment.gpu["other_processes"] == gpu_neighbours()


@pytest.mark.gpu
def test_launches_that_each_fill_the_gpu_never_meet_on_it(project):
    fill = "held = torch.empty(int(0.6 * torch.cuda.mem_get_info()[1]), dtype=torch.int8, device=0)"
    base, head = (TORCH.format(n).replace("while True:", f"{fill}\nwhile True:") for n in (0, 4))
    found = between(project, base, head, status=1)
    assert "do not fit into the GPU's memory" in notes(found)
    assert not any(run.measurement.failure for run in project.runs())
    assert {run.measurement.environment.gpu["other_processes"] for run in project.runs()} == {
        gpu_neighbours()
    }


def test_unmodified_torch_scripts_take_turns(project):
    project.commit({"train.py": TORCH.format(0)})
    project.commit({"train.py": TORCH.format(40)})
    found = compare(project, "HEAD~1", "--steps", 10, status=1, OMP_NUM_THREADS="1")
    assert "in turns" in found["method"]
    assert {run.measurement.workload.input_shape[1:] for run in project.runs()} == {(1024,)}


def test_stored_launches_of_identical_files_are_not_called_slower(project):
    project.commit({"train.py": paced("float(os.environ['SECONDS_A_STEP'])")})
    project.collect(SECONDS_A_STEP="0.02")
    project.commit()
    project.collect(SECONDS_A_STEP="0.05")
    (found,) = project.json("diff", "HEAD~1", "HEAD")
    assert (found["verdict"], found["causes"]) == ("unsure", [])
