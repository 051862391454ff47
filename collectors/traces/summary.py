"""Summarise a trace as means for one step, by operator, kernel, copy, stall and line."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from statistics import median_low

from pacekeeper.collectors.traces.calls import Call, Calls
from pacekeeper.collectors.traces.events import Place, Trace, TraceEvent
from pacekeeper.collectors.traces.timeline import Timeline
from pacekeeper.collectors.traces.work import Work, work_of
from pacekeeper.profile import Copy, Kernel, Line, Operator, Profile, Stall
from pacekeeper.units import shortened

_DIRECTIONS = {"HtoD": "host to device", "DtoH": "device to host"}
_WAIT = re.compile(r"(cuda|hip|cu)(\w+Synchronize|Memcpy(WithStream|DtoH|HtoD)?)(_v\d+)?")
_ALLOCATOR = re.compile(
    r"(cuda|hip)(Malloc|Free|HostAlloc|HostMalloc|HostFree|HostRegister)\w*"
    r"|cuMem(Create|Map|Unmap|Release|SetAccess|Alloc|Free)\w*"
)
_LONGEST_NAME = 110
_NO_WORK = Work()


@dataclass(slots=True)
class _Sum:
    count: float = 0.0
    seconds: float = 0.0
    device: float = 0.0
    launches: float = 0.0
    amount: float = 0.0
    largest: Work = _NO_WORK

    def add(self, count: float, seconds: float, amount: float = 0.0) -> None:
        self.count += count
        self.seconds += seconds
        self.amount += amount


def summarise_trace(
    trace: Trace, timeline: Timeline, shares: Mapping[Place, float] | None = None
) -> Profile:
    """`shares` gives the share of steps in which each line runs, from the line timer."""
    calls, weights = Calls(trace, timeline), timeline.weights(shares or {})
    gpu = _Gpu(trace, timeline, calls, weights)
    stalls = _stalls(calls, weights, gpu.blocking)
    works = list(map(_work, calls.operators))
    # Clip outliers only in the agent's traces, whose few steps represent many.
    clipped = _smooth(calls.operators, works) if shares else {}
    loading = [0.0] * len(weights)
    for event in calls.loading:
        loading[timeline.line_at(event.ts)] += event.dur
    lines = tuple(
        Line(
            *place,
            seconds=time * weight / 1e6,
            data=min(data, time) * weight / 1e6,
            profiled=max(0.0, time - data - clipped.get(at, 0.0)) * weight / 1e6,
        )
        for at, (place, time, data, weight) in enumerate(
            zip(timeline.places, timeline.line_times(), loading, weights, strict=True)
        )
    )
    return Profile(
        profiled_steps=len(timeline.steps),
        step=sum(line.seconds for line in lines),
        gpu_busy=gpu.busy,
        lines=lines,
        operators=_operators(calls.operators, works, weights),
        kernels=tuple(Kernel(*key, row.count, row.seconds) for key, row in gpu.kernels.items()),
        copies=tuple(
            Copy(*key, r.count, r.amount, r.seconds, r.device) for key, r in gpu.copies.items()
        ),
        stalls=stalls,
    )


class _Gpu:
    """The kernels and copies that the steps launched, including those that ran afterwards."""

    def __init__(
        self, trace: Trace, timeline: Timeline, calls: Calls, weights: list[float]
    ) -> None:
        self.kernels: dict[tuple[str, str], _Sum] = defaultdict(_Sum)
        self.copies: dict[tuple[str, str, int], _Sum] = defaultdict(_Sum)
        # The correlation ids of the copies that block the host.
        self.blocking: set[int | None] = set()
        launchers = {_correlation(event): call for event, call in calls.runtime}
        known = {_correlation(event) for event in trace.runtime}
        launchers.pop(None, None)
        # Without the runtime's calls, the GPU's own times are all there is to go by.
        unknown = Call(TraceEvent(), "(unknown)", "(unknown)", "forward", 0, 0, 0.0)
        ran = [
            (event, call)
            for event in trace.device
            if (call := launchers.get(_correlation(event)))
            or (len(known) <= 1 and timeline.in_step(event.ts) and (call := unknown))
        ]
        # Streams overlap. All kernel times are scaled alike, so that they add up to `busy`.
        total = sum(event.dur for event, _ in ran)
        apart = _covered([event for event, _ in ran]) / total if total else 1.0
        for event, call in ran:
            self._add(event, call, weights[call.ran_at], event.dur * apart / 1e6)
        if unknown.launches:
            calls.operators.append(unknown)
        rows = (*self.kernels.values(), *self.copies.values())
        self.busy = sum(row.seconds for row in rows) if ran else None

    def _add(self, event: TraceEvent, call: Call, weight: float, seconds: float) -> None:
        direction = event.name.startswith("Memcpy ") and _DIRECTIONS.get(event.name[7:11])
        if direction:
            memory = next((kind for kind in ("Pageable", "Pinned") if kind in event.name), "")
            size = event.args.bytes if event.args else 0
            row = self.copies[direction, memory.lower(), call.ran_at]
            row.add(weight, weight * seconds, weight * size)
            row.device += weight * event.dur / 1e6
            if memory == "Pageable":
                self.blocking.add(_correlation(event))
        else:
            call.device += seconds
            call.launches += 1
            self.kernels[_short_name(event.name), call.name].add(weight, weight * seconds)


def _correlation(event: TraceEvent) -> int | None:
    return event.args.correlation if event.args else None


def _covered(events: list[TraceEvent]) -> float:
    covered, reached = 0.0, float("-inf")
    for start, end in sorted((event.ts, event.ts + event.dur) for event in events):
        if end > reached:
            covered, reached = covered + end - max(start, reached), end
    return covered


@cache
def _short_name(kernel: str) -> str:
    name = re.sub(r"^void |at::native::|\(anonymous namespace\)::|at::|c10::", "", kernel)
    return shortened(name, _LONGEST_NAME)


@cache
def _stall_kind(name: str) -> str | None:
    return "wait" if _WAIT.fullmatch(name) else "allocator" if _ALLOCATOR.fullmatch(name) else None


def _stalls(calls: Calls, weights: list[float], blocking: set[int | None]) -> tuple[Stall, ...]:
    """The calls that block the host. Their time is subtracted from their operators'."""
    rows: dict[tuple[str, str, int], _Sum] = defaultdict(_Sum)
    for event, call in calls.runtime:
        kind = _stall_kind(event.name)
        if kind or _correlation(event) in blocking:
            call.host -= event.dur
            weight = weights[call.ran_at]
            # A blocking copy ends in a synchronization, and the two are one wait.
            row = rows[kind or "wait", call.within, call.ran_at]
            row.add(weight if kind else 0.0, weight * event.dur / 1e6)
    return tuple(Stall(*key, row.count, row.seconds) for key, row in rows.items())


