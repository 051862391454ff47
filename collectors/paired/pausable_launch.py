"""A launch that trains only when it is its turn, and is stopped, tree and all, in between.

It starts at once, but waits at a gate before it first uses the GPU, until it is released.
"""

import contextlib
import os
import re
import select
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

import msgspec
import psutil

from pacekeeper.collectors.agent import turns
from pacekeeper.collectors.hardware.detect import GpuWatch
from pacekeeper.collectors.launch import shell
from pacekeeper.collectors.launch.agent_output import AgentReport, all_done, read_reports
from pacekeeper.collectors.launch.environment import timed_env
from pacekeeper.collectors.launch.failures import failure_of
from pacekeeper.collectors.launch.measurement import measurement_from
from pacekeeper.collectors.launch.processes import POLL_SECONDS
from pacekeeper.collectors.launch.python_path import keeping_agent
from pacekeeper.collectors.launch.run_builder import without_secrets
from pacekeeper.collectors.launch.untimed import UntimedWatch
from pacekeeper.collectors.paired.side import Side
from pacekeeper.run import Failure, Measurement
from pacekeeper.timer import whole_cycles

# A launch that uses no processor for this long at its start is waiting, perhaps for the other.
_IDLE_SECONDS, _IDLE_SHARE = 10.0, 0.01
# Two such launches would contend for one port or allocation before they could show their ranks.
_MANY_RANKS = re.compile(
    r"\b(srun|mpirun|mpiexec)\s|--hostfile|--(nproc.per.node|nnodes)[= ](?!1\s)"
)
_HAS_RANKS = "each has several ranks, or runs through srun"
# The system gives a process's start time only to the second.
_START_TIME_ERROR = 1.0
_GRACE_SECONDS = 5.0


class NoTurns(Exception):
    """These launches cannot take turns. The message says why, and `steps` how far they came."""

    def __init__(self, why: str, steps: int = 0) -> None:
        super().__init__(why)
        self.steps = steps


class LaunchFailed(NoTurns):
    """One of them failed, by its own fault or because of the other."""

    def __init__(self, side: Side, failure: Failure | None, steps: int) -> None:
        super().__init__("one of them failed beside the other", steps)
        self.side, self.failure = side, failure


class OutOfTime(Exception):
    """The budget is spent."""


