"""What kind of machine this is, and what its GPUs do during a launch (through NVML)."""

import math
import os
import platform
import re
import statistics
import subprocess
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil
import pynvml

from pacekeeper.collectors.hardware.devices import ask, name_of, uuid_of, visible_gpus
from pacekeeper.errors import PacekeeperError
from pacekeeper.run import DETECTED_AS, Machine, Measurement, Params, Scalar

MACHINE_VARIABLE = "PACEKEEPER_MACHINE"
_GIB = 2**30
_SAMPLE_SECONDS = 0.25
_MOST_SAMPLES = 4096
# NVML's reasons for a clock below its maximum, less the harmless ones (idle, set by the user).
_THROTTLES = {0x4: "power cap", 0x8: "hardware slowdown", 0x60: "temperature", 0x80: "power brake"}
_CLOCK_REASONS = "DeviceGetCurrentClocksThrottleReasons", "DeviceGetCurrentClocksEventReasons"
_GPU_SENSOR = pynvml.NVML_TEMPERATURE_GPU


def gpus_for(device: str) -> tuple[Any, ...]:
    gpus = () if device == "cpu" else visible_gpus()
    if device == "cuda" and not gpus:
        raise PacekeeperError(
            "A GPU was asked for (device cuda), and the NVIDIA driver shows none here. Check "
            "`nvidia-smi` and CUDA_VISIBLE_DEVICES, or measure the CPU with --device cpu."
        )
    return gpus


def this_machine(name: str | None, device: str = "auto") -> Machine:
    models = [name_of(gpu) for gpu in gpus_for(device)]
    gpu = " + ".join(sorted(set(models))) or None
    name = name or os.environ.get(MACHINE_VARIABLE)
    return machine_of(_cpu_model(), psutil.virtual_memory().total, gpu, len(models), name)


def machine_of(
    cpu: str, memory: int, gpu: str | None, gpu_count: int, name: str | None = None
) -> Machine:
    # The kernel keeps a few percent, and not the same on each boot: take the next usual size.
    step = 2 ** max(0, math.floor(math.log2(memory / _GIB)) - 1)
    gib = math.ceil(memory / _GIB / step * 0.99) * step
    parts = [" ".join(re.sub(r"\((R|TM)\)|\bCPU\b|\bProcessor\b", "", cpu).split()), f"{gib} GiB"]
    if gpu:
        parts.insert(0, (f"{gpu_count}× " if gpu_count > 1 else "") + gpu.replace("NVIDIA ", ""))
    return Machine(name or ", ".join(parts), cpu, gib * _GIB, gpu, gpu_count)


def as_used(machine: Machine, found: Measurement) -> tuple[Machine, Measurement]:
    """With torch's GPU, where that is one of mixed cards, or NVML did not show it or its slice."""
    used, seen = str(found.environment.gpu.get("name", "")), (machine.gpu or "").split(" + ")
    # Other ranks may have the other cards.
    is_one_of_mixed = len(seen) > 1 and used in seen and not found.ranks
    is_unseen = (" MIG " in used and " MIG " not in machine.gpu) if machine.gpu else bool(used)
    if not (is_one_of_mixed or is_unseen):
        return machine, found
    default = machine_of(machine.cpu, machine.memory, machine.gpu, machine.gpu_count).name
    name = None if machine.name == default else machine.name
    state = {**found.environment.gpu, DETECTED_AS: machine.name}
    real = machine_of(machine.cpu, machine.memory, used, 1, name)
    return real, replace(found, environment=replace(found.environment, gpu=state))


def _cpu_model() -> str:
    if platform.system() == "Darwin":
        return subprocess.getoutput("sysctl -n machdep.cpu.brand_string")
    try:
        lines = Path("/proc/cpuinfo").read_text().partition("\n\n")[0].splitlines()
    except OSError:
        lines = []
    cpu = {key.strip(): value.strip() for key, _, value in (s.partition(":") for s in lines)}
    name = cpu.get("model name", "")
    if re.search(r"\d{3}|i\d|M\d", name.partition("@")[0]):
        return name
    # Virtual machines and Arm servers give one name, or none, to several generations.
    model = "/".join(cpu[k] for k in ("cpu family", "model", "CPU part") if k in cpu)
    return f"{name or platform.machine()} {model}".strip()


def system_software(gpus: Collection[Any]) -> dict[str, str]:
    software = {"os": f"{platform.system()} {platform.release()}"}
    if gpus and (driver := ask("SystemGetDriverVersion")):
        software["driver"] = str(driver)
    return software


@dataclass(frozen=True)
class _Sample:
    time: float
    clock: int | None
    memory_clock: int | None
    temperature: int | None
    milliwatts: int | None
    throttles: int
    pids: frozenset[int]
    used_memory: int
    busy_percent: int | None


def _either(query: str, successor: str, *args: Any) -> Any:
    """CUDA 14 drops the older queries, and older drivers lack their successors."""
    answer = ask(query, *args)
    return ask(successor, *args) if answer is None else answer


