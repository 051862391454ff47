"""Pairs of launches, one of each side: in turns where they can, and one after the other if not."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime

from pacekeeper.analysis.schedule import Schedule
from pacekeeper.collectors.hardware import GpuWatch, gpus_for
from pacekeeper.collectors.launch import measure_command
from pacekeeper.collectors.probe import Probe
from pacekeeper.collectors.probes import host
from pacekeeper.collectors.rounds import Rounds
from pacekeeper.collectors.sides import Rig, Side, SideFailed
from pacekeeper.collectors.turns import NoTurns, OutOfTime, TurnTaker
from pacekeeper.run import Measurement

# A side trains for a quarter of the time that it took to start, within these seconds.
_LEAST_SECONDS, _MOST_SECONDS = 0.75, 10.0
# Steps left to a short script for its profile.
_RESERVED_STEPS = 30
# Starting is most of a pair's cost, so several start at once where there is room.
_MOST_PAIRS, _CORES_PER_PAIR, _MEMORY_FILLED = 4, 4, 0.7
# Beyond this, libraries choose slower ways that need less memory.
_GPU_FULL = 0.92


@dataclass(frozen=True)
class Pair:
    base: Measurement
    head: Measurement
    started: datetime
    # About the least that another pair would take, in seconds.
    next_cost: float
    # The two again, with profiles. It works only until the next pair is asked for.
    profiled: Callable[[], tuple[Measurement, Measurement]]


class Pairs:
    """What one probe's first pair shows (its steps' length, its memory) serves all later ones."""

    def __init__(self, rig: Rig, tell: Callable[[str], None], turns: bool = True) -> None:
        self._rig, self._tell = rig, tell
        self.why_no_turns = None if turns else "--no-turns was given"
        self._schedule: Schedule | None = None
        self._room, self._count = 1, 0
        self._start_seconds = self._turn_seconds = 0.0

    def of(
        self, base: Side, head: Side, deadline: Callable[[], float], most: int | None = None
    ) -> Generator[Pair, None, None]:
        """Pairs until the deadline, or `most` of them. Raises SideFailed."""
        last, alone = self._count + most if most else None, False
        with contextlib.suppress(OutOfTime):
            while self._count != last and time.monotonic() < deadline():
                if self.why_no_turns:
                    yield self._in_a_row(base, head, deadline())
                    continue
                pairs = 1 if alone or most else self._pairs_at_once(deadline())
                try:
                    yield from self._in_turns(base, head, pairs, deadline)
                except NoTurns as error:
                    alone, self._room = True, 1 if pairs > 1 else self._room
                    if pairs == 1:
                        # First, since a side that fails alone too says nothing about turns.
                        pair = self._in_a_row(base, head, deadline())
                        self.why_no_turns = str(error)
                        self._tell(f"The sides cannot take turns: {error}. They run in a row.")
                        yield pair

    def _pairs_at_once(self, deadline: float) -> int:
        if not self._turn_seconds:
            return 1
        fit = (deadline - time.monotonic() - self._start_seconds) / self._turn_seconds
        return max(1, int(min(self._room, fit)))

    def _order(self, offset: int = 0) -> tuple[int, int]:
        return (1, 0) if (self._count + offset) % 2 else (0, 1)

    def _in_a_row(self, base: Side, head: Side, deadline: float) -> Pair:
        found: dict[int, Measurement] = {}
        started, start = datetime.now(UTC), time.monotonic()

        def launch(side: Side, profile: bool, limit: float) -> Measurement:
            probe = side.task.probe
            with side.fresh() as (site, command):
                site = dataclasses.replace(site, profile=profile)
                timeout = min(probe.timeout, limit - time.monotonic())
                measured = measure_command(
                    self._rig.workspace, site, command, probe.steps, timeout, probe.batch_size
                )
            if measured.failure and time.monotonic() >= limit:
                raise OutOfTime
            if measured.failure:
                raise side.failed(measured, started)
            return measured

        def profiled() -> tuple[Measurement, Measurement]:
            # The verdict stands without them.
            with contextlib.suppress(SideFailed):
                for index, side in enumerate((base, head)):
                    profile = launch(side, True, math.inf).profile
                    found[index] = dataclasses.replace(found[index], profile=profile)
            return found[0], found[1]

        for index in self._order():
            found[index] = launch((base, head)[index], False, deadline)
        self._count += 1
        return Pair(found[0], found[1], started, time.monotonic() - start, profiled)

    def _in_turns(
        self, base: Side, head: Side, pairs: int, deadline: Callable[[], float]
    ) -> Iterator[Pair]:
        rig, started, start = self._rig, datetime.now(UTC), time.monotonic()
        probe, watch = base.task.probe, GpuWatch(gpus_for(rig.config.device), 2 * pairs - 1)
        with contextlib.ExitStack() as stack:
            sites = [[stack.enter_context(s.fresh()) for s in (base, head)] for _ in range(pairs)]
            takers: dict[tuple[int, int], TurnTaker] = {}
            for number in range(pairs):
                for index in self._order(number):
                    taker = TurnTaker(rig.workspace, *sites[number][index], probe.timeout)
                    takers[number, index] = stack.enter_context(taker)
            stack.callback(_end_together, list(takers.values()))
            for taker in takers.values():
                taker.wait_until_ready(deadline())
            self._start_seconds = time.monotonic() - start
            for number in range(pairs):
                both = takers[number, 0], takers[number, 1]
                rounds = Rounds(both, self._order()[0], probe.batch_size, watch, deadline())
                self._alternate(rounds, probe, watch, deadline())
                found = rounds.measured()
                if pairs == 1:
                    self._note_room(both, watch)
                self._count += 1
                starting = self._start_seconds if number == pairs - 1 else 0
                yield Pair(*found, started, starting + self._turn_seconds / 2, rounds.profiled)

    def _alternate(self, rounds: Rounds, probe: Probe, watch: GpuWatch, deadline: float) -> None:
        start = time.monotonic()
        rounds.begin()
        if not self._schedule:
            seconds = min(max(self._start_seconds / 4, _LEAST_SECONDS), _MOST_SECONDS)
            self._schedule = rounds.plan(probe.steps, min(seconds, (deadline - start) / 16))
        steps = rounds.follow(self._schedule)
        if rounds.script_ended:
            fewer = max(steps - _RESERVED_STEPS, min(probe.steps, steps // 2), 1)
            self._schedule = dataclasses.replace(self._schedule, steps=fewer)
        watch.poll(now=True)
        self._turn_seconds = time.monotonic() - start

    def _note_room(self, both: tuple[TurnTaker, TurnTaker], watch: GpuWatch) -> None:
        before, now = watch.memory_shares()
        if now > _GPU_FULL:
            raise NoTurns("the two fill the GPU's memory")
        if self._count == 0:
            taken = sum(taker.host_memory() for taker in both) or 1
            fit = [
                host.cores() / _CORES_PER_PAIR,
                _MEMORY_FILLED * (1 + host.free_memory() / taken),
            ]
            fit += [(_MEMORY_FILLED - before) / (now - before)] if now else []
            self._room = max(1, int(min(_MOST_PAIRS, *fit)))


def _end_together(takers: list[TurnTaker]) -> None:
    """Each takes a while to let go of the GPU."""
    with ThreadPoolExecutor(len(takers)) as pool:
        list(pool.map(TurnTaker.end, takers))
