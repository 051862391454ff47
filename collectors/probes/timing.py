"""Time a call many times over: by CUDA events on a GPU, by the host's clock elsewhere."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import Any

_MOST_SAMPLES = 100
_LEAST_SAMPLES = 3


def cuda_mark() -> Any:
    import torch

    event = torch.cuda.Event(enable_timing=True)
    event.record()
    return event


def laps(call: Callable[[], object], on_gpu: bool, count: int, repeats: int = 1) -> list[float]:
    """Seconds per call in each of `count` laps. The GPU is waited for only after the last."""
    mark: Callable[[], Any] = cuda_mark if on_gpu else time.perf_counter
    marks = [mark()]
    for _ in range(count):
        for _ in range(repeats):
            call()
        marks.append(mark())
    pairs = list(zip(marks, marks[1:]))
    if not on_gpu:
        return [(end - start) / repeats for start, end in pairs]
    marks[-1].synchronize()
    return [start.elapsed_time(end) / 1e3 / repeats for start, end in pairs]


def warm_up(call: Callable[[], object], on_gpu: bool, seconds: float) -> float:
    """Call for about `seconds`, and return what one call then takes."""
    laps(call, on_gpu, 1)  # The first call loads kernels and takes memory.
    spent, repeats = 0.0, 1
    while True:
        each = max(laps(call, on_gpu, 1, repeats)[0], 1e-7)
        spent += each * repeats
        if spent >= seconds:
            return each
        repeats = min(4 * repeats, math.ceil((seconds - spent) / each))


def time_calls(call: Callable[[], object], on_gpu: bool, seconds: float) -> list[float]:
    """Seconds per call over about `seconds`, after a warm-up of a third as long.

    Short calls are timed in groups of equal size, so that the clock's own cost stays out.
    """
    calls = math.ceil(seconds / warm_up(call, on_gpu, seconds / 3))
    repeats = math.ceil(calls / _MOST_SAMPLES)
    count = max(_LEAST_SAMPLES, calls // repeats)
    # The first lap starts on an idle GPU, and holds the wait for its first launch.
    skipped = 1 if on_gpu else 0
    return laps(call, on_gpu, count + skipped, repeats)[skipped:]