def _sample(gpu: Any) -> _Sample:
    processes = ask("DeviceGetComputeRunningProcesses", gpu) or ()
    memory = ask("DeviceGetMemoryInfo", gpu)
    use = ask("DeviceGetUtilizationRates", gpu)
    return _Sample(
        time=time.time(),
        clock=ask("DeviceGetClockInfo", gpu, pynvml.NVML_CLOCK_SM),
        memory_clock=ask("DeviceGetClockInfo", gpu, pynvml.NVML_CLOCK_MEM),
        temperature=_either("DeviceGetTemperature", "DeviceGetTemperatureV", gpu, _GPU_SENSOR),
        milliwatts=ask("DeviceGetPowerUsage", gpu),
        throttles=_either(*_CLOCK_REASONS, gpu) or 0,
        pids=frozenset(process.pid for process in processes),
        used_memory=memory.used if memory else 0,
        busy_percent=use.gpu if use else None,
    )


class GpuWatch:
    """Samples the GPUs from outside the measured process. Make it just before the launch."""

    def __init__(self, gpus: Collection[Any]) -> None:
        self._gpus, self._siblings = list(gpus), 0
        self._before = [_sample(gpu) for gpu in gpus]
        self._samples: list[list[_Sample]] = [[] for _ in gpus]
        self._interval, self._next = _SAMPLE_SECONDS, 0.0

    def restart(self, siblings: int) -> None:
        """Forget the samples so far. `siblings` are our other launches on the same GPU."""
        self._siblings, self._samples = siblings, [[] for _ in self._gpus]
        self._interval, self._next = _SAMPLE_SECONDS, 0.0

    def poll(self, now: bool = False) -> None:
        if not now and time.monotonic() < self._next:
            return
        for gpu, samples in zip(self._gpus, self._samples, strict=True):
            samples.append(_sample(gpu))
        if self._gpus and len(self._samples[0]) > _MOST_SAMPLES:
            self._samples = [samples[::2] for samples in self._samples]
            self._interval *= 2
        self._next = time.monotonic() + self._interval

    def memory_shares(self) -> tuple[float, float]:
        """The share of memory in use before the launch and now, on the GPU that is fullest now."""
        shares = [
            (before.used_memory / memory.total, memory.used / memory.total)
            for gpu, before in zip(self._gpus, self._before, strict=True)
            if (memory := ask("DeviceGetMemoryInfo", gpu)) and memory.used > before.used_memory
        ]
        return max(shares, key=lambda share: share[1], default=(0.0, 0.0))

    def summary(self, since: float, own_processes: int) -> Params:
        """The state, from the time `since` on, of the GPU on which the launch took most memory."""
        if not self._gpus or not self._samples[0]:
            return {}
        gpu, before, samples = max(
            zip(self._gpus, self._before, self._samples, strict=True),
            key=lambda watched: max(s.used_memory for s in watched[2]) - watched[1].used_memory,
        )
        samples = [sample for sample in samples if sample.time >= since] or samples[-1:]

        def typical(values: list[int | None], scale: int = 1) -> int | None:
            known = [value for value in values if value is not None]
            return round(statistics.median(known) / scale) if known else None

        throttled = [s for s in samples if any(s.throttles & bits for bits in _THROTTLES)]
        reasons = [
            why for bits, why in _THROTTLES.items() if any(s.throttles & bits for s in samples)
        ]
        # In a container NVML gives the host's process ids, so they are counted and not matched.
        others = max(len(sample.pids) - own_processes - self._siblings for sample in samples)
        state: dict[str, Scalar | None] = {
            "sm_clock_mhz": typical([s.clock for s in samples]),
            "max_sm_clock_mhz": ask("DeviceGetMaxClockInfo", gpu, pynvml.NVML_CLOCK_SM),
            "memory_clock_mhz": typical([s.memory_clock for s in samples]),
            "busy_percent": typical([s.busy_percent for s in samples]),
            "temperature_c": typical([s.temperature for s in samples]),
            "power_w": typical([s.milliwatts for s in samples], 1000),
            "power_limit_w": typical([ask("DeviceGetEnforcedPowerLimit", gpu)], 1000),
            "throttling": ", ".join(reasons) or "none",
            "throttled_share": round(len(throttled) / len(samples), 2),
            "other_processes": max(others, len(before.pids)),
            "memory_used_before": before.used_memory,
        }
        return {name: value for name, value in state.items() if value is not None}


# The queries for a GPU's link and power limits, each with the divisor that gives its unit.
_QUESTIONS = {
    "pcie_generation": ("DeviceGetCurrPcieLinkGeneration", 1),
    "pcie_width": ("DeviceGetCurrPcieLinkWidth", 1),
    "max_pcie_generation": ("DeviceGetMaxPcieLinkGeneration", 1),
    "max_pcie_width": ("DeviceGetMaxPcieLinkWidth", 1),
    "default_power_limit_w": ("DeviceGetPowerManagementDefaultLimit", 1000),
}


def limits_of(gpus: Sequence[Any], uuid: str) -> dict[str, int]:
    """Limits of the GPU with that UUID, or the first. Query under load: an idle link slows down."""
    if not gpus:
        return {}
    gpu = next((gpu for gpu in gpus if uuid in uuid_of(gpu)), gpus[0])
    answers = {name: (ask(query, gpu) or 0) // per for name, (query, per) in _QUESTIONS.items()}
    return {name: answer for name, answer in answers.items() if answer}
