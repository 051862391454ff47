import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pacekeeper.timer
from pacekeeper.timer import KEPT_STEPS, StepTimer, find_warmup


@pytest.fixture
def run(monkeypatch):
    """Steps of exact lengths, on a clock that the test moves."""
    now = [0.0]
    monkeypatch.setattr(pacekeeper.timer._HostClock, "mark", staticmethod(lambda: now[0]))

    def run(timer, times, **counts):
        for seconds in times:
            now[0] += seconds
            timer.step(**counts)
        return timer.summary()

    return run


def test_throughput_is_total_over_total(run):
    summary = run(StepTimer("host"), [0, 2, 2, 2, 1, 3, 1, 3], samples=100, tokens=400)
    assert (summary.throughput, summary.token_throughput, summary.warmup) == (50, 200, 3)
    assert str(summary) == "4 steps, 2000 ms each, 50.0 samples/s, 200.0 tokens/s"


def test_paused_step_is_left_out(run):
    timer = StepTimer("host")
    run(timer, [1] * 30, samples=2)
    timer.pause()
    assert run(timer, [60, 1], samples=2).throughput == 2


def test_one_setting_switches_it_off(run, monkeypatch):
    monkeypatch.setenv("PACEKEEPER_TIMER", "off")
    assert str(run(StepTimer(), [1] * 10)) == "No steps were timed."
    assert run(StepTimer("host", enabled=True), [1] * 10).step_time == 1


def test_long_run_keeps_a_bounded_number_of_steps(run):
    assert len(run(StepTimer("host"), [1] * (3 * KEPT_STEPS)).times) == KEPT_STEPS


def test_unknown_clock_is_refused_with_the_choices():
    with pytest.raises(ValueError, match="auto, host, cuda, cupy"):
        StepTimer("gpu")


def test_file_works_when_copied_on_its_own(tmp_path):
    (tmp_path / "steps.py").write_text(Path(pacekeeper.timer.__file__).read_text())
    code = "import steps; t = steps.StepTimer(); [t.step(1) for _ in range(9)]; print(t.summary())"
    output = subprocess.check_output([sys.executable, "-S", "-c", code], cwd=tmp_path, text=True)
    assert "samples/s" in output


@pytest.mark.parametrize(
    ("times", "warmup"),
    [
        ([1] * 50, 3),
        ([90, 9, 5, 3, 2, 1.5] + [1] * 50, 6),
        ([90, 1, 1, 1, 1, 1, 40] + [1] * 50, 7),
        ([0.1] * 8 + [1] * 50, 8),
        ([1, 1, 1, 1, 9] * 10, 3),
        ([1] * 20 + [9] + [1] * 30, 3),
    ],
    ids=["steady", "settling", "second compilation", "full queue", "regular stall", "late stall"],
)
def test_warmup_is_the_start_that_is_unlike_the_rest(times, warmup):
    assert find_warmup(times) == warmup


@given(st.lists(st.floats(0, 1e6), min_size=1))
def test_warmup_always_leaves_a_step(times):
    assert 0 <= find_warmup(times) < len(times)
