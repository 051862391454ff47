"""Run the forward pass under autocast, in bfloat16."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pacekeeper.collectors.agent.switches.switch import Switch

if TYPE_CHECKING:
    from pacekeeper.collectors.agent.sources import Place
    from pacekeeper.collectors.agent.switches.situation import Situation


_USUAL_GAIN = 0.4


class Bf16(Switch):
    name, narrows_products = "bf16", True
    after = ("tf32",)
    edit = (
        'Call {subjects} inside `with torch.autocast("cuda", torch.bfloat16):`, and take '
        ".float() of outputs that go into a loss."
    )
    lightning = 'Give the Trainer precision="bf16-mixed".'
    trainer = "In TrainingArguments, set bf16=True."
    missed = "no model with fp32 weights was called outside autocast"

    @staticmethod
    def gain(now: Situation) -> float:
        settings = now.settings
        is_fp32 = settings.get("parameter_type") == "float32"
        if not (now.on_gpu and is_fp32 and settings.get("autocast", "off") == "off"):
            return 0.0
        # While launches are the limit, it is tried together with compiling.
        if now.waits_for_launches and "compile" not in now.switches:
            return 0.0
        return _USUAL_GAIN * (now.products + now.convolutions)

    def on_model(self, module: Any, place: Place | None) -> None:
        import torch
        from torch.utils._pytree import tree_leaves, tree_map_only

        from pacekeeper.collectors.agent.torch.patching import skip_frame

        weight = next(weight for weight in module.parameters() if weight.requires_grad)
        device, call = weight.device.type, module._compiled_call_impl or module._call_impl
        if torch._C._is_any_autocast_enabled() or weight.dtype != torch.float32:
            return

        def widen(tensor: Any) -> Any:
            return tensor.float() if tensor.dtype == torch.bfloat16 else tensor

        def under_autocast(*args: Any, **kwargs: Any) -> Any:
            with torch.autocast(device, torch.bfloat16):
                output = call(*args, **kwargs)
            # A model that returns its loss has computed that in fp32, and its logits can stay.
            if any(torch.is_tensor(leaf) and not leaf.dim() for leaf in tree_leaves(output)):
                return output
            return tree_map_only(torch.Tensor, widen, output)

        skip_frame(under_autocast)
        module._compiled_call_impl = under_autocast
        self.note(place, module)
