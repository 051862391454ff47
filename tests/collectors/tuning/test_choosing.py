from dataclasses import replace

from pacekeeper.collectors.agent.switches import SWITCHES
from pacekeeper.collectors.agent.switches.situation import Situation
from pacekeeper.collectors.tuning.choosing import LeftOut, next_switches

SETTINGS = {"loader_workers": 0, "loader_pins_memory": False, "parameter_type": "float32"}
SETTINGS |= {"optimizer": "AdamW", "autocast": "off", "threads": 16}
STARVED = Situation(
    step=0.12,
    on_gpu=True,
    cores=16,
    settings=SETTINGS,
    switches=frozenset(),
    parts={"data": 0.06, "copies": 0.005, "launches": 0.005, "compute": 0.05},
    findings={"data loading": 0.06, "no tf32": 0.035},
    products=0.04,
)
LOADING = frozenset({"workers", "pinned-memory", "non-blocking"})


def test_choice_follows_the_bound_as_it_moves():
    assert next_switches(STARVED, (), 0.02) == ("workers=8", "pinned-memory", "non-blocking")
    fed = replace(STARVED, step=0.055, switches=LOADING, parts={"launches": 0.005, "compute": 0.05})
    assert next_switches(fed, (), 0.02) == ("tf32",)
    parts = {"launches": 0.012, "compute": 0.018}
    fast = replace(fed, step=0.03, switches=LOADING | {"tf32"}, parts=parts, findings={})
    assert next_switches(fast, (), 0.02) == ("compile", "cuda-graphs", "bf16")


def test_optimizer_with_a_small_part_of_the_launches_is_fused_in_the_trial_that_compiles():
    parts, findings = {"launches": 0.019, "compute": 0.018}, {"unfused optimizer": 0.005}
    now = replace(STARVED, step=0.038, switches=LOADING, parts=parts, findings=findings)
    assert next_switches(now, (), 0.02) == ("compile", "cuda-graphs", "bf16", "fused-optimizer")


def test_gpu_that_is_kept_just_busy_with_short_kernels_gets_cuda_graphs_with_compiling():
    parts = {"host": 0.0006, "compute": 0.0058}
    busy = replace(STARVED, step=0.0064, parts=parts, findings={}, products=0.0)
    assert next_switches(replace(busy, kernels=390), (), 0.02) == ("compile", "cuda-graphs")
    assert next_switches(replace(busy, kernels=40), (), 0.02) == ("compile",)


def test_switch_that_is_left_out_is_no_partner_either():
    assert next_switches(STARVED, ["pinned-memory"], 0.02) == ("workers=8", "non-blocking")


def test_well_tuned_script_gets_no_trial():
    settings = {"autocast": "bfloat16", "optimizer": "AdamW (fused)", "compiled_graphs": 1}
    tuned = replace(STARVED, settings=settings, parts={"compute": 0.12}, findings={})
    assert next_switches(tuned, (), 0.02) == ()


def test_on_a_cpu_no_switch_for_the_gpu_is_tried():
    now = replace(STARVED, on_gpu=False, findings={"data loading": 0.06}, convolutions=0.02)
    tried = []
    while switches := next_switches(now, tried, 0.02):
        tried += [switch.partition("=")[0] for switch in switches]
    assert set(tried) == {"workers", "channels-last", "compile", "threads", "malloc"}


def test_every_switch_that_another_waits_for_exists():
    assert {name for kind in SWITCHES.values() for name in kind.after} <= SWITCHES.keys()


def test_workers_stay_where_epochs_are_short():
    def tried(batches, workers):
        settings = SETTINGS | {"loader_workers": workers}
        now = replace(STARVED, epoch_batches=batches, settings=settings)
        return next_switches(now, ["tf32", "bf16", "compile", "pinned-memory"], 0.02)

    assert tried(200, 0) == ("workers=8", "persistent-workers", "non-blocking")
    assert tried(20_000, 0) == ("workers=8", "non-blocking")
    assert tried(16, 8) == ("persistent-workers",)
    assert "persistent-workers" not in tried(200, 8)


def test_step_with_several_backward_passes_is_marked_for_cuda_graphs():
    parts = {"launches": 0.012, "compute": 0.003}
    gan = replace(STARVED, step=0.015, parts=parts, findings={}, products=0.0, backward_lines=3)
    assert next_switches(gan, (), 0.02) == ("compile", "cuda-graphs=marked")


def test_switch_without_a_gain_is_tried_again_once_the_step_is_far_shorter():
    left_out = LeftOut(["tf32"])
    left_out.add(["fused-optimizer"], "same", 0.015)
    left_out.add(["channels-last"], "failed", 0.015)
    left_out.add(["compile", "bf16"], "unsure", 0.015)
    left_out.add(["workers=8", "pinned-memory"], "faster", 0.015)
    for_good = {"tf32", "channels-last", "compile", "workers", "pinned-memory"}
    assert left_out.at(0.014) == for_good | {"fused-optimizer"}
    assert left_out.at(0.005) == for_good
