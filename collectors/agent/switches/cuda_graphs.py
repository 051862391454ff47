"""Replay compiled code as CUDA graphs, with one launch for each."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Any

from pacekeeper.collectors.agent.switches.switch import Switch

if TYPE_CHECKING:
    from pacekeeper.collectors.agent.switches.situation import Situation


# torch takes each call of a model after a backward pass for a new step, and overwrites the outputs
# of the last. A step with several passes, such as a GAN's, must say where it begins.
_MARKED = "marked"
_MARK = " Call torch.compiler.cudagraph_mark_step_begin() as each batch arrives."
# In seconds, where the GPU did not wait for launches before the model was compiled.
_LEAST_GAIN_PER_KERNEL = 0.2e-6


class CudaGraphs(Switch):
    name, compiles = "cuda-graphs", True
    edit = 'Give torch.compile mode="reduce-overhead".'
    trainer = 'In TrainingArguments, set torch_compile_mode="reduce-overhead".'
    missed = "no CUDA graph was replayed; TORCH_LOGS=cudagraphs says why"

    @staticmethod
    def gain(now: Situation) -> float:
        if "compile" in now.switches:
            return max(now.part("launches"), _LEAST_GAIN_PER_KERNEL * now.kernels)
        return now.part("launches") if now.settings.get("compiled_graphs") else 0.0

    @staticmethod
    def choose_value(now: Situation) -> str:
        return _MARKED if now.backward_lines > 1 and "loader_workers" in now.settings else ""

    @classmethod
    def edit_for(cls, value: str, framework: str) -> tuple[str, bool]:
        edit, is_option = super().edit_for(value, framework)
        return edit + _MARK * (value == _MARKED), is_option

    def on_batch(self, tensors: list[Any]) -> None:
        if self.value == _MARKED:
            sys.modules["torch"].compiler.cudagraph_mark_step_begin()

    def before_torch(self) -> None:
        # It sets the one option that mode="reduce-overhead" sets, for the script's own calls too.
        os.environ["TORCHINDUCTOR_CUDAGRAPHS"] = "1"

    def with_torch(self, torch: Any) -> None:
        from pacekeeper.collectors.agent.torch.patching import replace

        def make(replay: Any) -> Any:
            def noted(graph: Any) -> None:
                self.acted = True
                replay(graph)

            return noted

        replace(torch.cuda.CUDAGraph, "replay", make)
