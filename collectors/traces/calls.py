"""Nest a trace's host events, and assign each to an operator, a phase and a source line."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from math import inf

from pacekeeper.collectors.traces.events import Trace, TraceEvent
from pacekeeper.collectors.traces.timeline import Timeline

_NODE = "autograd::engine::evaluate_function: "
_PHASES = (
    (r"enumerate\(DataLoader\)", "data"),
    (r"Optimizer\.", "optimizer"),
    (rf"{_NODE}|[\w:]+Backward\d*$|torch::autograd::", "backward"),
)
# Inside another operator, these are part of its work: views, allocations and plain copies.
_PLUMBING = re.compile(
    r"aten::(empty\w*|new_empty\w*|as_strided_?|_?(unsafe_)?view(_as)?|t|transpose|permute|select"
    r"|slice|narrow|expand(_as)?|(un)?squeeze_?|_?reshape(_alias)?|detach_?|alias|resize_|set_"
    r"|resolve_\w+|result_type|lift_fresh|copy_|fill_|zero_|_local_scalar_dense|to|is_\w+"
    r"|record_stream)|detach_?"
)
# These include the time of all that they call, since the inner calls differ between libraries.
_WHOLE = re.compile(
    r"aten::(convolution(_backward)?|item|_to_copy|contiguous|clone|_foreach_\w+|_fused_\w+"
    r"|_scaled_dot_product_(?!attention_math)\w+)"
)
# These label a span of time, and are not operators.
_LABEL = re.compile(
    r"ProfilerStep#|Pacekeeper |Torch-Compiled Region|TorchDynamo |Pregraph |AOTDispatcher "
)


@dataclass(slots=True)
class Call:
    """One call of an operator, including the views, allocations and copies inside it."""

    event: TraceEvent
    name: str
    within: str
    phase: str
    line: int
    ran_at: int
    # Its own time, without the operators and stalls inside.
    host: float
    device: float = 0.0
    launches: int = 0
    # How many operators it lies within.
    depth: int = 0


@dataclass(slots=True)
class _Open:
    end: float
    phase: str
    call: Call | None = None
    # The outermost operator's name, and the line of the forward pass that led to it.
    within: str = ""
    origin: int | None = None
    whole: bool = False
    # An optimizer's step that is given a closure, as in Lightning, is in that until this time.
    closure_end: float = -inf

    def phase_at(self, time: float) -> str:
        return "forward" if time < self.closure_end else self.phase


@cache
def _traits(name: str) -> tuple[str, bool, bool, bool]:
    phase = next((phase for pattern, phase in _PHASES if re.match(pattern, name)), "")
    label = bool(_LABEL.match(name)) or phase in ("data", "optimizer")
    return phase, label, bool(_PLUMBING.fullmatch(name)), bool(_WHOLE.fullmatch(name))


class Calls:
    """The operators' calls within the steps, and the runtime's calls with their operators."""

    def __init__(self, trace: Trace, timeline: Timeline) -> None:
        self.operators: list[Call] = []
        self.runtime: list[tuple[TraceEvent, Call]] = []
        # The host's time in data loaders.
        self.loading: list[TraceEvent] = []
        self._timeline = timeline
        # The line that made each node of the autograd graph, by the node's number.
        self._origins: dict[int, int] = {}
        self._node_starts = sorted(event.ts for event in trace.host if event.name.startswith(_NODE))
        runtime = set(map(id, trace.runtime))
        self._launching = {event.args.correlation for event in trace.device if event.args}
        # Other threads, such as the one that pins batches, do not block a step.
        training = {event.tid for event in trace.host}
        threads: dict[object, list[_Open]] = defaultdict(list)
        for event in self._in_order(trace):
            stack = threads[event.tid]
            # The midpoint, since old traces round times so that neighbours overlap.
            middle = event.ts + event.dur / 2
            while stack and stack[-1].end <= middle and stack[-1].end < event.ts + event.dur + 1e-3:
                stack.pop()
            outer = stack[-1] if stack else _Open(0.0, "forward")
            if id(event) not in runtime:
                stack.append(self._open(event, outer))
            elif event.tid in training or not training or self._launches(event):
                self.runtime.append((event, outer.call or self._bare_call(event, outer)))

    def _launches(self, event: TraceEvent) -> bool:
        return bool(event.args and event.args.correlation in self._launching)

    def _in_order(self, trace: Trace) -> Iterator[TraceEvent]:
        in_step = self._timeline.in_step
        events = sorted([*trace.host, *trace.runtime], key=lambda event: (event.ts, -event.dur))
        return (event for event in events if in_step(event.ts))

    def _open(self, event: TraceEvent, outer: _Open) -> _Open:
        phase, label, plumbing, whole = _traits(event.name)
        end = event.ts + event.dur
        if phase == "data" != outer.phase:
            self.loading.append(event)
        phase = outer.phase if outer.phase == "data" else phase or outer.phase_at(event.ts)
        if label or event.cat == "user_annotation":
            closure_end = self._last_node(event) if phase == "optimizer" else -inf
            return _Open(
                end, phase, outer.call, outer.within, outer.origin, outer.whole, closure_end
            )
        sequence = event.args.sequence if event.args else -1
        is_node = _traits(event.name)[0] == "backward"
        # Only an operator that runs with gradients has a sequence number.
        if phase == "backward" and sequence >= 0 and event.name.startswith("aten::"):
            phase = "recompute"
        ran_at = self._timeline.line_at(event.ts + event.dur / 2)
        if phase == "forward" and sequence >= 0:
            self._origins[sequence] = ran_at
        if outer.call and (outer.whole or plumbing or (is_node and outer.call.name == event.name)):
            return _Open(end, phase, outer.call, outer.within, outer.origin, outer.whole)

        name = event.name.removeprefix(_NODE)
        origin = self._origins.get(sequence) if is_node else outer.origin
        if phase == "recompute" and not outer.within.startswith("aten::"):
            within, origin = name, None
        else:
            within = outer.within or name
        line = ran_at if origin is None else origin
        call = Call(event, name, within, phase, line, ran_at, event.dur)
        # A node that ran a hook or a custom backward function spent its time on their lines.
        if is_node and (began_at := self._timeline.line_at(event.ts)) != ran_at:
            call.ran_at, call.host = began_at, 0.0
        self.operators.append(call)
        if outer.call:
            outer.call.host -= event.dur
            call.depth = outer.call.depth + 1
        return _Open(end, phase, call, within, origin, whole)

    def _last_node(self, span: TraceEvent) -> float:
        """The start of the last backward node before the span's end, on any thread."""
        count = bisect_left(self._node_starts, span.ts + span.dur)
        return self._node_starts[count - 1] if count else -inf

    def _bare_call(self, event: TraceEvent, outer: _Open) -> Call:
        """For the runtime's calls from outside any operator, such as a CUDA graph's replay."""
        line = self._timeline.line_at(event.ts + event.dur / 2)
        call = Call(event, event.name, event.name, outer.phase_at(event.ts), line, line, event.dur)
        if self._launches(event):
            self.operators.append(call)
        return call
