"""How long the turns of a pair are, and how many steps it takes in all.

Turns are counted in steps and of random length, so that a stall at every tenth step falls into
both sides' turns alike.
"""

import math
import random
from dataclasses import dataclass

# A shared processor's speed changes many times a second.
_TURN_SECONDS = 0.02
# The GPU starts each turn with an empty queue, which hides one step's worth of a new wait for it.
_LEAST_TURN = {False: 4, True: 16}
# A worker that waits for a disk or a timer gains half a batch while it is stopped.
_TURN_PER_WORKER = 20
# The loader's queue is full after start-up, and a slightly slow loader takes long to drain it.
_SETTLING_PER_WORKER, _MOST_SETTLING_SECONDS = 10, 3.0
_MOST_STEPS = 10_000


@dataclass(frozen=True)
class Schedule:
    turn: int
    # Steps at the start that are not timed, whatever the warm-up.
    settling: int
    steps: int
    # Where steps turn out slower than they began: the fewest, and the time for the two sides.
    least_steps: int
    most_seconds: float

    def next_turn(self, left: int, dice: random.Random) -> int:
        return min(left, dice.randint(math.ceil(self.turn / 2), 3 * self.turn // 2))


def plan_turns(
    step_time: float, on_gpu: bool, workers: int, least_steps: int, seconds: float
) -> Schedule:
    """For a side to train for about `seconds`, at `step_time` each."""
    turn = max(_LEAST_TURN[on_gpu], _TURN_PER_WORKER * workers, round(_TURN_SECONDS / step_time))
    settling = min(_SETTLING_PER_WORKER * workers, int(_MOST_SETTLING_SECONDS / step_time))
    steps = min(_MOST_STEPS, 10 * round(seconds / step_time / 10))
    return Schedule(
        min(turn, _MOST_STEPS), settling, max(steps, least_steps), least_steps, 3 * seconds
    )
