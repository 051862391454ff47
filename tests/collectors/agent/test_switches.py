"""Each switch takes effect in an unmodified script, as the script itself sees it."""

import pytest

from pacekeeper.analysis.tuning.same_work import loss_gap, other_work
from pacekeeper.collectors.tuning.choosing import next_switches, situation_of
from pacekeeper.collectors.tuning.instructions import instructions_for
from switching import ANYWHERE, AS_IT_IS, ON_GPU, SWITCHED, launch, launches, missed

# Neither makes an optimizer, which would take seconds to import.
STREAM = """\
import random, sys, torch

class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return (torch.full((2,), float(i)) for i in range(10**5))

class OwnGenerator(torch.utils.data.Dataset):
    dice = random.Random(1)

    def __len__(self):
        return 10**5

    def __getitem__(self, _):
        return torch.full((2,), self.dice.random())

model = torch.nn.Linear(2, 1)
for rows in torch.utils.data.DataLoader(globals()[sys.argv[1]](), 8):
    model(rows).mean().backward()
    with torch.no_grad():
        model.weight -= 1e-3 * model.weight.grad
    model.zero_grad()
"""

EPOCHS = """\
import os, sys, torch

class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, i):
        return torch.rand(2), os.getpid()

class Curriculum(Rows):
    def set_epoch(self, epoch):
        self.epoch = epoch

loader = torch.utils.data.DataLoader(globals()[sys.argv[1]](), num_workers=1)
model = torch.nn.Linear(2, 1)
while True:
    for rows, worker in loader:
        print(int(worker), file=open(sys.argv[2], "a"))
        model(rows).mean().backward()
        with torch.no_grad():
            model.weight -= 1e-3 * model.weight.grad
        model.zero_grad()
"""

LIGHTNING = """\
import lightning, torch

class Coder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Linear(16, 16)

    def training_step(self, x):
        return torch.nn.functional.mse_loss(self.net(x), x)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())

loader = torch.utils.data.DataLoader(torch.randn(10**4, 16), batch_size=8)
lightning.Trainer(accelerator="cpu", logger=False).fit(Coder(), loader)
"""


@pytest.fixture(scope="module")
def launched(tmp_path_factory):
    switches = {"plain": (), "all": (*ANYWHERE, "malloc", *ON_GPU), "compiled": ("compile", "bf16")}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        return launches(tmp_path_factory.mktemp("cpu"), "cpu", **switches)


def test_switches_change_what_the_script_sees(launched):
    assert launched["plain"][1].items() >= AS_IT_IS.items()
    assert launched["all"][1].items() >= SWITCHED.items()
    assert missed(launched["all"][0], ANYWHERE) == {}


def test_compile_makes_one_graph_of_the_model(launched):
    run, seen = launched["compiled"]
    assert (seen["graphs"], missed(run, ["compile"])) == (1, {})


@pytest.mark.parametrize("name", ["all", "compiled"])
def test_switches_leave_the_work_and_the_first_losses(launched, name):
    plain, switched = (launched[each][0].measurement for each in ("plain", name))
    assert other_work([plain], switched, 0.05) == ""
    assert loss_gap([plain], switched) < 0.05
    assert switched.workload.samples == 16


def test_starved_script_gets_workers_first(launched):
    first, *_ = next_switches(situation_of(launched["plain"][0], ()), (), 0.02)
    assert first.startswith("workers=")


def test_instructions_name_the_lines_to_edit(launched):
    switches = ["workers=2", "fused-optimizer"]
    workers, fused = instructions_for(switches, launched["all"][0].measurement)
    assert (workers.text, workers.exact) == ("Give the DataLoader num_workers=2.", True)
    assert "DataLoader(Images()" in workers.lines[0].text
    assert (fused.text, fused.exact) == ("Give AdamW fused=True.", False)
    assert [(line.file, line.number) for line in fused.lines] == [("train.py", 20)]


def test_switches_for_the_gpu_report_no_effect_without_one(launched):
    assert set(missed(launched["all"][0], (*ON_GPU, "malloc"))) == set(ON_GPU)


def test_stream_that_does_not_shard_gets_no_workers(tmp_path):
    run = launch(tmp_path / "p", STREAM, "python train.py Stream", "workers=2")
    assert "would repeat its data" in missed(run, ["workers=2"])["workers=2"]
    assert run.measurement.switched.repeated_tensors == 0


def test_workers_that_copy_one_generator_are_seen_to_repeat_batches(tmp_path, launched):
    run = launch(tmp_path / "p", STREAM, "python train.py OwnGenerator", "workers=2")
    assert run.measurement.switched.repeated_tensors == 1
    assert launched["all"][0].measurement.switched.repeated_tensors == 0


def test_under_lightning_its_option_is_named(tmp_path):
    switches = "workers=2", "bf16"
    run = launch(tmp_path / "p", LIGHTNING, "python train.py", *switches)
    workers, bf16 = instructions_for(switches, run.measurement)
    assert missed(run, switches) == {}
    assert workers.lines[0].text.startswith("loader = ")
    assert bf16.text == 'Give the Trainer precision="bf16-mixed".'


@pytest.mark.parametrize(("data", "stays"), [("Rows", True), ("Curriculum", False)])
def test_worker_stays_for_all_epochs_unless_its_data_set_changes(tmp_path, data, stays):
    command = f"python train.py {data} {tmp_path / 'workers'}"
    run = launch(tmp_path / "p", EPOCHS, command, "persistent-workers")
    assert (len(set((tmp_path / "workers").read_text().split())) == 1) == stays
    assert (not missed(run, ["persistent-workers"])) == stays
    assert situation_of(run, ()).epoch_batches == (0 if stays else 4)
