"""How many steps a launch of a comparison takes, and how long its turns are.

Turns are counted in steps and of random length, so that a stall at every tenth step falls into
both sides' turns alike.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

from pacekeeper.analysis.comparison.sequential import Evidence

# A shared processor's speed changes many times a second.
_TURN_SECONDS = 0.02
# The GPU starts each turn with an empty queue, which hides one step's worth of a new wait for it.
_LEAST_TURN = {False: 4, True: 16}
# Where no device goes on working between turns. A pair's noise grows with the root of a turn's
# length, and far shorter ones would time cold caches.
_CPU_TURN_SECONDS = 0.01
# A worker that waits for a disk or a timer gains half a batch while it is stopped.
_TURN_PER_WORKER = 20
# The loader's queue is full after start-up, and would hide a slow loader for many steps. So the
# workers are held for as long as a queue of this depth lasts, or of torch's default depth if that
# takes too long.
_QUEUE_PER_WORKER, _DEFAULT_QUEUE, _MOST_DRAINING_SECONDS = 4, 2, 10.0
# The first pair looks for stalls: 50 steps if they fit into these seconds, and at least ten.
_SURVEY_STEPS, _SURVEY_SECONDS = 50, 2.0
_LEAST_SECONDS, _MOST_SECONDS = 0.75, 10.0
_LEAST_STEPS, _MOST_STEPS = 4, 10_000
# Steps are steady where none takes this much longer than their median.
_STEADY = 1.05


@dataclass(frozen=True)
class Schedule:
    step_time: float
    turn: int
    # Steps that are not timed, and the batches that may be queued, for which workers are held.
    settling: int
    queued: int
    steps: int
    # The steps that it takes even where they turn out slower than they began.
    least_steps: int
    # Whether the user has set the number of steps.
    fixed: bool = False

    def next_turn(self, left: int, dice: random.Random) -> int:
        return min(left, dice.randint(math.ceil(self.turn / 2), max(2, 3 * self.turn // 2)))

    def after(
        self,
        evidence: Evidence,
        threshold: float,
        start_seconds: float,
        steady: bool,
        precision: float = math.inf,
    ) -> "Schedule":
        """The schedule of the next pair. `start_seconds` is what starting a pair costs.

        More steps shrink the steps' noise, and only another launch shrinks the launches'. The
        steps are those that give the narrowest interval for the time, or fewer if that would do:
        to tell the change, or `precision` if that is smaller.
        """
        if self.fixed:
            return self
        cost_ratio = start_seconds / (2 * self.step_time)
        best = evidence.step_noise / evidence.launch_noise * math.sqrt(cost_ratio)
        change = max(abs(math.log(evidence.estimate.ratio)), threshold, 1e-3)
        enough = (evidence.step_noise / (min(change, precision) / 10)) ** 2
        least = self.least_steps
        if steady and not self.settling:
            least = min(least, max(_LEAST_STEPS, _whole_tens(1 / self.step_time)))
        wanted = _whole_tens(min(best, enough, _MOST_SECONDS / self.step_time))
        return replace(self, steps=max(least, wanted), least_steps=least)


def plan_turns(
    step_time: float,
    on_gpu: bool,
    workers: int,
    fixed_steps: int | None,
    cpu_only: bool = False,
) -> Schedule:
    """The schedule of the first pair."""
    least, lasting = (1, _CPU_TURN_SECONDS) if cpu_only else (_LEAST_TURN[on_gpu], _TURN_SECONDS)
    turn = max(least, _TURN_PER_WORKER * workers, round(lasting / step_time))
    depth = _QUEUE_PER_WORKER
    if depth * workers * step_time > _MOST_DRAINING_SECONDS:
        depth = _DEFAULT_QUEUE
    survey = max(10, _whole_tens(min(_SURVEY_STEPS, _SURVEY_SECONDS / step_time)))
    # Workers that start together deliver their batches in bursts, one batch each.
    least_steps = fixed_steps or max(survey, 2 * workers)
    return Schedule(
        step_time=step_time,
        turn=min(turn, _MOST_STEPS),
        settling=(depth + 1) * workers,
        queued=depth * workers,
        steps=fixed_steps or max(least_steps, _whole_tens(_LEAST_SECONDS / step_time)),
        least_steps=least_steps,
        fixed=bool(fixed_steps),
    )


def may_limit_steps(workers: int, first_batch_seconds: float, step_time: float) -> bool:
    """A loader keeps up if a worker loads a batch within one step for each worker."""
    return first_batch_seconds > workers * step_time


def are_steady(times: Sequence[float]) -> bool:
    return max(times) <= _STEADY * median(times)


def _whole_tens(steps: float) -> int:
    return min(_MOST_STEPS, 10 * round(steps / 10) if steps >= 10 else round(steps))
