"""Time the steps of any loop, without waiting for the GPU.

    timer = StepTimer()
    for batch in batches:
        train(batch)
        timer.step(samples=len(batch))
    print(timer.summary())

This module needs only the standard library and Python 3.9, and works when copied on its own.
"""

from __future__ import annotations

import atexit
import contextlib
import json
import math
import os
import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from itertools import groupby
from typing import Any, ClassVar, NamedTuple

SWITCH = "PACEKEEPER_TIMER"
OFF_VALUES = ("off", "0", "false", "no")
# Set by `collect` and `record`: the folder to report into, and the steps after which to stop.
OUTPUT = "PACEKEEPER_OUTPUT"
STEP_LIMIT = "PACEKEEPER_STEP_LIMIT"
# Set where the user has not fixed the steps, so that long and steady ones may stop earlier.
MAY_STOP_EARLY = "PACEKEEPER_MAY_STOP_EARLY"
# With that, steps that vary also stop once they have taken this many seconds.
MOST_SECONDS = "PACEKEEPER_MOST_SECONDS"
# A file in that folder that only takes up room, and is deleted if the last steps need it.
RESERVE = "reserve"
CANNOT_REPORT = "the steps cannot be written"
# torchrun's variables, then srun's. Not SLURM_NTASKS, which a one-process batch script has too.
_RANK_VARIABLES = (("RANK", "WORLD_SIZE"), ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"))

LEAST_WARMUP = 3
# The agent's checks watch this many steps, so their last work falls in the last warm-up step.
WATCHED_STEPS = LEAST_WARMUP - 1
WARMUP_WINDOW = 400
KEPT_STEPS = 10_000
# Warm-up ends after this many consecutive steps within this factor of the later steps' range.
_CALM_STEPS = 5
_USUAL_FACTOR = 1.15
# An early stop takes this many seconds of timed steps, and this standard error of their mean.
_ENOUGH_SECONDS = 5.0
_ENOUGH_PRECISION = 0.005
# Finished steps are read in batches, which keeps both memory and the cost per step small.
_READ_EVERY_STEPS = 1024
_READ_EVERY_SECONDS = 2.0
# At most this many reads fall into that time, while the number of steps doubles between them.
_EARLY_READS = 40
# Under `record`, what cannot be written waits in memory, and at the end for this many seconds.
_MOST_UNSENT_BYTES = 64 << 20
_LAST_TRY_SECONDS = 3.0


class Step(NamedTuple):
    """The duration of one step, and what it contained. A count is None if unknown."""

    seconds: float
    samples: int | None
    tokens: int | None
    minibatches: int | None
    loaded: int | None  # samples that data loaders delivered
    evaluations: int
    checkpoints: int
    # Forward passes without gradients that are part of training, such as rollouts or generation.
    rollouts: int = 0
    # The positions that `tokens` leaves out. None where nothing tells padding from tokens.
    padding: int | None = None


class Summary(NamedTuple):
    """The latest timed steps (at most 10,000), without warm-up and pauses."""

    times: tuple[float, ...]
    warmup: int
    step_time: float | None
    throughput: float | None
    token_throughput: float | None
    clock: str

    def __str__(self) -> str:
        if self.step_time is None:
            return "No steps were timed."
        rates = ((self.throughput, "samples"), (self.token_throughput, "tokens"))
        return f"{len(self.times)} steps, {self.step_time * 1e3:.4g} ms each" + "".join(
            f", {rate:,.1f} {noun}/s" for rate, noun in rates if rate is not None
        )


def find_warmup(times: Sequence[float], least: int = LEAST_WARMUP) -> int:
    """Count the warm-up steps, which compilation, autotuning or a full queue make unusual.

    They are compared with the range of the later steps, so a recurring stall is not warm-up.
    """
    half = len(times) // 2
    if len(times) <= least:
        return half
    later = sorted(times[max(half, least) :])
    trim = len(later) // 20
    low, high = later[trim] / _USUAL_FACTOR, later[-1 - trim] * _USUAL_FACTOR
    warmup = least
    for index in range(least, half):
        if index >= warmup + _CALM_STEPS:
            break
        if not low <= times[index] <= high:
            warmup = index + 1
    return warmup


def _steps_needed(times: Sequence[float], most_seconds: float) -> float:
    """How many steps like these give a mean that more would hardly improve, or fill the time."""
    mean = max(sum(times) / len(times), 1e-9)
    variance = sum((seconds / mean - 1) ** 2 for seconds in times) / max(1, len(times) - 1)
    return min(most_seconds / mean, max(_ENOUGH_SECONDS / mean, variance / _ENOUGH_PRECISION**2))


def _seconds_queued() -> float | None:
    """How long this thread has been ready to run with no core free for it. Only Linux tells."""
    try:
        with open("/proc/thread-self/schedstat", "rb") as statistics:
            return int(statistics.read().split()[1]) / 1e9
    except (OSError, IndexError):
        return None


def cycle_ends(steps: Sequence[Step]) -> list[int]:
    """The positions that follow a step with a rollout. A teacher, which always runs, is none."""
    usual = sorted(step.rollouts for step in steps)[len(steps) // 4] if steps else 0
    return [position for position, step in enumerate(steps, 1) if step.rollouts > 4 * usual]


def cycle_length(steps: Sequence[Step]) -> int | None:
    """The steps in the latest cycle, if there are rollouts."""
    ends = [0, *cycle_ends(steps)]
    return ends[-1] - ends[-2] if ends[1:] else None


def whole_cycles(steps: Sequence[Step], warmup: int, least: int, patience: float = 0.0) -> int:
    """How many steps to time after the warm-up: at least `least`, in whole cycles.

    A cycle is a rollout and the updates up to the next. A result beyond the steps so far is a
    forecast. The first rollout after the start is awaited for `patience` seconds.
    """
    ends, taken = cycle_ends(steps), len(steps)
    further = taken + max(1, taken // 4) - warmup
    if not ends:
        waits = steps and sum(step.seconds for step in steps[warmup:]) < patience
        return max(least, further) if waits else least
    # The cycle that was under way at the first step is taken to be as long as the next one.
    ends.insert(0, min(0, 2 * ends[0] - ends[1]) if len(ends) > 1 else 0)
    start = max(end for end in ends if end <= warmup)
    if enough := [end - start for end in ends if end - start >= least]:
        return enough[0]
    longest = max(later - earlier for earlier, later in zip(ends, ends[1:]))
    if taken - ends[-1] > 2 * longest:
        return least
    forecast = ends[-1] + (ends[-1] - ends[-2]) - start
    return max(least, forecast if warmup + forecast > taken else further)


class _HostClock:
    name = "host"
    mark: Callable[[], Any] = staticmethod(time.perf_counter)

    def finished(self, mark: Any) -> bool:
        return True

    def wait(self, mark: Any) -> None:
        pass

    def between(self, marks: list[Any]) -> list[float]:
        return [end - start for start, end in zip(marks, marks[1:])]

    def shortcut(self) -> tuple[list[Any], Any, Any]:
        """What a caller needs to inline `mark`: spare events, the record method and the stream."""
        return [], None, None

    def peak_memory(self) -> int:
        # On Linux getrusage's peak survives exec, so it may be that of the launching process.
        try:
            with open("/proc/self/status", "rb") as status:
                return int(status.read().split(b"VmHWM:")[1].split()[0]) * 1024
        except (OSError, IndexError):
            import resource

            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            return peak if sys.platform == "darwin" else peak * 1024


class _TorchClock(_HostClock):
    name = "cuda"

    def __init__(self, device: int | None = None) -> None:
        import torch

        self._cuda: Any = torch.cuda
        self.device = torch.cuda.current_device() if device is None else device
        # Call the C methods directly, since each Python call adds overhead to a step.
        self._elapsed: Callable[..., float] = torch._C._CudaEventBase.elapsed_time
        self._record: Any = torch._C._CudaEventBase.record
        # Building a Stream object takes longer than recording an event, so the latest is kept.
        self._stream_id = torch._C._cuda_getCurrentRawStream
        self._stream_key, self._stream = -1, None
        # CUDA makes an event when it is first recorded. That is done now, before any step.
        self._spare: list[Any] = []
        self._spare = [self.mark() for _ in range(_READ_EVERY_STEPS + 1)]

    def mark(self) -> Any:
        if (key := self._stream_id(self.device)) != self._stream_key:
            self._stream_key, self._stream = key, self._cuda.current_stream(self.device)
        event = self._spare.pop() if self._spare else self._cuda.Event(enable_timing=True)
        self._record(event, self._stream)
        return event

    def finished(self, mark: Any) -> bool:
        return bool(mark.query())

    def wait(self, mark: Any) -> None:
        mark.synchronize()

    def between(self, marks: list[Any]) -> list[float]:
        self._spare += marks[:-1]
        try:
            return [ms / 1e3 for ms in map(self._elapsed, marks, marks[1:])]
        except RuntimeError:
            for mark in marks:
                mark.synchronize()
            return [ms / 1e3 for ms in map(self._elapsed, marks, marks[1:])]

    def shortcut(self) -> tuple[list[Any], Any, Any]:
        return self._spare, self._record, self._cuda.current_stream(self.device)

    def peak_memory(self) -> int:
        return int(self._cuda.max_memory_allocated(self.device))


class _CupyClock(_HostClock):
    name = "cupy"

    def __init__(self) -> None:
        import cupy

        self._cupy = cupy

    def mark(self) -> Any:
        event = self._cupy.cuda.Event()
        event.record()
        return event

    def finished(self, mark: Any) -> bool:
        return bool(mark.done)

    def wait(self, mark: Any) -> None:
        mark.synchronize()

    def between(self, marks: list[Any]) -> list[float]:
        return [ms / 1e3 for ms in map(self._cupy.cuda.get_elapsed_time, marks, marks[1:])]

    def peak_memory(self) -> int:
        return int(self._cupy.get_default_memory_pool().total_bytes())


def _clock_in_use() -> _HostClock:
    """The clock of the library that holds GPU memory."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and torch.cuda.is_initialized():
        device = max(range(torch.cuda.device_count()), key=torch.cuda.memory_reserved)
        if torch.cuda.memory_reserved(device):
            return _TorchClock(device)
    if cupy and cupy.is_available() and cupy.get_default_memory_pool().total_bytes():
        return _CupyClock()
    return _HostClock()


def _place_in_job() -> tuple[int, int]:
    """This process's rank, and the number of ranks."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    for names in _RANK_VARIABLES:
        rank, size = (os.environ.get(name, "") for name in names)
        if rank.isdecimal() and size.isdecimal() and int(rank) < int(size):
            return int(rank), int(size)
    return 0, 1


_CLOCKS: dict[str, Callable[[], _HostClock]] = {
    "auto": _clock_in_use,
    "host": _HostClock,
    "cuda": _TorchClock,
    "cupy": _CupyClock,
}


class StepTimer:
    """Call `step()` at the end of every step. The first call starts the clock.

    `clock` is "cuda" (torch's events), "cupy", "host", or "auto" for whichever holds GPU memory
    at the first step. `enabled=False`, or PACEKEEPER_TIMER=off, makes every call do nothing.
    Under `pacekeeper collect` or `record`, the steps go into the run.
    """

    # The agent sets `_describe` to describe the process. Its own timer stops once `_in_use` is set.
    _describe: ClassVar[Callable[[], dict[str, Any]] | None] = None
    _in_use: ClassVar[bool] = False
    # It sets `_after_timing` to profile further steps. The generator yields once per step.
    _after_timing: ClassVar[Callable[[StepTimer], Generator[None, None, None]] | None] = None
    # Under `compare` it sets `_wait_for_turn`, which returns the steps of the next turn.
    _wait_for_turn: ClassVar[Callable[[str], int] | None] = None
    # It sets `_on_start` to follow a rank of a job from its first step on.
    _on_start: ClassVar[Callable[[StepTimer], None] | None] = None
    # It sets `_in_warm_up` to be called at the start, and after each of the WATCHED_STEPS.
    _in_warm_up: ClassVar[Callable[[int], None] | None] = None
    _explicit = True

    def __init__(self, clock: str = "auto", enabled: bool | None = None) -> None:
        if clock not in _CLOCKS:
            raise ValueError(f"There is no clock {clock!r}. Choose from: {', '.join(_CLOCKS)}.")
        if enabled is None:
            enabled = os.environ.get(SWITCH, "").lower() not in OFF_VALUES
        self.enabled = enabled
        self._make_clock = _CLOCKS[clock]
        self._clock = _HostClock()
        self._last_mark: Any = None
        self._mark = self._clock.mark
        # The ends of the steps that are not read yet, and what each held.
        self._marks: deque[Any] = deque()
        self._counts: deque[tuple[Any, ...]] = deque()
        self._first_times: list[float] = []
        self._kept: deque[tuple[Any, ...]] = deque(maxlen=KEPT_STEPS)
        self._count = 0
        self._paused = 0
        self._least_warmup = LEAST_WARMUP
        self._rollout_patience = 0.0
        self._limit = int(os.environ.get(STEP_LIMIT) or 0)
        self._may_stop_early = False
        self._most_seconds = float(os.environ.get(MOST_SECONDS) or math.inf)
        self._queued_at_start: tuple[float, float | None] = (0.0, None)
        self._next_read = 1
        self._last_read = (0, 0.0)
        self._report_path = ""
        self._unsent = bytearray()
        self._report_copy: int | None = None
        self._pid = 0
        self._turn_ends = self._next_facts = 0
        self._profiling: Generator[None, None, None] | None = None

    def step(
        self, samples: int | None = None, tokens: int | None = None, minibatches: int = 1
    ) -> None:
        """End a step that trained on `samples` and `tokens` in all, over `minibatches`."""
        if not self.enabled:
            return
        if self._pid:
            samples = None if samples is None else int(samples)
            tokens = None if tokens is None else int(tokens)
            self._counts.append((samples, tokens, int(minibatches), None, self._paused, 0))
            self._boundary()
        else:
            self._start()
        self._paused = 0

    def pause(self) -> None:
        """Exclude the current step from timing, because it has an evaluation or a checkpoint."""
        self._paused = 1

    def summary(self) -> Summary:
        """Wait for the GPU to finish the steps so far, and sum them up."""
        from statistics import median

        self._read(wait=True)
        warmup = self._warmup()
        skip = max(0, warmup - (self._count - len(self._kept)))
        kept = (Step(seconds, *counts) for seconds, counts in list(self._kept)[skip:])
        steps = [step for step in kept if not step.evaluations]
        times = tuple(step.seconds for step in steps)

        def rate(counts: list[Any]) -> float | None:
            return sum(counts) / sum(times) if sum(times) and None not in counts else None

        return Summary(
            times=times,
            warmup=warmup,
            step_time=median(times) if times else None,
            throughput=rate([step.samples for step in steps]),
            token_throughput=rate([step.tokens for step in steps]),
            clock=self._clock.name,
        )

    def close(self) -> None:
        """Report the last steps and stop timing. This happens by itself when Python exits."""
        if self.enabled and self._pid == os.getpid():
            self._stop()
            if self._profiling:
                self._profiling.close()
            else:
                self._read(wait=True)
                self._report_core_wait()
                self._report_facts()
                self._report_end()

    def _boundary(self) -> None:
        self._marks.append(self._mark())
        self._count += 1
        if self._count >= self._next_read:
            self._catch_up()

    def _next_counts(self) -> tuple[Any, ...]:
        return self._counts.popleft()

    def _next_pauses(self) -> tuple[int, int]:
        step = Step(0.0, *self._next_counts())
        return step.evaluations, step.checkpoints

    def _counted_steps(self, wait: bool) -> int:
        """The steps so far whose counts are ready."""
        return self._count

    def _first_steps(self) -> list[Step]:
        """All steps that have been read, or none once the first ones are no longer kept."""
        kept = self._kept if len(self._kept) < KEPT_STEPS else ()
        return [Step(seconds, *counts) for seconds, counts in kept]

    def _catch_up(self) -> None:
        if self._profiling:
            self._watch(self._profiling)
            return
        if StepTimer._in_warm_up and self._count <= WATCHED_STEPS:
            StepTimer._in_warm_up(self._count)
            # The time that it took goes to the step that just ended, and spares the later ones.
            self._marks[-1] = self._mark()
        self._read(wait=False)
        if StepTimer._wait_for_turn:
            self._follow_turns(StepTimer._wait_for_turn)
            return
        # Sync with the GPU only when the steps read so far show that this is the last one.
        if self._limit and self._steps_left() <= 0:
            self._read(wait=True)
            if self._steps_left() <= 0:
                self._report(step_limit=self._steps_wanted())
                self._report_core_wait()
                self._end_timing()
                return
        (count, then), now = self._last_read, time.monotonic()
        in_time = int(_READ_EVERY_SECONDS * (self._count - count) / max(now - then, 1e-9))
        ahead = min(_READ_EVERY_STEPS, in_time, self._steps_left() if self._limit else in_time)
        if self._may_stop_early and not self._first_times and self._count < self._least_warmup:
            ahead = 1  # The GPU has not finished a step yet, so their length is unknown.
        # A run's first reads are closer together, which shows whether its memory keeps growing.
        self._read_after(min(ahead, max(self._count, in_time // _EARLY_READS)))
        self._last_read = self._count, now

    def _read_after(self, steps: int) -> None:
        self._next_read = self._count + (steps if self._count >= WATCHED_STEPS else min(steps, 1))

    def _follow_turns(self, wait_for_turn: Callable[[str], int]) -> None:
        if self._count >= self._turn_ends:
            self._read(wait=True)
            # Report facts repeatedly: the first steps reveal more, and the launch may never be
            # closed.
            if self._count > self._next_facts:
                self._next_facts = 8 * self._count
                self._report_facts()
            steps = wait_for_turn(self._report_path)
            if not steps:
                self._end_timing()
                return
            self._turn_ends = self._count + steps
            self._last_mark = self._mark()
        self._read_after(min(self._turn_ends - self._count, _READ_EVERY_STEPS))

    def _end_timing(self) -> None:
        self._report_facts()
        if StepTimer._after_timing:
            self._profiling = StepTimer._after_timing(self)
            self._watch(self._profiling)
        else:
            self._finish()

    def _watch(self, watching: Generator[None, None, None]) -> None:
        self._next_read = 0
        try:
            next(watching)
        except StopIteration:
            self._finish()

    def _stop(self) -> None:
        self.enabled = False

    def _start(self) -> None:
        self._clock = self._make_clock()
        self._pid = os.getpid()
        StepTimer._in_use |= self._explicit
        if folder := os.environ.get(OUTPUT):
            self._report_path = os.path.join(folder, f"steps-{os.urandom(8).hex()}")
            rank, world_size = _place_in_job()
            self._report(
                first_step_at=time.time(),
                clock=self._clock.name,
                explicit=self._explicit,
                pid=self._pid,
                rank=rank,
                world_size=world_size,
                rollout_patience=self._rollout_patience,
            )
            # Ranks cannot agree on an early stop without talking to each other during a step.
            self._may_stop_early = MAY_STOP_EARLY in os.environ and world_size == 1
            if StepTimer._on_start:
                StepTimer._on_start(self)
            if StepTimer._in_warm_up:
                StepTimer._in_warm_up(0)
            self._report_facts()
            atexit.register(self.close)
            # A forked multiprocessing child leaves without running atexit.
            if util := sys.modules.get("multiprocessing.util"):
                util.Finalize(None, self.close, exitpriority=0)
            self._queued_at_start = time.monotonic(), _seconds_queued()
        self._mark, self._last_read = self._clock.mark, (0, time.monotonic())
        self._last_mark = self._mark()
        if StepTimer._wait_for_turn:
            self._follow_turns(StepTimer._wait_for_turn)

    def _warmup(self) -> int:
        return find_warmup(self._first_times, self._least_warmup)

    def _steps_left(self) -> int:
        warmup, wanted = max(self._warmup(), self._least_warmup), self._steps_wanted()
        # Cycles are looked for only near the end, since that goes through all the steps.
        if self._count >= warmup + wanted:
            wanted = whole_cycles(self._first_steps(), warmup, wanted, self._rollout_patience)
        return warmup + wanted - self._count

    def _steps_wanted(self) -> int:
        """The limit, or fewer. Whole tens hold a stall at every tenth step equally often."""
        if not self._may_stop_early or not self._first_times:
            return self._limit
        warmup = max(self._warmup(), self._least_warmup)
        times = self._first_times[warmup:] or self._first_times[-1:]
        needed = _steps_needed(times, self._most_seconds)
        return min(self._limit, 10 * math.ceil(max(needed, self._count - warmup) / 10))

    def _read(self, wait: bool) -> None:
        clock, pending = self._clock, self._marks
        if wait and pending:
            clock.wait(pending[-1])
        # Events complete in order, so only the last ones need a query. After a change of stream
        # they may not, and `between` then syncs.
        finished = max(0, len(pending) - self._count + self._counted_steps(wait))
        while finished and not clock.finished(pending[finished - 1]):
            finished -= 1
        if not finished:
            return
        marks = [self._last_mark, *(pending.popleft() for _ in range(finished))]
        times = clock.between(marks)
        counts = [self._next_counts() for _ in times]
        self._last_mark = marks[-1]
        self._kept.extend(zip(times, counts))
        self._first_times += times[: WARMUP_WINDOW - len(self._first_times)]
        if self._report_path:
            # Integers and run-length encoded counts keep JSON encoding fast.
            self._report(
                nanoseconds=[round(seconds * 1e9) for seconds in times],
                counts=[(len(list(like)), held) for held, like in groupby(counts)],
                warmup=self._warmup(),
                peak_memory=clock.peak_memory(),
            )

    def _finish(self) -> None:
        self._stop()
        for stream in (sys.stdout, sys.stderr):
            if stream and not stream.closed:
                stream.flush()
        self._report(complete=True)
        open(self._report_path + ".done", "w").close()
        # The launcher now ends the whole tree. Exiting here would let a shell script go on to
        # its next line. One of several ranks keeps training, since the others wait for it.
        if _place_in_job()[1] == 1:
            time.sleep(60)
            os._exit(0)

    def _report_core_wait(self) -> None:
        (then, before), now = self._queued_at_start, _seconds_queued()
        if before is not None and now is not None:
            wait = {"queued": now - before, "seconds": time.monotonic() - then}
            self._report(core_wait={**wait, "cores": sorted(os.sched_getaffinity(0))})

    def _report_facts(self) -> None:
        if self._report_path and StepTimer._describe:
            self._report(facts=StepTimer._describe())

    def _report_end(self) -> None:
        self._report(closed=True)
        deadline = time.monotonic() + _LAST_TRY_SECONDS
        while self._unsent and time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                os.remove(os.path.join(os.path.dirname(self._report_path), RESERVE))
            time.sleep(0.05)
            self._send()

    def _report(self, **fields: object) -> None:
        if self._report_path:
            self._unsent += json.dumps(fields).encode() + b"\n"
            self._send()

    def _send(self) -> None:
        path = self._report_path + ".jsonl"
        try:
            if self._report_copy is not None and not os.path.exists(path):
                # It was deleted, and can still be read through a descriptor.
                self._unsent[:0] = os.pread(
                    self._report_copy, os.fstat(self._report_copy).st_size, 0
                )
                os.close(self._report_copy)
                self._report_copy = None
            with open(path, "ab", buffering=0) as report:
                if self._report_copy is None:
                    self._report_copy = os.open(path, os.O_RDONLY)
                while self._unsent:
                    del self._unsent[: report.write(self._unsent)]
        except OSError as error:
            # This date says that steps are missing. It needs no room, and the next write resets it.
            with contextlib.suppress(OSError):
                os.utime(path, (0, 0))
            if self._limit or StepTimer._wait_for_turn:
                self._stop()  # The launch was made only to be measured.
                raise SystemExit(f"pacekeeper: {CANNOT_REPORT}: {error}") from None
            if len(self._unsent) > _MOST_UNSENT_BYTES and self.enabled:
                self._stop()
                print(f"pacekeeper: timing stops, training goes on: {error}", file=sys.stderr)
