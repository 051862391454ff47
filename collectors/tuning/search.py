"""Try the user's values and then the switches, keep what is faster, and confirm the whole."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Sequence
from datetime import UTC, datetime

from pacekeeper.analysis.tuning.dropping import CLEARLY_BEHIND, is_hidden
from pacekeeper.collectors.agent.switches import SWITCHES
from pacekeeper.collectors.agent.switches.situation import Situation
from pacekeeper.collectors.paired.pausable_launch import OutOfTime
from pacekeeper.collectors.paired.side import ACCIDENTS, SideFailed, why_stopped
from pacekeeper.collectors.tuning.choosing import (
    LeftOut,
    behind_launches,
    kind_of,
    next_switches,
    promise_of_kernels,
    situation_of,
)
from pacekeeper.collectors.tuning.trials import Measured, Setting, Trials
from pacekeeper.collectors.tuning.varying import Varied
from pacekeeper.errors import PacekeeperError
from pacekeeper.recipes import Recipe, Trial
from pacekeeper.run import Run
from pacekeeper.units import rounded_budget

DEFAULT_BUDGET = 300.0
# A trial may take this share of the budget, or this many times the first launch. One that
# compiles has no such limit.
_TRIAL_SHARE, _TRIAL_LAUNCHES = 0.2, 5
# A trial may end after two pairs, and the confirmation may need five. So that is left this many
# times the longest kept trial, up to this share of the budget, and this share of what remains.
_TRIALS_TO_CONFIRM, _SHARE_TO_CONFIRM = 2.5, 0.4
# Two or three pairs confirm a recipe that takes this share of the time or less.
_LARGE_GAIN, _TRIALS_TO_CONFIRM_LARGE = 2 / 3, 1.5
# After a trial that compiles, the confirmation finds the compiler's cache filled.
_SHARE_TO_CONFIRM_COMPILED = 0.3
# With less time than this many times the first launch, a trial would reach no verdict.
_LEAST_LAUNCHES = 2.5


def tune(
    trials: Trials, varied: Sequence[Varied], budget: float, exact: bool, searches: bool
) -> tuple[Recipe, Run]:
    """The recipe, which is stored, and the run that it diagnoses. Raises SideFailed."""
    start, values = time.monotonic(), tuple((each.name, each.values[0]) for each in varied)
    try:
        original = trials.profile(Setting(values=values), start + budget)
    except OutOfTime:
        raise PacekeeperError(
            f"The budget of {budget:.0f} s ended before the first launch had been timed. "
            "Raise --budget."
        ) from None
    run = original.run
    recipe = Recipe(
        run.probe, run.machine.name, datetime.now(UTC), run.id, values, searched=searches
    )
    if searches:
        search = _Search(trials, original, start, budget)
        try:
            for each in varied:
                search.try_values(each)
            search.try_switches(exact)
            recipe = search.finish(recipe)
        except ACCIDENTS as accident:
            if not (made := search.unconfirmed()):
                raise
            recipe = dataclasses.replace(recipe, trials=made, stopped=why_stopped(accident))
    trials.store(recipe, varied)
    return recipe, run


class _Search:
    def __init__(self, trials: Trials, original: Measured, start: float, budget: float) -> None:
        self._trials, self._original, self._best = trials, original, original
        self._deadline, self._launch = start + budget, time.monotonic() - start
        self._limit = max(_TRIAL_SHARE * budget, _TRIAL_LAUNCHES * self._launch)
        self._budget, self._longest_kept = budget, 0.0
        self._made: list[Trial] = []
        self._untried: list[str] = []

    def try_values(self, varied: Varied) -> None:
        """Each is compared with the first value, and the fastest of the faster ones is kept."""
        base, threshold, to_beat, winner = self._best, self._trials.threshold, 1.0, None
        for value in varied.values[1:]:
            if not (seconds := self._seconds_for(f"{varied.name}={value}")):
                continue
            began = time.monotonic()
            trial, faster = self._trials.set_value(base, varied.name, value, seconds, to_beat)
            if faster and (winner is None or trial.ratio * (1 + threshold) <= to_beat):
                to_beat, winner = trial.ratio, len(self._made)
                self._go_on_from(faster, trial, began)
            self._made.append(trial)
        if winner is not None:
            self._made[winner] = dataclasses.replace(self._made[winner], kept=True)

    def try_switches(self, exact: bool) -> None:
        """Gains do not add up, so each choice is made from a new diagnosis."""
        left_out = LeftOut(name for name, kind in SWITCHES.items() if exact and not kind.exact)
        now = diagnosed = self._situation()
        threshold = self._trials.threshold
        while now and (switches := next_switches(now, left_out.at(now.step), threshold)):
            promised = promise_of_kernels(now, switches[0], left_out.at(now.step))
            trial = self._try_together(switches, promised)
            if trial and _was_hidden(trial, promised):
                now = behind_launches(now, promised)
                continue
            if switches[1:] and trial and _did_harm(trial):
                # A partner may have spoiled it.
                trial = self._try_together(switches := switches[:1])
            left_out.add(switches, outcome := trial.outcome if trial else None, now.step)
            if outcome == "faster":
                now = diagnosed = self._situation()
            elif kind_of(switches[0]).compiles:
                # It has not uncovered the kernels' gain, so what there is of that is measured.
                now = diagnosed

    def finish(self, recipe: Recipe) -> Recipe:
        made, confirmation = tuple(self._made), None
        if self._best is not self._original:
            confirmation = self._trials.confirm(
                self._original.setting, self._best.setting, max(0.0, self._left())
            )
            if confirmation.outcome != "faster":
                made = self.unconfirmed()
        each = max(self._longest_kept, _LEAST_LAUNCHES * self._launch)
        lacking = len(self._untried) * each / (1 - _SHARE_TO_CONFIRM)
        return dataclasses.replace(
            recipe,
            trials=made,
            confirmation=confirmation,
            untried=tuple(self._untried),
            needed_budget=rounded_budget(self._budget + lacking) if lacking else 0,
        )

    def unconfirmed(self) -> tuple[Trial, ...]:
        return tuple(dataclasses.replace(trial, kept=False) for trial in self._made)

    def _try_together(self, switches: Sequence[str], promised: float = 0.0) -> Trial | None:
        compiles = any(kind_of(each).compiles for each in (*self._best.setting.switches, *switches))
        if not (seconds := self._seconds_for(" + ".join(switches), compiles)):
            return None
        began = time.monotonic()
        trial, faster = self._trials.switch_on(self._best, switches, seconds, promised)
        self._made.append(dataclasses.replace(trial, kept=bool(faster)))
        if faster:
            self._go_on_from(faster, trial, began)
        return trial

    def _go_on_from(self, faster: Measured, trial: Trial, began: float) -> None:
        with_warm_cache = time.monotonic() - began - trial.after.compilation
        self._best, self._longest_kept = faster, max(self._longest_kept, with_warm_cache)

    def _reserved(self) -> float:
        """The seconds that confirming the trials kept so far may take."""
        is_large = math.prod(trial.ratio for trial in self._made if trial.kept) <= _LARGE_GAIN
        trials = _TRIALS_TO_CONFIRM_LARGE if is_large else _TRIALS_TO_CONFIRM
        return min(trials * self._longest_kept, _SHARE_TO_CONFIRM * self._budget)

    def _situation(self) -> Situation | None:
        best = self._best
        if not best.run.measurement.profile and best is not self._original:
            with contextlib.suppress(SideFailed, OutOfTime):
                best = self._trials.profile(best.setting, self._deadline - self._reserved())
        return situation_of(best.run, best.setting.switches)

    def _seconds_for(self, name: str, compiles: bool = False) -> float | None:
        """None where the budget has no room for the trial, which is then noted."""
        left, share = self._left(), _SHARE_TO_CONFIRM_COMPILED if compiles else _SHARE_TO_CONFIRM
        seconds = left - max(self._reserved(), share * left)
        if seconds < _LEAST_LAUNCHES * self._launch:
            self._untried.append(name)
            return None
        return seconds if compiles else min(seconds, self._limit)

    def _left(self) -> float:
        return self._deadline - time.monotonic()


def _was_hidden(trial: Trial, promised: float) -> bool:
    return bool(trial.estimate) and trial.outcome != "faster" and is_hidden(trial.ratio, promised)


def _did_harm(trial: Trial) -> bool:
    """A far slower trial is dropped before its verdict is sure."""
    return trial.outcome in ("failed", "other work", "slower") or trial.ratio > CLEARLY_BEHIND
