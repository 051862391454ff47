"""Which GPUs make the machine, with a stand-in for NVML."""

import dataclasses
import json
from types import SimpleNamespace

import pynvml
import pytest

from pacekeeper.collectors.agent import facts
from pacekeeper.collectors.hardware import devices
from pacekeeper.collectors.hardware.detect import GpuWatch, as_used, machine_of, this_machine
from pacekeeper.collectors.paired.side import PairedSetup
from pacekeeper.run import Environment, Measurement
from pacekeeper.storage.journal.files import Journal
from projects import timed_loop


def card(name, uuid, *slices):
    return SimpleNamespace(name=f"NVIDIA {name}", uuid=uuid, slices=slices)


def lacking(*_):
    raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)


T4, A100 = card("T4", "GPU-aa"), card("A100", "GPU-bb")
SPLIT = card("A30", "GPU-cc", None, card("A30 MIG 2g", "MIG-dd"), card("A30 MIG 1g", "MIG-ee"))


@pytest.fixture
def host(monkeypatch):
    """None stands for a card or a slice that NVML gives no handle for."""

    def set_up(cards, visible=None, cuda=(), **more):
        answers = {
            "Init": lambda: None,
            "DeviceGetCount": lambda: len(cards),
            "DeviceGetHandleByIndex": lambda index: cards[index] or lacking(),
            "DeviceGetName": lambda gpu: gpu.name,
            "DeviceGetUUID": lambda gpu: gpu.uuid,
            "DeviceGetMigMode": lambda gpu: [1, 1] if gpu.slices else lacking(),
            "DeviceGetMaxMigDeviceCount": lambda gpu: len(gpu.slices),
            "DeviceGetMigDeviceHandleByIndex": lambda gpu, index: gpu.slices[index] or lacking(),
        }
        for name in [name for name in vars(pynvml) if name.startswith("nvmlDevice")]:
            monkeypatch.delattr(pynvml, name)
        for name, answer in (answers | more).items():
            monkeypatch.setattr(pynvml, f"nvml{name}", answer, raising=False)
        monkeypatch.setattr(devices, "cuda_uuids", lambda: cuda)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        if visible is not None:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        devices.visible_gpus.cache_clear()

    yield set_up
    devices.visible_gpus.cache_clear()


@pytest.mark.parametrize(
    ("cards", "visible", "cuda", "name"),
    [
        ([T4, None, T4, T4], None, (), "3× T4"),
        ([A100], "MIG-hidden", (), "A100"),
        ([T4, T4], "1,7,0", (), "T4"),
        ([T4, A100], "0", ["bb"], "A100"),
        ([T4, A100], "GPU-b", (), "A100"),
        ([T4, SPLIT], "MIG-ee", (), "A30 MIG 1g"),
        ([T4, SPLIT], "1", ["ee"], "A30 MIG 1g"),
        ([SPLIT], None, (), "A30 MIG 2g"),
    ],
)
def test_machine_is_named_after_the_devices_that_cuda_shows(host, cards, visible, cuda, name):
    host(cards, visible, cuda)
    assert this_machine(None).name.startswith(f"{name}, ")


@pytest.mark.parametrize(
    ("temperature", "reasons"),
    [("TemperatureV", "EventReasons"), ("Temperature", "ThrottleReasons")],
)
def test_readings_come_from_new_or_old_queries_and_may_be_missing(host, temperature, reasons):
    answers = {f"DeviceGet{temperature}": lambda *_: 71}
    answers[f"DeviceGetCurrentClocks{reasons}"] = lambda _: 0x4
    host([T4], **{"DeviceGetTemperature": lacking, "DeviceGetName": lacking} | answers)
    watch = GpuWatch(devices.visible_gpus())
    watch.poll()
    state = watch.summary(0, 1)
    assert (state["temperature_c"], state["throttling"]) == (71, "power cap")
    assert "power_w" not in state
    assert this_machine(None).gpu_count == 1


def test_run_on_one_of_mixed_cards_is_that_cards_and_a_typed_name_stays():
    mixed = machine_of("EPYC", 2**36, "A100 + T4", 2)
    found = Measurement(environment=Environment(gpu={"name": "T4"}))
    assert as_used(mixed, found)[0].name == "T4, EPYC, 64 GiB"
    typed = as_used(dataclasses.replace(mixed, name="box"), found)[0]
    assert (typed.name, typed.gpu, typed.gpu_count) == ("box", "T4", 1)


@pytest.mark.parametrize("visible", [None, "0", "GPU-bb"])
def test_single_whole_gpu_keeps_nvmls_name_whatever_torch_calls_it(host, monkeypatch, visible):
    host([A100], visible)
    monkeypatch.delattr(devices, "cuda_uuids")
    machine = this_machine(None)
    found = Measurement(environment=Environment(gpu={"name": "Graphics Device"}))
    assert (machine.gpu, machine.gpu_count) == ("NVIDIA A100", 1)
    assert as_used(machine, found) == (machine, found)


@pytest.mark.parametrize(("reserved", "name"), [([0, 9], "T4"), ([9, 9], "A100 + T4")])
def test_agent_names_the_cards_that_hold_memory(reserved, name):
    cuda = SimpleNamespace(
        device_count=lambda: 2,
        get_device_name=["A100", "T4"].__getitem__,
        max_memory_reserved=reserved.__getitem__,
    )
    assert facts._gpu_name(cuda) == name


def test_gpu_that_nvml_does_not_show_is_stored_as_the_machines(project):
    before = "from pacekeeper.collectors.agent import facts\n"
    before += "facts.SOURCES['gpu_name'] = lambda: 'AMD Z9'"
    project.commit({"train.py": timed_loop(before=before)})
    project.collect(CUDA_VISIBLE_DEVICES="")
    project.run(
        "record", "--", "python", "-c", timed_loop("8", before, steps="30"), CUDA_VISIBLE_DEVICES=""
    )
    collected, recorded = (run.machine for run in project.runs())
    assert collected == recorded == machine_of(collected.cpu, collected.memory, "AMD Z9", 1)
    assert "0 to measure, 1 already measured" in project.collect(CUDA_VISIBLE_DEVICES="").stderr


def test_slice_that_only_torch_saw_names_the_machine_and_is_measured_once(project):
    before = "from pacekeeper.collectors.agent import facts\n"
    before += "facts.SOURCES['gpu_name'] = lambda: 'Z9 MIG 1g'"
    project.commit({"train.py": timed_loop(before=before)})
    project.collect()
    assert "Z9 MIG 1g, " in project.only_run().machine.name
    assert "0 to measure, 1 already measured" in project.collect().stderr
    # Its series is the one that a follow-up or a confirmation here may settle.
    run, journal = project.only_run(), Journal(project.store)
    setup = PairedSetup(None, None, this_machine(None), journal, None, None)
    names = setup.series_names(SimpleNamespace(name=run.probe), [run.commit.sha])
    assert (run.probe, run.machine.name) in names


@pytest.mark.gpu
def test_cuda_nvml_and_torch_agree_on_the_devices(project):
    gpus = devices.visible_gpus()
    assert sorted(devices.cuda_uuids()) == sorted(devices.uuid_of(gpu)[4:] for gpu in gpus)
    project.commit({"train.py": timed_loop(before="import torch; x = torch.ones(9).cuda()")})
    project.collect()
    run = project.only_run()
    assert run.machine == this_machine(None), json.dumps(run.measurement.environment.gpu)
    assert run.measurement.environment.gpu["temperature_c"] > 0
