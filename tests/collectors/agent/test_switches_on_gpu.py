"""The switches with CUDA tensors. Most tests share three small launches, which run at once."""

import pytest

from pacekeeper.analysis.tuning.same_work import loss_gap, other_work
from pacekeeper.collectors.tuning.choosing import next_switches, situation_of
from switching import ANYWHERE, AS_IT_IS, ON_GPU, SWITCHED, launch, launches, missed

pytestmark = pytest.mark.gpu
# What the script sees of each switch of ON_GPU.
SEEN = ("pinned", "non_blocking", "tf32", "benchmark", "expandable")
COMPILED = ("compile", "cuda-graphs")
GAN = """\
import torch
maker, judge = (torch.nn.Linear(8, width).cuda() for width in (8, 1))
for_maker, for_judge = (torch.optim.SGD(each.parameters(), 1e-3) for each in (maker, judge))
for real in torch.utils.data.DataLoader(torch.rand(10**4, 8), 16):
    for_judge.zero_grad()
    judge(real.cuda()).sigmoid().mean().neg().backward()
    fake = maker(torch.randn(16, 8, device="cuda"))
    judge(fake.detach()).sigmoid().mean().backward()
    for_judge.step()
    for_maker.zero_grad()
    judge(fake).sigmoid().mean().neg().backward()
    for_maker.step()
"""


@pytest.fixture(scope="module")
def launched(tmp_path_factory):
    switches = {"plain": (), "all": ANYWHERE + ON_GPU, "compiled": COMPILED}
    return launches(tmp_path_factory.mktemp("gpu"), "cuda", **switches)


@pytest.mark.parametrize(("switch", "seen"), list(zip(ON_GPU, SEEN, strict=True)))
def test_switch_for_the_gpu_takes_effect(launched, switch, seen):
    assert (launched["plain"][1][seen], launched["all"][1][seen]) == (False, True)
    assert missed(launched["all"][0], [switch]) == {}


def test_other_switches_take_effect_on_the_gpu_too(launched):
    assert launched["plain"][1].items() >= AS_IT_IS.items()
    assert launched["all"][1].items() >= SWITCHED.items()
    assert missed(launched["all"][0], ANYWHERE) == {}


def test_compiled_model_is_replayed_as_cuda_graphs(launched):
    run, seen = launched["compiled"]
    assert (seen["graphs"], missed(run, COMPILED)) == (1, {})


@pytest.mark.parametrize("name", ["all", "compiled"])
def test_switches_leave_the_work_and_the_first_losses(launched, name):
    plain, switched = (launched[each][0].measurement for each in ("plain", name))
    assert other_work([plain], switched, 0.05) == ""
    assert loss_gap([plain], switched) < 0.05


def test_starved_gpu_gets_workers_with_pinned_memory(launched):
    workers, pinned, *_ = next_switches(situation_of(launched["plain"][0], ()), (), 0.02)
    assert (workers.partition("=")[0], pinned) == ("workers", "pinned-memory")


def test_gan_keeps_its_outputs_under_cuda_graphs_with_marked_steps(tmp_path):
    switches = "compile", "cuda-graphs=marked"
    run = launch(tmp_path / "p", GAN, "python train.py", *switches)
    assert missed(run, switches) == {}
    assert situation_of(run, switches).backward_lines == 3
