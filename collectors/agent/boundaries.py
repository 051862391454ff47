"""Turn optimizer steps into step boundaries."""

from __future__ import annotations

import functools
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

import torch
from torch.optim import Optimizer
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from pacekeeper.collectors.agent import facts
from pacekeeper.timer import StepTimer

# The first boundaries have more to do. A compilation among them is still warm-up.
_EARLY_STEPS = 64
_MOST_DISCOVERIES = 5


def start_with_first_optimizer() -> None:
    """The hooks need dynamo, whose import takes seconds. Any optimizer imports it anyway."""
    construct = Optimizer.__init__

    @functools.wraps(construct)
    def first(*args: Any, **kwargs: Any) -> None:
        construct(*args, **kwargs)
        if "workload" not in facts.SOURCES:
            facts.SOURCES["workload"] = dict
            _sparing_training(OptimizerTimer)()

    Optimizer.__init__ = first  # type: ignore[method-assign]


def _sparing_training(action: Callable[..., object]) -> Callable[..., None]:
    """A fault of the agent ends the measurement, never the user's training."""
    failed = False

    def guarded(*args: Any) -> None:
        nonlocal failed
        if failed:
            return
        try:
            action(*args)
        except Exception:
            failed = True
            print("pacekeeper: timing stops, training goes on:", file=sys.stderr)
            traceback.print_exc()

    return guarded


class OptimizerTimer(StepTimer):
    """A step ends when an optimizer steps that has stepped since the last boundary.

    So several optimizers that take turns make one step, whichever of them comes first.
    """

    _explicit = False

    def __init__(self) -> None:
        from pacekeeper.collectors.agent.counting import Tally, replace
        from pacekeeper.collectors.agent.discovery import Discovery

        super().__init__(enabled=True)
        self._tally = Tally()
        self._discover = Discovery
        self._discovery: Discovery | None = None
        self._entered = False
        self._hook_calls = 0
        self._since_boundary: set[int] = set()
        self._optimizers: dict[int, dict[str, Any]] = {}
        self._graphs = 0
        self._capturing: Callable[[], bool] = bool
        self._captured_step = False
        if torch.version.cuda or torch.version.hip:
            self._capturing = lambda: (
                torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()
            )

        # Under a compiled step, a hook that is not disabled is traced once and never runs again.
        self._stepped = torch.compiler.disable(_sparing_training(self._on_step))
        register_optimizer_step_pre_hook(torch.compiler.disable(self._before_step))
        register_optimizer_step_post_hook(self._stepped)
        replace(torch.amp.GradScaler, "step", self._watch_scaler)
        replace(torch.cuda.CUDAGraph, "capture_end", self._watch_capture)
        replace(torch.cuda.CUDAGraph, "replay", self._watch_replay)
        facts.SOURCES.update(workload=self._workload, settings=self._settings)
        os.register_at_fork(after_in_child=self._forked)

    def _forked(self) -> None:
        if self._discovery:
            sys.setprofile(None)
        if self._last_mark is not None:
            self.enabled = False

    def _before_step(self, *_: Any) -> None:
        self._entered = True

    def _on_step(self, optimizer: Any, *_: Any) -> None:
        # An optimizer that calls super().step() leaves twice in a row. The inner step counts.
        if not self._entered or not self.enabled or StepTimer.in_use:
            if self._discovery and StepTimer.in_use:
                self._discovery.finish()
                self._discovery = None
            return
        self._entered = False
        self._hook_calls += 1
        key = id(optimizer)
        if key not in self._optimizers and optimizer is not None:
            self._optimizers[key] = _describe(optimizer)
        if self._capturing():
            self._captured_step = True
        elif self._since_boundary and key not in self._since_boundary:
            self._since_boundary.add(key)
            self._tally.other_optimizer_stepped()
        else:
            self._since_boundary = {key}
            if self._count < _EARLY_STEPS:
                self._early_boundary()
            else:
                self._boundary(self._tally.take())

    def _early_boundary(self) -> None:
        counts = self._tally.take()
        graphs = torch._dynamo.utils.counters["stats"]["unique_graphs"]
        if graphs != self._graphs or self._discovery:
            self._graphs = graphs
            self._least_warmup = max(self._least_warmup, self._count + 1)
        if self._discovery:
            lead, counts_samples = self._discovery.finish()
            self._discovery = None
            if lead:
                self._tally.follow(lead, counts_samples)
        self._boundary(counts)
        # One look is enough, unless it fell on an evaluation or a compilation.
        unsettled = self._count == 0 or counts[4] or self._least_warmup == self._count
        if self._tally.lead is None and unsettled and self._count < _MOST_DISCOVERIES:
            self._discovery = self._discover()

    def _watch_scaler(self, step: Any) -> Any:
        def watched(scaler: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
            calls = self._hook_calls
            result = step(scaler, optimizer, *args, **kwargs)
            # After an overflow the scaler skips the optimizer, but the step's work was done.
            if calls == self._hook_calls and scaler.is_enabled():
                self._entered = True
                self._stepped(optimizer)
            return result

        return watched

    def _watch_capture(self, capture_end: Any) -> Any:
        def watched(graph: Any) -> Any:
            graph._pacekeeper_steps, self._captured_step = self._captured_step, False
            return capture_end(graph)

        return watched

    def _watch_replay(self, replay: Any) -> Any:
        def watched(graph: Any) -> None:
            replay(graph)
            if getattr(graph, "_pacekeeper_steps", False):
                self._entered = True
                self._stepped(None)

        return watched

    def _workload(self) -> dict[str, Any]:
        lead = self._tally.lead
        return {
            "input_shape": lead.batch.shape if lead else None,
            "parameters": sum(entry["parameters"] for entry in self._optimizers.values()),
            "repeats_forward": self._tally.repeats_forward,
        }

    def _settings(self) -> dict[str, Any]:
        settings = {
            **self._tally.loader,
            "compiled_graphs": torch._dynamo.utils.counters["stats"]["unique_graphs"],
        }
        for name in ("optimizer", "device", "parameter_type"):
            values = {entry[name] for entry in self._optimizers.values()}
            settings[name] = ", ".join(sorted(values))
        if self._tally.lead:
            settings["autocast"] = self._tally.lead.autocast
        return settings


def _describe(optimizer: Any) -> dict[str, Any]:
    groups = optimizer.param_groups
    parameters = [parameter for group in groups for parameter in group["params"]]
    fused = any(group.get("fused") for group in groups)
    return {
        "optimizer": type(optimizer).__name__ + (" (fused)" if fused else ""),
        "parameters": sum(parameter.numel() for parameter in parameters),
        "device": "+".join(sorted({parameter.device.type for parameter in parameters})),
        "parameter_type": "+".join(sorted({str(p.dtype).split(".")[-1] for p in parameters})),
    }
