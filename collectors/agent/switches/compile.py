"""Compile the model, which fuses its small operators."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pacekeeper.collectors.agent.switches.switch import Switch

if TYPE_CHECKING:
    from pacekeeper.collectors.agent.sources import Place
    from pacekeeper.collectors.agent.switches.situation import Situation


_USUAL_GAIN = 0.25


class Compile(Switch):
    # Compiled dropout draws from a generator of its own.
    name, compiles, redraws = "compile", True, True
    # Each later trial would have to compile again.
    after = ("workers", "tf32", "bf16", "channels-last", "fused-optimizer")
    edit = "Wrap {subjects} in torch.compile(), once, before the loop that calls it here."
    trainer = "In TrainingArguments, set torch_compile=True."
    missed = "torch.compile made no graph of the model"

    @staticmethod
    def gain(now: Situation) -> float:
        if now.settings.get("compiled_graphs"):
            return 0.0
        return _USUAL_GAIN * now.part("compute") + now.part("launches")

    @staticmethod
    def partners(now: Situation) -> tuple[str, ...]:
        # While launches are the limit, bf16 only adds casts. It gains once they are gone.
        # The optimizer's launches are then what is left, and a later trial would compile again.
        if now.waits_for_launches:
            return "cuda-graphs", "bf16", "fused-optimizer"
        # Compiling shortens the GPU's work more than the host's, which would then hide the gain.
        return ("cuda-graphs",) if now.has_short_kernels else ()

    def on_model(self, module: Any, place: Place | None) -> None:
        import torch

        # `module.compile()` would compile nothing of torch's own classes, such as Sequential.
        def call(*args: Any, **kwargs: Any) -> Any:
            return module._call_impl(*args, **kwargs)

        module._compiled_call_impl = torch.compile(call)
        self.note(place, module)

    def took_effect(self, torch: Any) -> bool:
        return self.acted and torch._dynamo.utils.counters["stats"]["unique_graphs"] > 0
