"""Tables and event files with a row for each step."""

import json
import random
import sys
from datetime import timedelta

import pytest
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary import Writer
from tensorboard.summary.writer.event_file_writer import EventFileWriter

EPOCHS = "epoch,time,metrics/recall(B)\n1,180.6,0.10\n2,298.1,0.12\n3,411.0,0.15\n"


def stored(desk):
    assert desk.ask("SELECT count(*) FROM runs") == [(1,)]
    return dict(desk.ask("SELECT metric, value FROM results"))


def steps(name, times, every=1):
    return f"step,{name}\n" + "".join(f"{n * every},{t}\n" for n, t in enumerate(times, 1))


def events(folder, tags, first=0):
    """As torch's SummaryWriter writes them."""
    writer = EventFileWriter(str(folder))
    for step in range(first, first + 10):
        event = Event(step=step * 5, wall_time=1.7e9 + step)
        for tag, value in tags.items():
            event.summary.value.add(tag=tag, simple_value=value)
        writer.add_event(event)
    writer.close()


def test_running_clock_gives_an_epochs_time_and_a_score_is_no_timing(desk):
    assert "--unit time=UNIT" in desk.take(EPOCHS, status=2)
    assert "running clock" in desk.take(EPOCHS, "--unit", "s", "--commit", "abc1234")
    assert stored(desk) == {"epoch_time": pytest.approx(115.2)}


@pytest.mark.parametrize(
    "options", [("--value-column", "time", "--unit", "s"), ("--unit", "s"), ("--unit", "time=s")]
)
def test_json_lines_of_steps_are_one_run_whatever_else_they_log(desk, options):
    dice = random.Random(0)
    rows = [
        {"iteration": n, "time": 0.9 if n == 0 else 0.25, "num_anchors": dice.randrange(9)}
        | {"eta_seconds": 600 - n}
        | {f"loss_{k}": dice.choice([0, 1e-05, 2]) for k in range(20)}
        for n in range(0, 600, 20)
    ]
    desk.take("\n".join(map(json.dumps, rows)), *options, name="metrics.json")
    assert stored(desk) == {"step_time": 0.25}
    assert desk.ask("SELECT count(*) FROM steps WHERE phase = 'timed'") == [(29,)]
    assert "Nothing new" in desk.take("\n".join(map(json.dumps, rows)), *options, name="copy")