class PausableLaunch(contextlib.ExitStack):
    def __init__(self, side: Side) -> None:
        super().__init__()
        if _MANY_RANKS.search(side.task.command):
            raise NoTurns(_HAS_RANKS)
        self.side, self._probe, workspace = side, side.task.probe, side.setup.workspace
        self._context, command = self.enter_context(side.fresh())
        scratch, self._folder = (self.enter_context(workspace.subfolder()) for _ in range(2))
        os.mkfifo(requests := self._folder / "requests")
        self._requests = self.enter_context(open(requests, "r+b", buffering=0))  # noqa: SIM115
        env = timed_env(self._context, workspace.boot, command, scratch, self._folder)
        self._untimed = UntimedWatch(command, self._context.folder, env, may_stop=True)
        command = keeping_agent(shell.expand(command), self._context.folder, workspace.boot)
        self.started, self._seconds_at_gate = datetime.now(UTC), 0.0
        self._running = workspace.supervisor.start(
            command, self._context.folder, env | {turns.REQUESTS: str(requests)}
        )
        self.callback(self.end)
        # The pipe of the timer that is waiting for a turn.
        self._waiting: Path | None = None
        self._pid, self._threads, self._granted, self._latest_turn = 0, 1, 0, 0
        # The steps that belong to earlier pairs, where it serves in several.
        self._used_steps = 0
        self.is_ready = False

    @property
    def ended(self) -> bool:
        return self._running.status() is not None

    @property
    def has_run_out(self) -> bool:
        """Whether it served in earlier pairs, and its script has now come to its end."""
        return bool(self._used_steps) and self._running.status() == 0

    @property
    def has_reached_gate(self) -> bool:
        return (self._folder / turns.AT_GATE).exists()

    def release(self) -> None:
        """Let it use the GPU."""
        if (gate := self._folder / turns.GATE_OPEN).exists():
            return
        if self.has_reached_gate:
            self._seconds_at_gate = time.time() - (self._folder / turns.AT_GATE).stat().st_mtime
        gate.touch()

    def wait_for_gate(self, deadline: float) -> None:
        """Until it has reached the gate, or without one its first step."""
        if not self.is_ready and self._wait(deadline, False, lambda: self.has_reached_gate):
            self._check_first_step()

    def wait_until_ready(self, deadline: float) -> None:
        """Until its first step is done."""
        self.release()
        if not self.is_ready:
            self._wait(deadline, may_idle=False)
            self._check_first_step()

    def _check_first_step(self) -> None:
        if not (reports := read_reports(self._folder)):
            raise NoTurns("one of them took no step beside the other")
        if reports[0].world_size > 1:
            raise NoTurns(_HAS_RANKS)
        self._running.members()
        self._running.pause()
        self.is_ready = True

    def take(self, steps: int, deadline: float, starving: float = 0.0) -> None:
        """For the first `starving` seconds its children stay stopped, and their queue empties."""
        if not self._waiting or steps <= 0:
            return
        self._grant(steps, self._children(recursive=True) if starving else [])
        relief = threading.Timer(starving, self._running.resume)
        try:
            if starving:
                relief.start()
            self._wait(deadline, may_idle=True)
        finally:
            relief.cancel()
            self._running.pause()

    def finish(self) -> None:
        """Let it close its report, which is when it is profiled."""
        if not self._waiting and not self.ended:
            # The budget ended in the middle of its turn, perhaps in a long evaluation or a hang.
            patience = _GRACE_SECONDS + 2 * self._latest_turn * (self.step_time() or 0.0)
            self._running.resume()
            self._wait(time.monotonic() + patience, may_idle=True)
        if self._waiting:
            self._grant(0, [])
            deadline = time.monotonic() + self._probe.timeout
            while self._running.status() is None and not all_done(self._folder):
                if time.monotonic() > deadline:
                    break
                time.sleep(POLL_SECONDS)
            self._running.pause()

    def end(self) -> None:
        self._running.end()

    def begin_another_pair(self) -> None:
        self._used_steps = self.report().step_count

    def report(self) -> AgentReport:
        return read_reports(self._folder)[0]

    def counts(self) -> tuple[int, int]:
        """The steps that it has taken in this pair, and how many of them were warm-up."""
        report = self.report()
        return report.step_count - self._used_steps, max(0, report.warmup - self._used_steps)

    def steps_to_whole_cycles(self, warmup: int, least: int) -> int:
        """The further steps with which this pair has at least `least` timed, in whole cycles."""
        report, start = self.report(), self._used_steps + warmup
        wanted = whole_cycles(list(report.steps()), start, least, report.rollout_patience)
        return start + wanted - report.step_count

    def step_time(self, pick: Callable[[list[float]], float] = median) -> float | None:
        """Of the later half of its steps."""
        times = [step.seconds for step in self.report().steps()]
        return max(1e-6, pick(times[len(times) // 2 :])) if times else None

    def start_seconds(self) -> float:
        """The time to its first step, without the wait at the gate."""
        return self.report().first_step_at - self.started.timestamp() - self._seconds_at_gate

    def helpers(self) -> int:
        """The training process's children and other Python threads, which may be fetching data."""
        return self._threads - 1 + len(self._children(recursive=False))

    def first_batch_seconds(self) -> float:
        """The longest that its helpers can have taken for their first batch."""
        with contextlib.suppress(psutil.Error):
            if created := [child.create_time() for child in self._children(recursive=False)]:
                return max(0.0, self.report().first_step_at - median(created)) + _START_TIME_ERROR
        return self.start_seconds() + _START_TIME_ERROR

    def host_memory(self) -> int:
        """Bytes. Workers share most of theirs with their parent, so this errs on the safe side."""
        total = 0
        for process in self._running.members():
            with contextlib.suppress(psutil.Error):
                total += process.memory_info().rss
        return total

    def measurement(self, watch: GpuWatch, warmup: int, steps: int) -> Measurement:
        """Of this pair's `steps` steps after its first `warmup`."""
        first, *others = read_reports(self._folder)
        reports = [msgspec.structs.replace(first, warmup=self._used_steps + warmup), *others]
        started, device = self.started.timestamp() + self._seconds_at_gate, self._context.device
        found = measurement_from(reports, watch, device, started, steps, self._probe.batch_size)
        return self._masked(found)

    def _masked(self, found: Measurement) -> Measurement:
        return without_secrets(found, self.side.task.command, self._context)

    def _children(self, recursive: bool) -> list[psutil.Process]:
        with contextlib.suppress(psutil.Error):
            return psutil.Process(self._pid).children(recursive)
        return []

    def _grant(self, steps: int, held: list[psutil.Process]) -> None:
        assert self._waiting
        self._granted, self._latest_turn = self._granted + steps, steps
        # Opened for reading too, which does not block where the process has died.
        with open(self._waiting, "r+b", buffering=0) as pipe:
            self._running.resume()
            for process in held:
                with contextlib.suppress(psutil.Error):
                    process.suspend()
            pipe.write(b"%d" % steps)
        self._waiting = None

    def _wait(self, deadline: float, may_idle: bool, enough: Callable[[], bool] = bool) -> bool:
        """Until it asks for a turn or ends. False where `enough` came true first."""
        start = checked = time.monotonic()
        used = 0.0
        while not select.select([self._requests], [], [], 2 * POLL_SECONDS)[0]:
            now, status = time.monotonic(), self._running.status()
            if status == 0:
                return True
            if status is not None or now - start > self._probe.timeout:
                failure = failure_of(self._running.end(), self._probe.timeout)
                failure = self._masked(Measurement(failure=failure)).failure
                raise LaunchFailed(self.side, failure, self._granted)
            if self._untimed.gives_up(self._running):
                raise NoTurns("one of them was not being timed")
            if enough():
                return False
            if now > deadline:
                raise OutOfTime
            if not may_idle and now - checked > _IDLE_SECONDS:
                checked, before, used = now, used, self._processor_time()
                if abs(used - before) < _IDLE_SHARE * _IDLE_SECONDS:
                    raise NoTurns("one of them seemed to wait for the other")
        number, threads, pipe = self._requests.readline().decode().split()
        if self._pid not in (0, int(number)) and psutil.pid_exists(self._pid):
            raise NoTurns("each trains in several processes")
        self._pid, self._threads = int(number), int(threads)
        self._waiting = self._folder / pipe
        return True

    def _processor_time(self) -> float:
        total = 0.0
        for process in self._running.members():
            with contextlib.suppress(psutil.Error):
                total += sum(process.cpu_times()[:4])
        return total
