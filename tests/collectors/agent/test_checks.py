"""What the agent gathers for the checks in real torch loops, and what the checks make of it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from pacekeeper.analysis.checks.learning import check_learning, numerics_note
from pacekeeper.analysis.checks.peak_memory import check_peak_memory
from pacekeeper.collectors.agent.checks import CODE_ROOT
from pacekeeper.collectors.agent.checks.allocations import tensors_at_peak
from pacekeeper.collectors.hardware.detect import GpuWatch
from pacekeeper.collectors.launch.agent_output import read_reports
from pacekeeper.collectors.launch.measurement import measurement_from
from pacekeeper.collectors.launch.workspace import lay_out_agent
from pacekeeper.config import Limits

SAME_LOSSES = ["accumulation", "scaled", "checkpointed", "compiled"]
HEALTHY = [*SAME_LOSSES, "scaler_overflows", "smaller_model", "zero_initialised_head"]
STOPPED = {
    "under_no_grad": "no parameter gets a gradient",
    "no_backward": "no parameter gets a gradient",
    "cleared_before_the_step": "no parameter gets a gradient",
    "detached": "most of its parameters",
    "frozen": "most of its parameters",
    "nan_inputs": "loss is not finite",
    "nan_later": "weights became NaN",
}


def launch_all(folder, device, names):
    script = Path(__file__).with_name("learning_loops.py")
    env = {"PYTHONPATH": lay_out_agent(folder / "boot"), "PACEKEEPER_OUTPUT": folder}
    env = {**os.environ, **env, CODE_ROOT: script.parent}
    command = [sys.executable, script, folder, device, *names]
    errors = subprocess.run(command, env=env, capture_output=True, text=True).stderr
    assert all((folder / name / "ended").exists() for name in names), errors
    return {
        name: [measurement_from(read_reports(folder / name), GpuWatch(()), "auto", 0, None, None)]
        for name in names
    }


@pytest.fixture(scope="module")
def cpu(tmp_path_factory):
    names = ["plain", "other_numerics", "larger_batch", *HEALTHY, *STOPPED]
    return launch_all(tmp_path_factory.mktemp("cpu"), "cpu", names)


@pytest.mark.parametrize("name", HEALTHY)
def test_loop_that_learns_passes(cpu, name):
    learning = cpu[name][0].learning
    assert learning.trained > 0 and learning.untrained == 0
    assert check_learning(cpu["plain"], cpu[name], Limits()).ok


@pytest.mark.parametrize("name", SAME_LOSSES)
def test_losses_are_the_same_however_the_step_is_written(cpu, name):
    expected = cpu["plain"][0].learning.losses
    assert len(expected) == 3 and expected[2] < expected[0]
    assert cpu[name][0].learning.losses == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", STOPPED)
def test_loop_that_stopped_learning_fails_unless_base_did_too(cpu, name):
    check = check_learning(cpu["plain"], cpu[name], Limits())
    assert check.fails and STOPPED[name] in check.problem
    assert check_learning(cpu[name], cpu[name], Limits()).ok
    assert check_learning(cpu[name], cpu["plain"], Limits()).ok


def test_freezing_can_be_accepted_but_training_nothing_cannot(cpu):
    limits = Limits(allow_frozen=True)
    accepted = check_learning(cpu["plain"], cpu["frozen"], limits)
    assert accepted.ok and "289 of 289 → 17 of 289" in accepted.summary
    assert check_learning(cpu["plain"], cpu["under_no_grad"], limits).fails


def test_changed_numerics_are_noted_only_where_base_repeats_itself(cpu):
    plain, other = cpu["plain"], cpu["other_numerics"]
    assert "the numerics changed" in numerics_note(2 * plain, other)
    assert not numerics_note(2 * plain, cpu["scaled"])
    assert not numerics_note(plain, other)
    assert not numerics_note(plain + cpu["smaller_model"], other)


@pytest.mark.parametrize("name", ["larger_batch", "smaller_model"])
def test_losses_of_another_workload_are_not_called_changed_numerics(cpu, name):
    assert cpu[name][0].learning.losses != cpu["plain"][0].learning.losses
    assert not numerics_note(2 * cpu["plain"], cpu[name])


def test_compilation_and_imports_are_parts_of_the_start_up(cpu):
    plain, compiled = (cpu[name][0].start_up for name in ("plain", "compiled"))
    assert plain.imports > 0 and plain.compilation == 0 < compiled.compilation


def test_tensors_at_the_peak_include_those_older_than_the_events():
    def event(action, address, size):
        return {"action": action, "addr": address, "size": size, "frames": f"at {address}"}

    events = [event("alloc", 1, 10), event("alloc", 2, 50), event("free_requested", 2, 50)]
    events += [event("free_completed", 2, 50), event("alloc", 3, 20)]
    blocks = [
        {"address": at, "size": size, "state": "active_allocated", "frames": f"at {at}"}
        for at, size in ((0, 7), (1, 10), (3, 20))
    ]
    snapshot = {"device_traces": [events], "segments": [{"device": 0, "blocks": blocks}]}
    assert sorted(tensors_at_peak(snapshot, 0)) == [(7, "at 0"), (10, "at 1"), (50, "at 2")]


@pytest.mark.gpu
def test_gpu_gives_the_line_that_allocates_more_and_the_unscaled_losses(tmp_path):
    gpu = launch_all(tmp_path, "cuda", ["plain", "more_memory", "scaled", "nan_inputs"])
    memory = check_peak_memory(gpu["plain"], gpu["more_memory"], Limits())
    assert memory.line and "x.repeat" in memory.line.text, memory
    losses = [gpu[name][0].learning.losses for name in ("plain", "scaled")]
    assert len(losses[0]) == 3 and losses[1] == pytest.approx(losses[0], rel=1e-4)
    assert check_learning(gpu["plain"], gpu["nan_inputs"], Limits()).fails
