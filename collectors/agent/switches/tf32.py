"""Multiply fp32 matrices on the tensor cores, with 10 bits of mantissa."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from pacekeeper.collectors.agent.switches.switch import Switch

if TYPE_CHECKING:
    from pacekeeper.collectors.agent.switches.situation import Situation


_AMPERE = 8


class Tf32(Switch):
    name, narrows_products = "tf32", True
    edit = 'Call torch.set_float32_matmul_precision("high") before training.'
    trainer = "In TrainingArguments, set tf32=True."
    missed = "the card has no tf32, or the script or NVIDIA_TF32_OVERRIDE switches it off"

    @staticmethod
    def gain(now: Situation) -> float:
        return 0.0 if now.launches_hide_kernels else now.finding("no tf32")

    def with_torch(self, torch: Any) -> None:
        torch.set_float32_matmul_precision("high")

    def took_effect(self, torch: Any) -> bool:
        if not torch.cuda.is_initialized() or os.environ.get("NVIDIA_TF32_OVERRIDE") == "0":
            return False
        matmul = torch.backends.cuda.matmul
        # From torch 2.9 on, reading the older flag raises once a script has set the newer one.
        newer = getattr(matmul, "fp32_precision", None)
        allowed = matmul.allow_tf32 if newer is None else newer == "tf32"
        return bool(allowed and torch.cuda.get_device_capability()[0] >= _AMPERE)
