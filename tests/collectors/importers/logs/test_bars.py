import pytest
from pytest import approx
from tqdm import tqdm

from pacekeeper.collectors.importers.reading import NoTimings
from pacekeeper.errors import PacekeeperError

LIGHTNING = "{l_bar}{bar}| {n_fmt}/{total_fmt} [{elapsed}<{remaining}, {rate_noinv_fmt}{postfix}]"


def bar(times, name="", total=None, start=0, clock=0.0, running_mean=False, **style):
    """tqdm's own redraws for steps that take these times."""
    total = len(times) if total is None else total
    text = "\r" + tqdm.format_meter(start, total, clock, prefix=name, **style)
    for n, seconds in enumerate(times, start + 1):
        clock += seconds
        rate = None if running_mean else 1 / seconds
        text += "\r" + tqdm.format_meter(n, total, clock, prefix=name, rate=rate, **style)
    return text


def lightning(times, name):
    return bar(times, name, running_mean=True, bar_format=LIGHTNING, postfix="v_num=3")


@pytest.mark.parametrize("style", [{}, {"ascii": True}, {"total": 0}, {"unit": "batch"}])
def test_rate_may_flip_within_a_bar(read, style):
    log = read(bar([30, 0.8, 1.25, 0.8, 1.25, 1.25], **style))
    assert log.steps.seconds == approx([30, 0.8, 1.25, 0.8, 1.25, 1.25])
    assert log.values == {"step_time": 1.25}


@pytest.mark.parametrize("seconds", [0.2, 0.5, 40, 300])
def test_slow_first_step_does_not_linger_in_lightnings_running_mean(read, seconds):
    text = lightning([0.01] * 2, "Sanity Checking DataLoader 0")
    text += lightning([60 + seconds] + [seconds] * 99, "Epoch 0")
    text += lightning([0.01] * 300, "Validation DataLoader 0")
    log = read(text)
    assert log.values == approx({"step_time": seconds}, rel=0.03)
    assert (log.found.probe, log.format) == ("lightning", "Lightning progress bar")


def test_bar_with_too_few_digits_says_so(read):
    assert "may be off by up to" in read(lightning([60] + [0.02] * 99, "Epoch 0")).notes
    assert "may be off" not in read(lightning([0.02] * 100, "Epoch 0")).notes


def test_epochs_of_which_only_the_last_redraw_is_left_each_count(read):
    text = "".join(
        lightning([seconds] * 50, f"Epoch {n}").rpartition("\r")[2] + "\n"
        for n, seconds in enumerate([1, 0.5, 0.5])
    )
    assert read(text).steps.seconds == approx([1, 0.5, 0.5])


def test_lightnings_rich_bar(read):
    text = "Epoch 1/1  ━━━━━━━━━━━━━━━━━ 60/60 0:00:15 • 0:00:00 4.00it/s v_num: 1.000  \n"
    assert read(text).values == {"step_time": 0.25}


@pytest.mark.parametrize(
    "name",
    ["Loading checkpoint shards", "Evaluating", "Epoch 3 [val]", "Tokenizing train", "Epoch"],
)
def test_bar_that_is_not_training_is_skipped_or_refused(read, name):
    other = bar([9] * 50, name) + "\n"
    assert read(other + bar([0.5] * 5)).values == {"step_time": 0.5}
    with pytest.raises(NoTimings, match="do not count training steps"):
        read(other)


def test_unnamed_bar_over_epochs_gives_way_to_the_bar_within(read):
    text = "".join(bar([0.5] * 20) + bar([10], total=3, start=n, clock=10 * n) for n in range(3))
    assert read(text).values == {"step_time": 0.5}


def trainer(resumed=0):
    text = ""
    for n in range(resumed, 40, 10):
        text += bar([0.5] * 10, total=40, start=n, clock=(n - resumed) * 0.9) + "\n"
        text += "{'loss': 2.1, 'epoch': 0.1}\n" + bar([0.04] * 100)
    runtime = (40 - resumed) * 0.9
    return text + (
        f"\n{{'train_runtime': {runtime}, 'train_samples_per_second': {320 / runtime:.3f}, "
        f"'train_steps_per_second': {40 / runtime:.3f}, 'train_loss': 2.1}}\n"
    )


def test_trainers_log_gives_its_bars_steps_and_its_own_rate(read):
    log = read(trainer())
    assert log.values == {"step_time": 0.5, "throughput": 8.889, "logged_run_time": 36}
    killed = read(trainer().partition("{'train_runtime'")[0])
    assert (killed.found.probe, killed.values) == (log.found.probe, {"step_time": 0.5})


def test_bar_of_a_trainer_that_only_evaluates_is_refused(read):
    with pytest.raises(NoTimings, match="Trainer's evaluation"):
        read(bar([0.04] * 100) + "\n{'eval_runtime': 4.0, 'eval_samples_per_second': 200.0}\n")


def test_rate_that_a_resumed_trainer_overstates_is_left_out(read):
    assert read(trainer(resumed=30)).values == {"step_time": 0.5, "logged_run_time": 9}


@pytest.mark.parametrize("names", [("", ""), ("Train actor", "Train critic")])
def test_two_bars_that_may_be_training_are_refused_with_a_pattern_that_settles_it(read, names):
    text = bar([0.5] * 30, names[0]) + "\n" + bar([0.25] * 40, names[1])
    with pytest.raises(PacekeeperError, match="Training may be") as refusal:
        read(text)
    pattern = str(refusal.value).partition("--pattern '")[2].removesuffix("'.")
    assert read(text, pattern=pattern).values == {"step_time": 0.5}


def test_bars_of_several_ranks_count_once(read):
    redraws = bar([0.5] * 10, "Training").split("\r")
    assert read("\r".join(r for r in redraws for _ in range(4))).steps.index == tuple(range(1, 11))


def test_timing_lines_come_before_a_bar(read):
    log = read(bar([9] * 5) + "\niter 5: loss 3.2, time 500.00ms\n")
    assert log.values == {"step_time": 0.5}
    assert log.skipped == {"of another kind (progress bar)": 5}
