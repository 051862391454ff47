"""MLPerf's events, and the Hugging Face Trainer's summaries."""

import json

import pytest
from pytest import approx

from pacekeeper.collectors.importers.reading import NoTimings
from pacekeeper.errors import PacekeeperError


def event(key, value=None, at=0, rank=0, **metadata):
    fields = {"namespace": "", "time_ms": 1.7e12 + 1000 * at, "event_type": "POINT_IN_TIME"}
    fields |= {"key": key, "value": value, "metadata": {"file": "train.py", **metadata}}
    return f"{rank:3}: :::MLLOG {json.dumps(fields)}\n"


def run(*events, status="success"):
    start = event("submission_benchmark", "bert") + event("global_batch_size", 8)
    return start + event("run_start") + "".join(events) + event("run_stop", at=80, status=status)


def test_only_training_speed_counts_among_tracked_stats(read):
    stats = [{"warmup_time": 320}, {"train_step_time": 0.2}, {"validation_time": 1.7}]
    stats += [{"train_step_time": 0.2, "train_loss": float("nan")}]
    other_rank = event("tracked_stats", {"train_step_time": 9}, rank=1)
    log = read(run(*(event("tracked_stats", s) for s in stats), other_rank))
    assert log.values == approx({"step_time": 0.2, "throughput": 40, "logged_run_time": 80})
    assert log.found.measurement.results[0].samples == (0.2, 0.2)
    assert log.found.probe == "bert"


def test_throughput_without_a_unit_names_the_option(read):
    text = run(event("tracked_stats", {"throughput": 25}), status="aborted")
    assert read(text).values == {"throughput": 25}
    assert "--unit tokens/s" in read(text).notes
    assert read(text, units={"": "tokens/s"}).values == {"token_throughput": 25}


def test_run_that_was_aborted_and_has_no_speed_is_refused(read):
    with pytest.raises(NoTimings, match="no run that finished"):
        read(run(status="aborted"))


def test_events_without_a_speed_leave_room_for_timing_lines(read):
    log = read(run("iter 5: loss 3.2, time 500.00ms\n"))
    assert log.values == {"logged_run_time": 80, "step_time": 0.5}


def test_two_benchmarks_are_not_mixed(read):
    with pytest.raises(PacekeeperError, match="bert and unet"):
        read(run() + run().replace("bert", "unet"))


SUMMARY = {"train_runtime": 400.0, "train_samples_per_second": 8.0, "train_steps_per_second": 0.25}
EVALUATION = {"eval_runtime": 2.0, "eval_samples_per_second": 90.0, "eval_loss": float("nan")}


def state(*entries, steps=100, planned=100):
    history = [entry | {"step": steps} for entry in entries]
    return json.dumps(
        {"global_step": steps, "log_history": history, "max_steps": planned}, indent=2
    )


@pytest.mark.parametrize(
    "text",
    [
        state({"loss": 2.0}, EVALUATION, SUMMARY),
        json.dumps(SUMMARY | EVALUATION, indent=4),
        f"{EVALUATION}\n0: {SUMMARY}\n1: {SUMMARY}\n",
        f"{ {key: f'{value:.4g}' for key, value in SUMMARY.items()} }\n",
        "***** train metrics *****\n  train_runtime            = 0:06:40.00\n"
        "  train_samples_per_second =        8.0  \n  train_steps_per_second   =       0.25\n",
    ],
    ids=["state", "all results", "printed", "printed as strings", "metrics block"],
)
def test_trainers_summary_in_each_form(read, text):
    assert read(text).values == {"step_time": 4, "throughput": 8, "logged_run_time": 400}


@pytest.mark.parametrize("text", [state({"loss": 2.0}, EVALUATION), json.dumps(EVALUATION)])
def test_evaluation_speed_is_no_training_speed(read, text):
    with pytest.raises(NoTimings, match="that of evaluation"):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        state(SUMMARY, steps=50),
        f"Total optimization steps = 100\nContinuing training from global step 50\n{SUMMARY}\n",
    ],
    ids=["stopped early", "resumed"],
)
def test_rates_that_count_steps_which_did_not_run_are_scaled(read, text):
    assert read(text).values == {"step_time": 8, "throughput": 4, "logged_run_time": 400}


def test_state_that_looks_resumed_gets_a_warning(read):
    assert "resumed" in read(state({"loss": 2.0}, SUMMARY | {"train_loss": 0.9})).notes
    assert "resumed" not in read(state({"loss": 2.0}, SUMMARY | {"train_loss": 2.0})).notes


def test_early_trainer_called_steps_samples(read):
    log = read(state({"train_runtime": 400.0, "train_samples_per_second": 0.25}))
    assert log.values == {"step_time": 4, "logged_run_time": 400}
