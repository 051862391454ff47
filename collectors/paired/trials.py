"""Measure head with some of its edits undone, for the search of a proof."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from pacekeeper.analysis.checks.learning import check_learning
from pacekeeper.analysis.comparison.compare import Comparison
from pacekeeper.analysis.comparison.pair_result import pair_result
from pacekeeper.analysis.comparison.verdicts import Estimate
from pacekeeper.analysis.proof.diff import SplitDiff
from pacekeeper.analysis.proof.trials import NOTHING, Broken, NoMoreTrials, Undone
from pacekeeper.analysis.proof.undoing import rewrites
from pacekeeper.analysis.proof.workload import does_other_work, workload_change
from pacekeeper.collectors.checkout.undoing import Undoing
from pacekeeper.collectors.checkout.variant import Variant
from pacekeeper.collectors.collect.probe_spec import Probe
from pacekeeper.collectors.paired.compare import USUAL_SECONDS, Effort, TooLittleTime, compare
from pacekeeper.collectors.paired.pair import Needs
from pacekeeper.collectors.paired.pairs import Pairs
from pacekeeper.collectors.paired.side import ACCIDENTS, PairedSetup, Side, SideFailed
from pacekeeper.run import Measurement, Workload
from pacekeeper.units import counted

# The limits of a confirmation and of the last look at base, against the first comparison's time.
_TO_CONFIRM, _FOR_THE_REST = 2.0, 0.7
_SHOWN_FILES = 3


@dataclass(frozen=True)
class Ends:
    """The comparison that a proof goes on from."""

    probe: Probe
    base: Variant
    head: Variant
    found: Comparison
    pairs: Pairs
    seconds: float


class LaunchedTrials(contextlib.ExitStack):
    def __init__(
        self,
        setup: PairedSetup,
        ends: Ends,
        diff: SplitDiff,
        deadline: float,
        tell: Callable[[str], None],
    ) -> None:
        super().__init__()
        self._setup, self._ends, self._diff = setup, ends, diff
        self._deadline, self._tell = deadline, tell
        self._forwards = ends.found.verdict == "faster"
        self._head = self.enter_context(self._side(NOTHING))
        self.callback(ends.pairs.end_launches)
        self.count = 0
        # The search ends after it, as it does when the budget is spent.
        self.accident: BaseException | None = None
        # What the edits of each comparison did to the work of a step, in words.
        self.workloads: dict[Undone, str] = {}

    def pair(self, undone: Undone) -> float | Broken:
        needs = Needs(self._deadline, keep_base=True, head_may_fail=True)
        with (
            self._trial(f"Trying {self._describe(undone)}"),
            self._side(undone) as trial,
            contextlib.closing(self._ends.pairs.of(self._head, trial, lambda: needs)) as pairs,
        ):
            try:
                pair = next(pairs, None)
            except SideFailed as error:
                return self._failed(error, trial)
            if not pair:
                raise NoMoreTrials
            self._head.store(pair.base, pair.started)
            trial.store(pair.head, pair.started)
        if broken := self._unfit(pair.head):
            return broken
        log_ratio = pair_result(pair.base, pair.head, pair.in_turns).log_ratio
        self._tell(f"  {math.expm1(log_ratio):+.1%} in time")
        return log_ratio if self._forwards else -log_ratio

    def compare(self, fewer: Undone, more: Undone, least: float) -> Estimate | Broken:
        on_top = f", on top of {counted(len(fewer), 'other')}" if fewer else ""
        seconds = max(USUAL_SECONDS, _TO_CONFIRM * self._ends.seconds)
        with (
            self._trial(f"Confirming {self._describe(more - fewer)}{on_top}"),
            self._side(fewer) as kept,
            self._side(more) as trial,
        ):
            try:
                effort = Effort(explain=False, head_may_fail=True)
                found = self._compare(kept, trial, seconds, effort, math.expm1(least))
            except SideFailed as error:
                return self._failed(error, trial)
        launches = found.head[-1], found.base[-1], self._ends.found.base[-1]
        self.workloads[more - fewer] = workload_change(
            *(_work(run.measurement) for run in launches)
        )
        gain = found.estimate if self._forwards else inverse(found.estimate)
        return self._unfit(found.head[-1].measurement) or gain

    def rest(self, undone: Undone, expected: bool) -> Estimate | None:
        seconds = (_TO_CONFIRM if expected else _FOR_THE_REST) * self._ends.seconds
        with (
            self._trial(f"Comparing base with {self._describe(undone)}"),
            Side(self._setup, self._ends.probe, self._ends.base) as base,
            self._side(undone) as trial,
            contextlib.suppress(SideFailed),
        ):
            found = self._compare(base, trial, seconds, Effort(explain=False, confirm=False))
            return inverse(found.estimate) if self._forwards else found.estimate
        return None

    def _compare(
        self, one: Side, other: Side, seconds: float, effort: Effort, threshold: float = 0.0
    ) -> Comparison:
        budget = min(seconds, self._deadline - time.monotonic())
        threshold = max(threshold, self._ends.found.threshold)
        try:
            return compare(self._ends.pairs, one, other, threshold, budget, self._tell, effort)[0]
        except TooLittleTime as error:
            raise NoMoreTrials from error

    @contextlib.contextmanager
    def _trial(self, what: str) -> Iterator[None]:
        if self.accident or time.monotonic() >= self._deadline:
            raise NoMoreTrials
        self.count += 1
        try:
            self._tell(what)
            yield
        except ACCIDENTS as accident:
            self.accident = accident
            raise NoMoreTrials from accident

    def _side(self, undone: Undone) -> Side:
        undoing = Undoing(len(undone), rewrites(self._diff.chosen(undone))) if undone else None
        variant = dataclasses.replace(self._ends.head, undoing=undoing)
        return Side(self._setup, self._ends.probe, variant)

    def _describe(self, undone: Undone) -> str:
        hunks = self._diff.chosen(undone)
        places = [f"{hunk.file.path}:{hunk.span.new.start + 1}" for hunk in hunks[:_SHOWN_FILES]]
        more = ", …" if hunks[_SHOWN_FILES:] else ""
        return f"head with {counted(len(hunks), 'edit')} undone: {', '.join(places)}{more}"

    def _failed(self, error: SideFailed, trial: Side) -> Broken:
        if error.variant != trial.variant:
            raise error
        self._tell(f"  It fails: {error.failure.message.splitlines()[0]}")
        return Broken(self._diff.named_in(error.failure.message))

    def _unfit(self, trial: Measurement) -> Broken | None:
        ends = self._ends.found
        base, head = ([run.measurement for run in side] for side in (ends.base, ends.head))
        checks = [check_learning(side, [trial], self._setup.config.limits) for side in (base, head)]
        if all(check.fails for check in checks):
            self._tell(f"  It does not count: it {checks[1].problem}.")
        elif does_other_work(_work(trial), _work(base[-1]), _work(head[-1])):
            self._tell("  It does not count: it does other work than either side.")
        else:
            return None
        return Broken()


def inverse(estimate: Estimate) -> Estimate:
    return Estimate(1 / estimate.ratio, 1 / estimate.high, 1 / estimate.low)


def _work(found: Measurement) -> Workload:
    return found.workload or Workload()
