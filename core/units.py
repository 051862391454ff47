"""What each metric means, and how its values are written for people."""

import math
from dataclasses import dataclass

from pacekeeper.run import Better, Params


@dataclass(frozen=True)
class Metric:
    label: str
    unit: str
    better: Better
    # Whether its changes are flagged. The others repeat a flagged metric, or are too noisy.
    flagged: bool = False


METRICS = {
    "throughput": Metric("Throughput", "samples/s", "higher", flagged=True),
    "token_throughput": Metric("Token throughput", "tokens/s", "higher"),
    "overall_throughput": Metric("Throughput with evaluation", "samples/s", "higher", flagged=True),
    "speed_ratio": Metric("Speed ratio", "×", "higher", flagged=True),
    "step_time": Metric("Step time", "s", "lower", flagged=True),
    "minibatch_time": Metric("Time per minibatch", "s", "lower"),
    "bandwidth": Metric("Bandwidth", "B/s", "higher", flagged=True),
    "bus_bandwidth": Metric("Bus bandwidth", "B/s", "higher", flagged=True),
    "cache_bandwidth": Metric("Copy rate within the cache", "B/s", "higher"),
    "peak_memory": Metric("Peak memory", "B", "lower"),
    "time_to_first_step": Metric("Time to the first step", "s", "lower"),
    "pause_time": Metric("Evaluation and checkpoints", "s", "lower"),
    "flop_rate": Metric("Arithmetic rate of training", "FLOP/s", "higher"),
    "matmul_rate": Metric("Matrix product rate", "FLOP/s", "higher", flagged=True),
    "arithmetic_intensity": Metric("Arithmetic intensity", "FLOP/B", "higher"),
    "tensor_core_share": Metric("Kernel time on tensor cores", "%", "higher"),
    "gpu_busy_share": Metric("Step time in kernels", "%", "higher"),
    "cpu_operations": Metric("Operations on the CPU", "", "lower"),
    # From logs and traces. Each depends on how many steps were run.
    "logged_run_time": Metric("Length of the run", "s", "lower"),
    "running_mean_step_time": Metric("Step time, as the log's running mean", "s", "lower"),
    "traced_kernel_time": Metric("Time in kernels, over the whole trace", "s", "lower"),
}

_DECIMAL = ((1e15, "P"), (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"), (1.0, ""))
_PREFIXES = {
    "s": ((1.0, ""), (1e-3, "m"), (1e-6, "µ"), (1e-9, "n")),
    "B": ((2.0**40, "Ti"), (2.0**30, "Gi"), (2.0**20, "Mi"), (2.0**10, "Ki"), (1.0, "")),
    "B/s": _DECIMAL,
    "FLOP/s": _DECIMAL,
}


def label_of(metric: str) -> str:
    """An import may bring a metric that is not ours."""
    return METRICS[metric].label if metric in METRICS else metric


def direction_of(metric: str, imported: Better | None) -> Better | None:
    """Which way is better. `imported` is what a file said of a metric that is not ours."""
    return METRICS[metric].better if metric in METRICS else imported


def scale_for(value: float, unit: str) -> tuple[float, str]:
    """The divisor and the unit in which `value` reads best: (0.001, "ms") for 0.02 s."""
    prefixes = _PREFIXES.get(unit)
    if not prefixes or not value:
        return 1.0, unit
    divisor, prefix = next((p for p in prefixes if abs(value) >= p[0]), prefixes[-1])
    return divisor, prefix + unit


def three_digits(value: float) -> str:
    if not value:
        return "0"
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.{max(0, 2 - math.floor(math.log10(abs(rounded))))}f}"


def quantity(value: float, unit: str) -> str:
    divisor, scaled_unit = scale_for(float(f"{value:.3g}"), unit)
    return f"{three_digits(value / divisor)} {scaled_unit}".rstrip()


def size(count: int) -> str:
    """An exact size, such as 256 MiB or 68 MB."""
    for divisor, prefix in (*_PREFIXES["B"][:-1], *_DECIMAL):
        text = f"{count / divisor:g}"
        if count >= divisor and float(text) * divisor == count and len(text) <= 4:
            return f"{text} {prefix}B"
    return f"{count:,} B"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def describe_params(params: Params) -> str:
    """A series' parameters in a few words: "host to device, pinned, 256 MiB, version 1"."""

    def describe(name: str, value: object) -> str:
        if name == "bytes" and isinstance(value, int):
            return size(value)
        return value if isinstance(value, str) else f"{name.replace('_', ' ')} {value}"

    in_order = sorted(params.items(), key=lambda item: (not isinstance(item[1], str), item[0]))
    return ", ".join(describe(name, value) for name, value in in_order)
