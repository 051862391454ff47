"""A pair of whole launches, one after the other."""

import contextlib
import dataclasses
import functools
import math
import os
import time
from datetime import UTC, datetime

from pacekeeper.collectors.hardware.run_probes import measure_standard
from pacekeeper.collectors.launch.environment import profiling_allowed
from pacekeeper.collectors.launch.run import measure_command
from pacekeeper.collectors.paired.pair import Both, Pair
from pacekeeper.collectors.paired.pausable_launch import OutOfTime
from pacekeeper.collectors.paired.side import Side, SideFailed
from pacekeeper.run import Measurement

# A launch that is made for its profile gives no verdict, so it needs no precise step time.
_SECONDS_BEFORE_PROFILE = 5.0


def back_to_back(sides: tuple[Side, Side], first: int, steps: int, deadline: float) -> Pair:
    """With at least `steps` steps. Raises SideFailed and OutOfTime."""
    early, steps = not steps, max(steps, sides[0].task.probe.steps)
    started, start = datetime.now(UTC), time.monotonic()
    found: dict[int, Measurement] = {}
    for index in (first, 1 - first):
        try:
            found[index] = launch_alone(sides[index], steps, deadline, False, early)
        except SideFailed as error:
            if index == 1 and error.failure.kind == "out of memory":
                base = found.get(0) or launch_alone(sides[0], steps, deadline, False, early)
                error.base_run = sides[0].store(base, started)
            raise
    both = found[0], found[1]
    profiled = functools.partial(with_profiles, sides, both)
    return Pair(*both, started, time.monotonic() - start, profiled)


def with_profiles(sides: tuple[Side, Side], found: Both) -> Both:
    """A side that has no profile is launched once more for it. The verdict stands without."""
    if not profiling_allowed(os.environ) or sides[0].task.probe.kind == "standard":
        return found

    def completed(side: Side, measured: Measurement) -> Measurement:
        with contextlib.suppress(SideFailed):
            steps = side.task.probe.steps
            again = measured.profile or launch_alone(side, steps, math.inf, True).profile
            return dataclasses.replace(measured, profile=again)
        return measured

    return completed(sides[0], found[0]), completed(sides[1], found[1])


def launch_alone(
    side: Side, steps: int, deadline: float, profile: bool, may_stop_early: bool = True
) -> Measurement:
    """Raises SideFailed and OutOfTime."""
    probe, started = side.task.probe, datetime.now(UTC)
    with side.fresh() as (context, command):
        most_seconds = _SECONDS_BEFORE_PROFILE if profile else None
        context = dataclasses.replace(context, profile=profile, most_seconds=most_seconds)
        timeout = min(probe.timeout, deadline - time.monotonic())
        # Steps that turns have reached are all taken, to see whether a crash comes again.
        early = may_stop_early and not probe.steps_fixed
        workspace = side.setup.workspace
        if probe.kind == "standard":
            ((_, found),) = measure_standard(
                workspace, context, [probe.name], timeout, lambda *_: None
            )
        else:
            found = measure_command(
                workspace, context, command, steps, timeout, probe.batch_size, early
            )
    if found.failure and time.monotonic() >= deadline:
        raise OutOfTime
    if found.failure:
        raise side.failed(found, started)
    return found
