"""Turn the times of training steps into a probe's figures."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, median
from typing import Any

from pacekeeper.collectors.probes.bench import Bench


def add_rates(bench: Bench, times: Sequence[float], batch: int, params: Mapping[str, Any]) -> float:
    """Returns the throughput. No standard probe accumulates, so a step is one minibatch."""
    throughput = batch / fmean(times)
    bench.add("throughput", throughput, params)
    for metric in ("step_time", "minibatch_time"):
        bench.add(metric, median(times), params, times)
    return throughput


def require_finite(loss: float) -> None:
    """Arithmetic on NaN draws less power than real training, and so runs faster."""
    if not math.isfinite(loss):
        raise ArithmeticError(
            f"The loss became {loss}, so the times are not those of training. "
            "Try another build of torch, and check the GPU with `nvidia-smi -q -d ECC`."
        )
