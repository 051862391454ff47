"""Measure two sides, pair after pair, until the verdict is sure or the budget is spent."""

import contextlib
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from pacekeeper.analysis.comparison.all_metrics import with_other_metrics
from pacekeeper.analysis.comparison.compare import Comparison, basis_for
from pacekeeper.analysis.comparison.pair_result import pair_result
from pacekeeper.analysis.comparison.paired_notes import method_of, notes_on, why_unsure
from pacekeeper.analysis.comparison.sequential import Evidence
from pacekeeper.analysis.comparison.standard_pairs import figure_notes
from pacekeeper.analysis.comparison.verdicts import exceeds, judge
from pacekeeper.collectors.paired.earlier_pairs import EarlierPairs, store_pairs
from pacekeeper.collectors.paired.launch_pool import MOST_PAIRS
from pacekeeper.collectors.paired.pair import Needs, Pair
from pacekeeper.collectors.paired.pairs import Pairs
from pacekeeper.collectors.paired.side import Side
from pacekeeper.comparisons import PairResult
from pacekeeper.errors import PacekeeperError
from pacekeeper.run import Run
from pacekeeper.units import quantity, rounded_budget

# Without a budget: this many seconds, or longer while there are fewer pairs than this.
USUAL_SECONDS, USUAL_PAIRS = 100.0, 5


class TooLittleTime(PacekeeperError):
    """The budget ended before one pair was measured."""


@dataclass(frozen=True)
class Effort:
    """How much a comparison does beyond reaching a verdict."""

    # Profile the sides if they differ, so that the causes can be named.
    explain: bool = True
    # Confirm a verdict with further pairs. A caller that has other evidence can do without.
    confirm: bool = True
    # Go on after the verdict "faster", until its interval reaches only this far to a side.
    precision: float = math.inf
    # Count the pairs of recent comparisons of the same two commits too.
    reuse: bool = False
    # As in `Needs`.
    head_may_fail: bool = False
    # Asked after each pair. A search ends the comparison with it, once head is of no more use.
    gives_up: Callable[[Pair, Evidence], bool] | None = None


def compare(
    pairs: Pairs,
    base: Side,
    head: Side,
    threshold: float,
    budget: float | None,
    tell: Callable[[str], None],
    effort: Effort = Effort(),
) -> tuple[Comparison, Evidence]:
    """Raises SideFailed and TooLittleTime."""
    tally = _Tally(base, head, threshold, budget, effort)
    with contextlib.closing(pairs.of(base, head, tally.needs)) as measured:
        for pair in measured:
            evidence = tally.add(pair)
            estimate, change = evidence.estimate, math.expm1(evidence.pairs[-1].log_ratio)
            tell(
                f"  Pair {len(evidence.pairs)}: {change:+.1%}; "
                f"so far {estimate.low - 1:+.1%} to {estimate.high - 1:+.1%}"
            )
            last = tally.is_last(evidence, pair)
            wants_profile = last and tally.lacks_profile() and judge(estimate, threshold) != "same"
            if effort.gives_up and effort.gives_up(pair, evidence):
                last, wants_profile = True, False
            found = pair.profiled() if wants_profile else (pair.base, pair.head)
            tally.runs.append(
                (base.store(found[0], pair.started), head.store(found[1], pair.started))
            )
            if last:
                break
    if not tally.evidence:
        raise TooLittleTime(_too_little_time(pairs, base, head, budget or 0))
    return tally.finish(tally.evidence, pairs.why_no_turns), tally.evidence