def _work(call: Call) -> Work:
    given = call.event.args
    if not given or not len(given.shapes):
        return _NO_WORK
    # Scalars differ from call to call, and only a convolution's bear on its work.
    values = bytes(given.values) if call.name == "aten::convolution" else b""
    return work_of(call.name, bytes(given.shapes), bytes(given.types), bytes(given.strides), values)


def _smooth(calls: list[Call], works: list[Work]) -> dict[int, float]:
    """Clip each call to twice the median of similar calls. Returns the time cut per line."""
    alike: dict[object, list[Call]] = defaultdict(list)
    for call, work in zip(calls, works, strict=True):
        # Some operators, such as sort, only pass their work on to another of the same name.
        alike[call.name, call.depth, call.phase, call.line, work.amount].append(call)
    lost: dict[int, float] = defaultdict(float)
    for group in alike.values():
        most = 2 * max(0.0, median_low(call.host for call in group))
        for call in group:
            if call.host > most and call.phase != "data":
                lost[call.ran_at] += call.host - most
                call.host = most
    return lost


def _operators(calls: list[Call], works: list[Work], weights: list[float]) -> tuple[Operator, ...]:
    rows: dict[tuple[str, str, str, int, int, str], _Sum] = defaultdict(_Sum)
    for call, work in zip(calls, works, strict=True):
        weight = weights[call.ran_at]
        row = rows[call.name, call.within, call.phase, call.line, call.ran_at, work.dtype]
        row.add(weight, weight * max(0.0, call.host) / 1e6, weight * work.amount)
        row.device += weight * call.device
        row.launches += weight * call.launches
        if work.amount > row.largest.amount:
            row.largest = work
    return tuple(
        Operator(
            *key[:5],
            count=row.count,
            host=row.seconds,
            device=row.device,
            launches=row.launches,
            work=row.amount,
            dtype=key[5],
            shapes=row.largest.shapes,
            channels_last=row.largest.channels_last,
        )
        for key, row in rows.items()
        if row.count
    )
