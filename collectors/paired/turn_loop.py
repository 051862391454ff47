"""Live launches that take the same steps in turns: the two of a pair, or one that runs alone."""

import random
import time
from collections.abc import Callable, Sequence
from statistics import median

from pacekeeper.analysis.comparison.turn_schedule import Schedule, may_limit_steps, plan_turns
from pacekeeper.collectors.hardware.detect import GpuWatch
from pacekeeper.collectors.paired.pausable_launch import NoTurns, OutOfTime, PausableLaunch
from pacekeeper.run import Measurement
from pacekeeper.timer import LEAST_WARMUP

# The first turns show how long a step is. They are longer where steps are short.
_FIRST_STEPS, _FIRST_SECONDS = 8, 1.0
# Loader workers need this many timed steps to show their pace.
_FEWEST_SETTLED = 10


class TurnLoop:
    """`first` is the position of the launch that begins. Raises NoTurns and OutOfTime."""

    def __init__(self, launches: Sequence[PausableLaunch], first: int, deadline: float) -> None:
        self._launches, self._deadline = launches, deadline
        self._order = [*launches[first:], *launches[:first]]
        self._watch = GpuWatch(())
        self._settled = self._warmup = self._steps = 0

    @property
    def script_ended(self) -> bool:
        return any(launch.ended for launch in self._launches)

    def warm_up(self, watch: GpuWatch) -> None:
        self._watch = watch
        self._go_to(LEAST_WARMUP)
        # An explicit timer may have taken over from the agent's, and has then had no turn yet.
        self._go_to(LEAST_WARMUP)
        # The first steps may still compile or record graphs, so the fastest is the best guess.
        fastest = max(self._step_times(min))
        self._go_to(min(_FIRST_STEPS, int(_FIRST_SECONDS / fastest)))

    def plan(self) -> Schedule:
        """From what the warm-up has shown."""
        reports = [launch.report() for launch in self._launches]
        times, probe = self._step_times(), self._launches[0].side.task.probe
        workers = 0
        for launch, report in zip(self._launches, reports, strict=True):
            # Helpers other than a loader's workers may be a compiler's idle pool, and count less.
            count = report.facts().settings.get("loader_workers") or min(2, launch.helpers())
            if may_limit_steps(count, launch.first_batch_seconds(), min(times)):
                workers = max(workers, count)
        on_gpu = any(report.on_gpu for report in reports)
        # The host's clock also times Apple's and Intel's GPUs, and an explicit timer's loop.
        cpu_only = not on_gpu and all(r.facts().settings.get("device") == "cpu" for r in reports)
        fixed = probe.steps if probe.steps_fixed else None
        return plan_turns(max(times), on_gpu, workers, fixed, cpu_only)

    def follow(self, schedule: Schedule, fewest: int) -> None:
        """Where the budget cuts it short, the pair still counts with `fewest` timed steps."""
        dice, expected = random.Random(), len(self._launches) * schedule.steps * schedule.step_time
        starving = schedule.queued * schedule.step_time
        late = time.monotonic() + 1.5 * expected + 3 * starving + 1

        def wanted() -> int:
            return schedule.steps if time.monotonic() < late else schedule.least_steps

        def turn(left: int) -> int:
            return schedule.next_turn(left, dice) if len(self._launches) > 1 else left

        try:
            if schedule.settling:
                # In one turn with the first timed steps, since a stop would refill the queue.
                self._settled = self._taken() + schedule.settling
                self._round(schedule.settling + turn(schedule.steps), schedule.queued)
            # More steps may show that the warm-up was longer, so the count is taken again.
            while (timed := self._count()) < wanted() and not self.script_ended:
                while (left := wanted() - timed) > 0 and not self.script_ended:
                    if time.monotonic() > self._deadline:
                        raise OutOfTime
                    self._round(steps := turn(left))
                    timed += steps
        except OutOfTime:
            if self._count() < fewest:
                raise
        if self._settled and self._steps < min(_FEWEST_SETTLED, schedule.least_steps, fewest):
            raise NoTurns("the script ends before its workers have settled")
        self._steps = min(self._steps, schedule.steps)
        self._finish_cycles(turn)
        self._watch.poll(now=True)

    def _finish_cycles(self, turn: Callable[[int], int]) -> None:
        """Where rollouts recur, go on until every launch has timed whole cycles."""

        def lacking(least: int) -> int:
            return max(each.steps_to_whole_cycles(self._warmup, least) for each in self._launches)

        try:
            while (left := lacking(self._steps)) > 0 and not self.script_ended:
                while left > 0 and not self.script_ended:
                    if time.monotonic() > self._deadline:
                        raise OutOfTime
                    self._round(steps := turn(left))
                    left -= steps
        except OutOfTime:
            if lacking(1) > 0:
                raise

    def measured(self) -> list[Measurement]:
        found = [
            each.measurement(self._watch, self._warmup, self._steps) for each in self._launches
        ]
        if any(measurement.failure for measurement in found):
            raise NoTurns("one of them gave no measurement beside the other")
        return found

    def profiled(self) -> list[Measurement]:
        for launch in self._launches:
            launch.finish()
        return self.measured()

    def _step_times(self, pick: Callable[[list[float]], float] = median) -> list[float]:
        times = [time for launch in self._launches if (time := launch.step_time(pick))]
        if len(times) < len(self._launches):
            raise NoTurns("one of them took no step beside the other")
        return times

    def _go_to(self, steps: int) -> None:
        for launch in self._order:
            launch.take(steps - launch.counts()[0], self._deadline)
        self._order.reverse()

    def _round(self, steps: int, queued: int = 0) -> None:
        """Each launch's workers are held for as long as it takes to use up `queued` batches."""
        for launch in self._order:
            starving = queued * (launch.step_time() or 0.0) if queued else 0.0
            launch.take(steps, self._deadline, starving)
            self._watch.poll()
        # A, B, B, A: whatever drifts steadily falls on both alike.
        self._order.reverse()

    def _taken(self) -> int:
        return min(launch.counts()[0] for launch in self._launches)

    def _count(self) -> int:
        """The steps that all have taken since the longest warm-up."""
        counts = [launch.counts() for launch in self._launches]
        taken, warmup = min(taken for taken, _ in counts), max(warmup for _, warmup in counts)
        self._warmup = max(min(warmup, taken - 1), self._settled)
        self._steps = taken - self._warmup
        return self._steps