class _Tally:
    """The pairs of one comparison so far."""

    def __init__(
        self, base: Side, head: Side, threshold: float, budget: float | None, effort: Effort
    ) -> None:
        self._base, self._head, self._effort = base, head, effort
        self._threshold, self._budget, self._start = threshold, budget, time.monotonic()
        self._earlier = EarlierPairs(base)
        self._fresh: list[PairResult] = []
        self._next_cost = 0.0
        self.runs: list[tuple[Run, Run]] = []
        self.evidence: Evidence | None = None

    def needs(self) -> Needs:
        if not (evidence := self.evidence):
            pairs = MOST_PAIRS if self._effort.confirm else 2
            return Needs(self._deadline(), pairs, head_may_fail=self._effort.head_may_fail)
        count, wanted, precision = len(evidence.pairs), USUAL_PAIRS, math.inf
        if judge(evidence.estimate, self._threshold) == "unsure":
            wanted = max(wanted, evidence.pairs_needed(self._threshold) or count + MOST_PAIRS)
        elif self._is_too_rough(evidence):
            precision = self._effort.precision
            if count >= USUAL_PAIRS:
                wanted = count + MOST_PAIRS
        profile = self.lacks_profile() and exceeds(evidence.estimate.ratio, self._threshold)
        pairs = max(1, wanted - count)
        return Needs(
            self._deadline(), pairs, evidence, self._threshold, profile, precision=precision
        )

    def add(self, pair: Pair) -> Evidence:
        self._fresh.append(pair_result(pair.base, pair.head, pair.in_turns))
        self._next_cost = pair.next_cost
        reused = self._earlier.between(self._head, pair.base) if self._effort.reuse else ()
        self.evidence = Evidence((*reused, *self._fresh), self._earlier.history)
        return self.evidence

    def is_last(self, evidence: Evidence, pair: Pair) -> bool:
        then = time.monotonic() + pair.next_cost
        if not self._effort.confirm and len(evidence.pairs) > 1:
            settled = judge(evidence.estimate, self._threshold) != "unsure"
        else:
            settled = evidence.is_settled(self._threshold, then - self._start)
        return (settled and not self._is_too_rough(evidence)) or then > self._deadline()

    def lacks_profile(self) -> bool:
        profiled = any(all(run.measurement.profile for run in both) for both in self.runs)
        return self._effort.explain and not profiled

    def _is_too_rough(self, evidence: Evidence) -> bool:
        estimate = evidence.estimate
        is_wide = estimate.high > estimate.ratio * (1 + self._effort.precision)
        return is_wide and judge(estimate, self._threshold) == "faster"

    def _deadline(self) -> float:
        if self._budget is None and len(self._fresh) < USUAL_PAIRS:
            return math.inf
        return self._start + (USUAL_SECONDS if self._budget is None else self._budget)

    def finish(self, evidence: Evidence, why_no_turns: str | None) -> Comparison:
        verdict, (base, head) = judge(evidence.estimate, self._threshold), self.runs[-1]
        is_standard = head.kind == "standard"
        notes = figure_notes(self.runs) if is_standard else notes_on(base, head, why_no_turns)
        notes += self._base.unused_packages(base) + self._head.unused_packages(head)
        if verdict == "unsure":
            spent = time.monotonic() - self._start
            each = max(spent / len(self._fresh), self._next_cost)
            notes.append(why_unsure(evidence, self._threshold, each))
        found = Comparison(
            probe=head.probe,
            verdict=verdict,
            estimate=evidence.estimate,
            threshold=self._threshold,
            basis=basis_for(base.measurement, head.measurement),
            base=tuple(run for run, _ in self.runs),
            head=tuple(run for _, run in self.runs),
            method=method_of(evidence.pairs, reused=len(evidence.pairs) - len(self._fresh)),
            notes=tuple(dict.fromkeys(notes)),
            limits=self._base.setup.config.limits,
        )
        found = found if is_standard else with_other_metrics(found)
        store_pairs(self._base, self._head, self._fresh, self.runs, found)
        return found


def _too_little_time(pairs: Pairs, base: Side, head: Side, budget: float) -> str:
    """What was measured all the same, and the least time that a verdict needs."""
    lines = [
        f"The budget of {budget:.0f} s ended before {head.task.probe.name} had been timed on "
        "both sides."
    ]
    starts = []
    for side in (base, head):
        start, step = pairs.seen.get(side) or (None, None)
        starts.append(start or budget)
        if start:
            steps = f", and then {quantity(step, 's')} for a step" if step else ""
            lines.append(f"  {side.label} took {quantity(start, 's')} to its first step{steps}.")
        elif pairs.seen:
            lines.append(f"  {side.label} had not finished its first step.")
    least = rounded_budget(max(3 * max(starts), 2 * budget))
    return "\n".join([*lines, f"Raise --budget to {least} or more for a verdict, or leave it out."])
