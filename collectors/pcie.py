"""The PCIe link of a GPU, as NVML tells it."""

from collections.abc import Collection
from typing import Any

import pynvml

from pacekeeper.collectors.hardware import ask

_QUESTIONS = {
    "pcie_generation": pynvml.nvmlDeviceGetCurrPcieLinkGeneration,
    "pcie_width": pynvml.nvmlDeviceGetCurrPcieLinkWidth,
    "max_pcie_generation": pynvml.nvmlDeviceGetMaxPcieLinkGeneration,
    "max_pcie_width": pynvml.nvmlDeviceGetMaxPcieLinkWidth,
}


def link_of(gpus: Collection[Any], uuid: str) -> dict[str, int]:
    """Of the GPU with that UUID, or else the first. Ask under load: an idle link slows down."""
    named = [gpu for gpu in gpus if uuid and uuid in str(ask(pynvml.nvmlDeviceGetUUID, gpu))]
    for gpu in named or gpus:
        return {name: int(n) for name, query in _QUESTIONS.items() if (n := ask(query, gpu))}
    return {}