@pytest.mark.parametrize(
    ("table", "seconds"),
    [
        (steps("time_s", [5, 10, 15, 20], every=10), 0.5),
        (steps("time_s", [1.7e9 + 2 * n for n in range(4)]), 2),
        (steps("time_s", [12, 22, 32, 42, 52, 11, 21]), 10),
        (steps("elapsed_s", range(500, 520, 2)), 2),
        (steps("time_s", [n // 4 for n in range(1, 40)]), 0.25),
        (steps("time_ms", [100, 101, 102]), 0.101),
        (steps("train/step_time (ms)", range(100, 111)), 0.105),
        (steps("total_step_time_s", [n / 2 for n in range(1, 41)]), 0.5),
        (steps("total_step_time_s", [0.5, 0.51, 0.52]), 0.51),
        (steps("step_time_s", [1.7e9 + 2 * n for n in range(4)]), 2),
        (steps("train_s", [5, 10, 15, 20]), 5),
        (steps("it/s", [4, 4, 4]), 0.25),
        ('step,time_s\n500/2000,5\n"1,000",10\n"1,500",15\n', 0.01),
        (",epoch,step,step_time_ms\n0,0,49,500\n1,0,99,120\n2,1,149,122\n", 0.121),
    ],
)
def test_times_are_told_from_a_running_clock(desk, table, seconds):
    desk.take(table)
    assert stored(desk) == {"step_time": pytest.approx(seconds)}


@pytest.mark.parametrize(("option", "seconds"), [("--cumulative", 2), ("--no-cumulative", 509)])
def test_times_that_may_be_either_are_asked_about(desk, option, seconds):
    table = steps("time_s", range(500, 520, 2))
    assert option in desk.take(table, status=2)
    desk.take(table, option)
    assert stored(desk) == {"step_time": seconds}


def test_clock_without_a_known_step_column_is_not_taken_for_repeats(desk):
    table = steps("time_s", range(3, 33, 3)).replace("step", "round")
    options = "--commit", "abc1234"
    assert "--step-column" in desk.take(table, *options, "--ignore-column", "round", status=2)
    assert "running clock" in desk.take("time_s,loss\n181,3\n298,2\n411,1\n", *options, status=2)
    desk.take(table, *options, "--step-column", "round")
    assert stored(desk) == {"step_time": 3}


def test_clock_that_is_named_after_epochs_gives_one_epochs_time(desk):
    desk.take("epoch,cumulative_epoch_time_s\n1,60\n2,120\n3,180\n")
    assert stored(desk) == {"epoch_time": 60}


@pytest.mark.parametrize("times", [range(2, 8, 2), range(50, 90, 2)])
def test_step_times_that_add_up_are_asked_about(desk, times):
    assert "--cumulative" in desk.take(steps("step_time_s", times), status=2)
    desk.take(steps("step_time_s", times), "--cumulative")
    assert stored(desk) == {"step_time": 2}


def ray_results(counter):
    rows = (
        {counter: n, "loss": 1 / n, "time_total_s": 2.0 * n, "timestamp": 1_700_000_000 + 2 * n}
        for n in range(1, 6)
    )
    return "\n".join(map(json.dumps, rows))


def test_ray_tunes_results_are_one_run(desk):
    desk.take(ray_results("training_iteration"), name="result.json")
    assert stored(desk) == {"step_time": 2}


def test_dated_rows_of_a_clock_are_not_taken_for_a_history(desk):
    assert "--step-column" in desk.take(ray_results("round"), name="result.json", status=2)
    desk.take(ray_results("round"), "--step-column", "round", name="result.json")
    assert stored(desk) == {"step_time": 2}


@pytest.mark.parametrize("options", [(), ("--cumulative",)])
def test_step_time_comes_from_the_runs_clock_and_not_from_gpu_hours(desk, options):
    rows = "".join(f"{100 * n},{n / 10},{8 * n / 10}\n" for n in range(1, 6))
    desk.take(f"step,elapsed_h,gpu_hours\n{rows}", *options)
    assert stored(desk) == {"step_time": pytest.approx(3.6)}


@pytest.mark.parametrize("name", ["total_gpu_seconds", "audio_seconds"])
def test_sum_of_other_time_is_a_clock_only_when_an_option_says_so(desk, name):
    assert "--cumulative" in desk.take(steps(name, [8, 16, 24]), status=2)
    desk.take(steps(name, [8, 16, 24]), "--cumulative")
    assert stored(desk) == {"step_time": 8}


@pytest.mark.parametrize("by_value_column", [False, True])
@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("_runtime", [95, 190, 285]),
        ("elapsed", ["0:01:35", "0:03:10", "0:04:45.0"]),
        ("elapsed", [f'"{timedelta(seconds=95 * n)}"' for n in range(905, 915)]),
    ],
)
def test_clock_that_is_read_only_by_name_is_named_in_the_refusal(
    desk, name, cells, by_value_column
):
    table = steps(name, cells)
    assert f"--unit {name}=UNIT" in desk.take(table, status=2)
    options = (
        ("--value-column", name, "--unit", "s") if by_value_column else ("--unit", f"{name}=s")
    )
    desk.take(table, *options)
    assert stored(desk) == {"step_time": 95}


def test_minimums_in_event_files_are_no_rates(desk):
    events(desk.folder / "run", {"rewards/min": 0.5, "completions/min": 20, "step_time_ms": 250})
    desk.run("import", "run")
    assert stored(desk) == {"step_time": 0.25}


def test_unit_for_all_goes_to_benchmarks_and_not_to_scores(desk):
    desk.take("commit,layer_norm,cross_entropy,top1_accuracy,step\na,2,4,0.7,0.5\n", "--unit", "ms")
    assert stored(desk) == {"layer_norm": 0.002, "cross_entropy": 0.004, "step": 0.0005}


def test_rows_that_lie_days_apart_stay_a_history(desk):
    desk.take("date,epoch,time_s\n2025-01-01,10,100\n2025-02-01,20,110\n2025-03-01,30,105\n")
    assert desk.ask("SELECT metric, count(DISTINCT run_id) FROM results GROUP BY 1") == [
        ("time", 3)
    ]


def test_steps_of_several_commits_or_settings_are_a_run_each(desk):
    cells = [(c, d, n, t) for c in "ab" for d, t in (("half", 1), ("full", 2)) for n in range(3)]
    table = "commit,dtype,step,step_time_s\n" + "".join("{},{},{},{}\n".format(*c) for c in cells)
    assert "differ in dtype" in desk.take(table, status=2)
    assert "4 runs, 2 series" in desk.take(table, "--param-column", "dtype")
    assert desk.values() == [1, 1, 2, 2]


def test_event_files_of_a_folder_are_one_run_without_its_scores(desk):
    tags = {"train/loss": 2.5, "perf/step_time_ms": 250, "perf/images_per_sec": 128}
    for first in (0, 10):
        events(desk.folder / "runs/vit", tags | {"eval/samples_per_second": 900}, first)
    last = max((desk.folder / "runs/vit").iterdir())
    last.write_bytes(last.read_bytes()[:-7])
    assert "tensorboard/vit on imported: step_time 250 ms" in desk.run("import", "runs")
    assert stored(desk) == {"step_time": 0.25, "throughput": 128, "eval/samples_per_second": 900}
    assert desk.ask("SELECT count(*) FROM steps") == [(19,)]
    assert "Nothing new" in desk.run("import", "runs")


def test_scalars_in_tensors_are_read_and_a_tag_may_need_its_unit(desk):
    writer = Writer(str(desk.folder / "run"))
    for tag, value in {"loss": 2.0, "step_time": 0.5}.items():
        writer.add_scalar(tag, value, step=10)
    writer.close()
    assert "--unit step_time=UNIT" in desk.run("import", "run", status=2)
    desk.run("import", "run", "--unit", "s")
    assert stored(desk) == {"step_time": 0.5}


def test_events_without_timings_give_their_wall_time_only_when_asked(desk):
    events(desk.folder / "run", {"loss": 2.5})
    assert "--unit wall_time=s" in desk.run("import", "run", status=2)
    desk.run("import", "run", "--unit", "wall_time=s")
    assert stored(desk) == {"step_time": pytest.approx(0.2)}


def test_events_name_the_package_that_reads_them(desk, monkeypatch):
    events(desk.folder / "run", {"loss": 2.5})
    monkeypatch.setitem(sys.modules, "tensorboard.util.tensor_util", None)
    assert "pip install tensorboard" in desk.run("import", "run", status=2)
