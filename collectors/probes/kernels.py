"""Profile a step, and say how much of it was kernels and how much of those ran on tensor cores."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.profiler import ProfilerActivity, profile

from pacekeeper.collectors.probes.bench import Bench

# Names are the only evidence short of hardware counters, and they mislead: an `xmma` kernel with
# `ffma` in its name uses no tensor cores, and `nvjet` does without saying so.
_PLAIN_CORES = re.compile(r"ffma|simt")
_TENSOR_CORES = re.compile(
    r"nvjet|tensorop|[whgi]mma|tensor\d+x\d+|[hsi](884|1688|16816)|xmma.*(tf32|f16)"
    r"|flash_(fwd|bwd)(?!_(dot|convert))|fmha|sdpa"
)


def on_tensor_cores(kernel: str) -> bool:
    return bool(_TENSOR_CORES.search(kernel)) and not _PLAIN_CORES.search(kernel)


def kernel_seconds(step: Callable[[], object]) -> list[tuple[str, float]]:
    torch.cuda.synchronize()
    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        step()
        torch.cuda.synchronize()
    return [
        (event.name, event.time_range.elapsed_us() / 1e6)
        for event in profiler.events() or ()
        if event.device_type.name == "CUDA" and not getattr(event, "is_user_annotation", False)
    ]


def add_kernel_shares(
    bench: Bench, step: Callable[[], object], step_time: float, params: Mapping[str, Any]
) -> None:
    kernels = kernel_seconds(step)
    total = sum(seconds for _, seconds in kernels)
    if not total:
        raise RuntimeError("The profiler saw no kernels. It needs CUPTI, and no other profiler.")
    tensor = sum(seconds for name, seconds in kernels if on_tensor_cores(name))
    bench.add("tensor_core_share", 100 * tensor / total, params)
    # Kernels of two streams may overlap, and so add up to more than the step.
    bench.add("gpu_busy_share", min(100.0, 100 * total / step_time), params)
