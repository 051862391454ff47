"""Pairs of pausable launches: in turns where both fit on the GPU, else one after the other."""

import contextlib
import dataclasses
import functools
import time
from collections.abc import Callable, Generator, Sequence

from pacekeeper.analysis.comparison.turn_schedule import Schedule, are_steady
from pacekeeper.collectors.paired.back_to_back import with_profiles
from pacekeeper.collectors.paired.launch_pool import LaunchPool
from pacekeeper.collectors.paired.pair import Both, Needs, Pair
from pacekeeper.collectors.paired.pausable_launch import NoTurns, OutOfTime
from pacekeeper.collectors.paired.side import Side
from pacekeeper.collectors.paired.turn_loop import TurnLoop
from pacekeeper.run import Measurement

_FEWEST_STEPS = 3


class InterleavedPairs:
    """The pairs of two sides. `first` is the side that begins. Raises NoTurns and OutOfTime."""

    def __init__(
        self, pool: LaunchPool, sides: tuple[Side, Side], needs: Callable[[], Needs]
    ) -> None:
        self._pool, self._sides, self._needs = pool, sides, needs
        self._schedule: Schedule | None = None
        self._steady = True
        # What the latest group took to start, for each of its pairs, and a pair's steps.
        self._start_seconds = self._share_of_start = self._steps_seconds = 0.0

    def pairs_at_once(self, room: int) -> int:
        needs = self._needs()
        left = needs.deadline - time.monotonic() - self._start_seconds
        in_time = left / self._steps_seconds if self._steps_seconds else room
        return max(1, int(min(room, needs.pairs, in_time)))

    def in_turns(self, count: int, first: int) -> Generator[Pair, None, None]:
        """Start `count` pairs together, and let one pair after the other take its turns."""
        pool, start = self._pool, time.monotonic()
        pool.start_ahead(self._sides[:: -1 if first else 1], count)
        group = [[pool.take(side) for side in self._sides] for _ in range(count)]
        launches = [launch for both in group for launch in both]
        for launch in launches:
            launch.wait_until_ready(self._needs().deadline)
        pool.wait_for_imports(self._needs().deadline)
        own = max(launch.start_seconds() for launch in launches)
        self._start_seconds = max(own, time.monotonic() - start)
        self._share_of_start = self._start_seconds / count
        for number, both in enumerate(group):
            start = time.monotonic()
            loop = TurnLoop(both, (first + number) % 2, self._needs().deadline)
            loop.warm_up(pool.begin_timing())
            if pool.gpu_is_full():
                raise NoTurns("the two fill the GPU's memory")
            try:
                base, head = self._timed(loop, self._next_schedule(loop))
            except NoTurns:
                if not both[0].has_run_out:
                    raise
            if both[0].has_run_out:
                continue  # Its few last steps would be set against head's warm-up.
            self._steps_seconds = time.monotonic() - start
            cost = self._steps_seconds + (self._start_seconds if number == count - 1 else 0)
            if self._needs().keep_base and not loop.script_ended:
                pool.put_back(launches.pop(launches.index(both[0])))
            profiled = functools.partial(self._profiled, loop, (base, head))
            yield Pair(base, head, both[1].started, cost, profiled, in_turns=True)
        pool.end(launches)

    def one_after_the_other(self, first: int) -> Pair:
        """Each launch has the GPU to itself, while the next ones wait at their gates."""
        pool, needs = self._pool, self._needs()
        found: dict[int, Measurement] = {}
        schedule, self._share_of_start = None, self._start_seconds
        self._start_seconds = cost = 0.0
        if not pool.unused(self._sides[first]):
            pool.start_ahead(self._sides, min(needs.pairs, pool.pairs_on_host))
        for index in (first, 1 - first):
            began = time.monotonic()
            launch = pool.take(self._sides[index])
            launch.wait_until_ready(needs.deadline)
            pool.wait_for_imports(needs.deadline)
            loop = TurnLoop([launch], 0, needs.deadline)
            loop.warm_up(pool.begin_timing())
            self._start_seconds += time.monotonic() - began
            schedule = schedule or self._next_schedule(loop)
            (found[index],) = self._timed(loop, schedule)
            cost += time.monotonic() - began
            if needs.profile:
                (found[index],) = _with_profiles_of(loop, [found[index]])
            pool.end([launch])
        both = found[0], found[1]
        profiled = functools.partial(with_profiles, self._sides, both)
        return Pair(*both, launch.started, cost, profiled)

    def _next_schedule(self, loop: TurnLoop) -> Schedule:
        needs = self._needs()
        if not self._schedule:
            self._schedule = loop.plan()
        elif needs.evidence:
            return self._schedule.after(
                needs.evidence, needs.threshold, self._share_of_start, self._steady, needs.precision
            )
        return self._schedule

    def _timed(self, loop: TurnLoop, schedule: Schedule) -> list[Measurement]:
        # A short first pair is better than none. A short later one would mostly add noise.
        fewest = schedule.steps // 2 if self._needs().evidence else 0
        loop.follow(schedule, max(fewest, _FEWEST_STEPS))
        found = loop.measured()
        for steps in (measurement.steps for measurement in found if measurement.steps):
            self._steady &= are_steady(steps.seconds[steps.phase.count("warm-up") :])
        return found

    def _profiled(self, loop: TurnLoop, found: Both) -> Both:
        if not loop.script_ended:
            base, head = _with_profiles_of(loop, found)
            found = base, head
        return with_profiles(self._sides, found) if loop.script_ended else found


def _with_profiles_of(loop: TurnLoop, found: Sequence[Measurement]) -> Sequence[Measurement]:
    with contextlib.suppress(NoTurns, OutOfTime):
        both = zip(found, loop.profiled(), strict=True)
        return [dataclasses.replace(timed, profile=later.profile) for timed, later in both]
    return found
