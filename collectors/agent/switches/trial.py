"""In a launch of `tune`: seed the script, turn its switches on, and report what they did."""

from __future__ import annotations

import contextlib
import os
import random
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from pacekeeper.collectors.agent import facts
from pacekeeper.collectors.agent.imports import AfterImport
from pacekeeper.collectors.agent.sources import Place
from pacekeeper.collectors.agent.switches import SWITCHES, stack
from pacekeeper.collectors.agent.switches.switch import Switch
from pacekeeper.timer import WATCHED_STEPS, StepTimer

_COMPARED_BATCHES, _COMPARED_ELEMENTS, _DEEPEST_BATCH = 3, 4096, 3
# Smaller tensors, such as a few labels, may be equal by chance. They count only where a batch has
# no others, and then together.
_FEWEST_ELEMENTS = 32
_MOST_LINES = 4


class TrialLaunch:
    def __init__(self, wanted: str) -> None:
        """`wanted` is as "workers=4,bf16". It is empty for the script as it is."""
        values = dict(each.partition("=")[::2] for each in wanted.split(","))
        self._switches = [kind(values[name]) for name, kind in SWITCHES.items() if name in values]
        self._seed = int(os.environ.get("RANK") or 0)
        self._framework, self._warming_up = "", True
        # Where the first loader of each data set was made. A framework may make it anew.
        self._loader_places: dict[int, Place | None] = {}
        self._first_iterator = self._epoch_batches = 0
        # For each of them, a sample of each large tensor.
        self._first_batches: list[list[str]] = []
        self._seen_models: set[int] = set()

    def install(self) -> None:
        """Call last, so that the rest of the agent has seen torch and each step before."""
        for switch in self._switches:
            switch.before_torch()
        # One seed makes the first losses comparable. A seed that the script sets comes later.
        random.seed(self._seed)
        sys.meta_path.insert(0, AfterImport("numpy.random", self._seed_numpy))
        sys.meta_path.insert(0, AfterImport("torch", self._with_torch))
        earlier = StepTimer._in_warm_up

        def in_warm_up(step: int) -> None:
            if earlier:
                earlier(step)
            self._after_step(step)

        StepTimer._in_warm_up = in_warm_up
        facts.SOURCES["switched"] = self._describe

    def _seed_numpy(self) -> None:
        sys.modules["numpy.random"].seed(self._seed)

    def _with_torch(self) -> None:
        torch = sys.modules["torch"]
        torch.manual_seed(self._seed)
        self._watch_loaders(torch)
        if any(type(switch).on_model is not Switch.on_model for switch in self._switches):
            self._watch_models(torch)
        for switch in self._switches:
            switch.with_torch(torch)

    def _after_step(self, step: int) -> None:
        self._framework = self._framework or stack.framework()
        if step == WATCHED_STEPS and self._warming_up and (torch := sys.modules.get("torch")):
            self._warming_up, torch.nn.Module._compiled_call_impl = False, None
            for switch in self._switches:
                switch.after_warm_up()

    def _watch_loaders(self, torch: Any) -> None:
        from pacekeeper.collectors.agent.torch.patching import never_compiled, replace

        def make_init(construct: Any) -> Any:
            def watched(loader: Any, *args: Any, **kwargs: Any) -> None:
                construct(loader, *args, **kwargs)
                self._loader_places.setdefault(id(loader.dataset), stack.users_line())

            return watched

        def make_start(start: Any) -> Any:
            def watched(loader: Any) -> Any:
                if torch.is_grad_enabled():
                    self._see_loader(loader)
                return start(loader)

            return watched

        def make_next(fetch: Any) -> Any:
            def watched(iterator: Any) -> Any:
                batch = fetch(iterator)
                if torch.is_grad_enabled():
                    see_batch(iterator, batch)
                return batch

            return watched

        see_batch = never_compiled(lambda iterator, batch: self._see_batch(iterator, batch))
        loading = torch.utils.data.dataloader
        replace(loading.DataLoader, "__init__", make_init)
        replace(loading.DataLoader, "__iter__", make_start)
        replace(loading._BaseDataLoaderIter, "__next__", make_next)

    def _see_loader(self, loader: Any) -> None:
        for switch in self._switches:
            switch.on_loader(loader, self._loader_places.get(id(loader.dataset)))
        if not (self._first_iterator or loader.persistent_workers):
            # A stream has no length, and a data set says so with any exception.
            with contextlib.suppress(Exception):
                self._epoch_batches = len(loader.batch_sampler or loader.sampler)

    def _see_batch(self, iterator: Any, batch: Any) -> None:
        tensors = list(_tensors_in(batch, sys.modules["torch"].Tensor))
        for switch in self._switches:
            switch.on_batch(tensors)
        self._first_iterator = self._first_iterator or id(iterator)
        is_early = self._warming_up and len(self._first_batches) < _COMPARED_BATCHES
        if is_early and tensors and id(iterator) == self._first_iterator:
            # Sparse and nested tensors cannot be flattened.
            with contextlib.suppress(RuntimeError):
                parts = [t.flatten()[:: 1 + t.numel() // _COMPARED_ELEMENTS] for t in tensors]
                compared = [part for part in parts if len(part) >= _FEWEST_ELEMENTS]
                groups = [[part] for part in compared] or [parts]
                self._first_batches.append([repr([p.tolist() for p in each]) for each in groups])

    def _watch_models(self, torch: Any) -> None:
        """`Module.__call__` goes through `_compiled_call_impl`, which is None for the class.

        It is None again during a call, so only outermost calls are seen, and never by dynamo.
        """
        from pacekeeper.collectors.agent.torch.patching import skip_frame

        modules, is_compiling = torch.nn.Module, torch.compiler.is_dynamo_compiling

        def outermost(module: Any, /, *args: Any, **kwargs: Any) -> Any:
            if is_compiling():
                return module._call_impl(*args, **kwargs)
            modules._compiled_call_impl = None
            try:
                if torch.is_grad_enabled() and id(module) not in self._seen_models:
                    self._see_model(module)
                return (module._compiled_call_impl or module._call_impl)(*args, **kwargs)
            finally:
                modules._compiled_call_impl = outermost if self._warming_up else None

        skip_frame(outermost)
        modules._compiled_call_impl = outermost

    def _see_model(self, module: Any) -> None:
        if not any(weight.requires_grad for weight in module.parameters()):
            return
        # With its parts, which look outermost once the model has a call of its own.
        self._seen_models.update(map(id, module.modules()))
        for switch in self._switches:
            switch.on_model(module, stack.users_line())

    def _describe(self) -> dict[str, Any]:
        """The fields of `switches.Switched`."""
        torch, batches = sys.modules.get("torch"), self._first_batches
        effects = [
            {
                "switch": switch.name,
                "missed": "" if torch and switch.took_effect(torch) else switch.missed,
                "lines": [_line_at(place) for place in switch.places[:_MOST_LINES]],
                "subjects": switch.subjects[:_MOST_LINES],
            }
            for switch in self._switches
        ]
        repeats = sum(len(set(samples)) < len(samples) for samples in zip(*batches))
        return {
            "effects": effects,
            "framework": self._framework,
            "repeated_tensors": repeats,
            "epoch_batches": self._epoch_batches,
        }


def _line_at(place: Place) -> dict[str, object]:
    text = stack.sources().describe(place)["text"]
    return {"file": place[0], "number": place[1], "function": place[2], "text": text}


def _tensors_in(batch: Any, tensor: type, depth: int = 0) -> Iterator[Any]:
    if isinstance(batch, tensor):
        yield batch
    elif depth < _DEEPEST_BATCH and isinstance(batch, (tuple, list, Mapping)):
        for part in batch.values() if isinstance(batch, Mapping) else batch:
            yield from _tensors_in(part, tensor, depth + 1)
