"""Count what happens between two boundaries: minibatches, samples, evaluations, checkpoints."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Callable
from typing import Any

import torch
from torch._dynamo import eval_frame
from torch.utils.data.dataloader import _BaseDataLoaderIter

from pacekeeper.collectors.agent.batches import size_up
from pacekeeper.collectors.agent.discovery import Call

_is_compiling = torch.compiler.is_compiling
_is_grad_enabled = torch.is_grad_enabled


def replace(owner: Any, name: str, make: Callable[[Any], Any]) -> None:
    """Put `make(original)` in a function's place, where dynamo will not compile it."""
    original = getattr(owner, name)
    wrapper: Any = functools.wraps(original)(make(original))
    eval_frame.skip_code(wrapper.__code__)
    setattr(owner, name, wrapper)


class Tally:
    def __init__(self) -> None:
        self.lead: Call | None = None
        self.loader: dict[str, Any] = {}
        self.repeats_forward = False
        self._counts_samples = False
        self._in_backward = False
        self._reset()
        self._watch_backward()
        self._watch_loaders()
        self._count_calls(torch.nn.Module, "eval", "evaluations")
        self._count_calls(torch, "save", "checkpoints")

    def _reset(self) -> None:
        self.evaluations = self.checkpoints = self._forwards = self._backwards = 0
        self._samples: int | None = 0
        self._tokens: int | None = 0
        self._loaded: int | None = None
        self._awaits_backward = self._closed = False

    def take(self) -> tuple[Any, ...]:
        """The counts of the step that just ended, in the order of `timer.Step`."""
        seen = self._forwards > 0
        counts = (
            self._samples if seen else None,
            self._tokens if seen else None,
            (self._forwards if self._backwards else 0) or self._backwards or None,
            self._loaded,
            self.evaluations,
            self.checkpoints,
        )
        self._reset()
        return counts

    def other_optimizer_stepped(self) -> None:
        """Once an optimizer has used the batch, later forwards in the step see it again."""
        self._closed = self._backwards > 0

    def follow(self, lead: Call, counts_samples: bool) -> None:
        self.lead, self._counts_samples = lead, counts_samples
        # Module.__call__ goes through this attribute where it is set. Unlike a hook it costs
        # other modules nothing, and stays out of compiled graphs and saved models.
        inner = vars(lead.module).get("_compiled_call_impl") or lead.module._call_impl
        vars(lead.module)["_compiled_call_impl"] = _Forward(self, inner)

    def forward(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        # Activation checkpointing runs the forward pass again, inside the backward pass.
        if self._in_backward or self.lead is None:
            return
        if not _is_grad_enabled() or self.lead.module.training != self.lead.training:
            self.evaluations += 1
        elif self._closed:
            return
        elif self._awaits_backward:
            # Two views of one batch, or two batches for one loss: the inputs do not tell.
            self.repeats_forward = True
            self._samples = self._tokens = None
        else:
            self._awaits_backward = True
            self._forwards += 1
            samples, tokens, _ = size_up(args, kwargs)
            self._samples = _add(self._samples, samples if self._counts_samples else None)
            self._tokens = _add(self._tokens, tokens)

    def _watch_backward(self) -> None:
        def make(backward: Any) -> Any:
            def watched(*args: Any, **kwargs: Any) -> Any:
                if _is_compiling() or self._in_backward:
                    return backward(*args, **kwargs)
                self._in_backward, self._awaits_backward = True, False
                self._backwards += not self._closed
                try:
                    return backward(*args, **kwargs)
                finally:
                    self._in_backward = False

            return watched

        replace(torch.autograd, "backward", make)

    def _count_calls(self, owner: Any, name: str, counter: str) -> None:
        def make(original: Any) -> Any:
            def counted(*args: Any, **kwargs: Any) -> Any:
                if not _is_compiling():
                    setattr(self, counter, getattr(self, counter) + 1)
                return original(*args, **kwargs)

            return counted

        replace(owner, name, make)

    def _watch_loaders(self) -> None:
        delivered = torch.compiler.disable(self._delivered)

        def make_next_index(next_index: Any) -> Any:
            def watched(iterator: Any) -> Any:
                index = next_index(iterator)
                if iterator._auto_collation and hasattr(index, "__len__"):
                    # Workers are asked ahead of time, and deliver in this order.
                    asked = vars(iterator).setdefault("_pacekeeper_sizes", deque(maxlen=4096))
                    asked.append(len(index))
                return index

            return watched

        def make_reset(reset: Any) -> Any:
            def watched(iterator: Any, *args: Any, **kwargs: Any) -> Any:
                vars(iterator).pop("_pacekeeper_sizes", None)
                return reset(iterator, *args, **kwargs)

            return watched

        def make_next(fetch: Any) -> Any:
            def watched(iterator: Any) -> Any:
                batch = fetch(iterator)
                delivered(iterator, batch)
                return batch

            return watched

        replace(_BaseDataLoaderIter, "_next_index", make_next_index)
        replace(_BaseDataLoaderIter, "_reset", make_reset)
        replace(_BaseDataLoaderIter, "__next__", make_next)

    def _delivered(self, iterator: Any, batch: Any) -> None:
        sizes = vars(iterator).get("_pacekeeper_sizes")
        size = sizes.popleft() if sizes else size_up((batch,), {}).samples
        if not _is_grad_enabled():
            self.evaluations += 1
        elif size:
            self._loaded = (self._loaded or 0) + size
            if not self.loader:
                self.loader = {
                    "loader_workers": iterator._num_workers,
                    "loader_pins_memory": bool(iterator._pin_memory),
                }


class _Forward:
    def __init__(self, tally: Tally, inner: Callable[..., Any]) -> None:
        self._tally, self._inner = tally, inner

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not _is_compiling():
            self._tally.forward(args, kwargs)
        return self._inner(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        # A saved or copied model gets None here, which is the attribute's default.
        return type(None), ()


def _add(total: int | None, count: int | None) -> int | None:
    return None if total is None or count is None else total + count
