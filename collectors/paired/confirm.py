"""Settle a flagged change by measuring its two sides in turns, and the commits between them."""

import dataclasses
from collections.abc import Callable
from datetime import UTC, datetime

from pacekeeper.analysis.comparison.compare import Comparison, misses_dependencies
from pacekeeper.analysis.comparison.sequential import Evidence
from pacekeeper.analysis.comparison.stored_runs import is_comparable, series_key_of
from pacekeeper.analysis.comparison.verdicts import judge
from pacekeeper.analysis.regressions.findings import Finding
from pacekeeper.analysis.regressions.suspects import Suspect
from pacekeeper.collectors.checkout.variant import Variant
from pacekeeper.collectors.collect.plan import runs_of, task_for
from pacekeeper.collectors.collect.probe_spec import Probe
from pacekeeper.collectors.launch.run_builder import Cleaner
from pacekeeper.collectors.paired.bisect import Bisection, Bisector
from pacekeeper.collectors.paired.compare import Effort, TooLittleTime
from pacekeeper.collectors.paired.pair import Pair
from pacekeeper.collectors.paired.side import PairedSetup, Side
from pacekeeper.comparisons import Verdict
from pacekeeper.marks import Settlement
from pacekeeper.run import Commit, Run
from pacekeeper.series_key import SeriesKey

_FEWEST_PAIRS = 2
# Fewer could not show that the commit moved the speed in the other direction.
_PAIRS_TO_RULE_OUT = 4


def settle(setup: PairedSetup, bisector: Bisector, finding: Finding) -> tuple[Bisection, bool]:
    """What was found, and whether that settles it. Raises SideFailed and TooLittleTime."""
    assert finding.to_confirm
    base, head = (setup.repository.commits(sha)[0] for sha in finding.to_confirm)
    flagged: Verdict = "slower" if finding.change.regression else "faster"
    if finding.unmeasured and not finding.change.start:
        found = bisector.run(base, head, flagged)
    else:
        found = bisector.ends_only(base, head)
    ends, series = found.ends, finding.change.series
    unmeasured = _misses_dependencies(ends)
    if ends.verdict == "unsure" or found.out_of_time or (unmeasured and ends.verdict != flagged):
        return found, False
    culprit = None
    if found.culprit and found.confirmation and not found.is_partial:
        culprit = found.confirmation.head[-1].commit  # As its run has it, without secrets.
    setup.journal.add_settlement(_settlement(series.key, base, head, ends, culprit))
    return found, True


def settle_suspect(
    setup: PairedSetup,
    probe: Probe,
    suspect: Suspect,
    threshold: float,
    budget: float,
    tell: Callable[[str], None],
    turns: bool,
) -> Settlement:
    """Compare just long enough to confirm a step or rule it out. Raises as `settle` does.

    An unsure verdict is stored too, so that the two commits are not compared again.
    """
    base, head = (setup.repository.commits(p.sha)[0] for p in (suspect.last, suspect.first))
    # "The same within 2%" takes many pairs, and ruling out a step of 40% takes two.
    half = max(suspect.half, 1 / suspect.half) - 1
    bisector = Bisector(setup, probe, max(threshold, half), budget, tell, turns)
    ruled_out = False

    def gives_up(_: Pair, evidence: Evidence) -> bool:
        nonlocal ruled_out
        enough = len(evidence.pairs) >= _PAIRS_TO_RULE_OUT
        ruled_out = enough and suspect.is_ruled_out(evidence.estimate)
        return ruled_out

    effort = Effort(explain=False, confirm=False, reuse=True, gives_up=gives_up)
    ends = bisector.ends_only(base, head, effort).ends
    if (verdict := judge(ends.estimate, threshold)) == "unsure":
        verdict = "same" if ruled_out else ends.verdict
    if verdict == "unsure" and len(ends.base) < _FEWEST_PAIRS:
        raise TooLittleTime("One pair settles nothing.")
    if verdict == "same" and _misses_dependencies(ends):
        verdict = "unsure"
    found = _settlement(suspect.series.key, base, head, ends, None)
    settlement = dataclasses.replace(found, verdict=verdict, follow_up=True)
    setup.journal.add_settlement(settlement)
    return settlement


def settle_neighbours(base: Side, head: Side, found: Comparison) -> None:
    """Let a user's comparison count in the history, if its sides are neighbours in a series."""
    setup, commits = head.setup, (base.task.commit, head.task.commit)
    plain = base.variant.is_plain_commit and head.variant.is_plain_commit
    if not plain or base.task.definition != head.task.definition or found.verdict == "unsure":
        return
    if found.verdict == "same" and _misses_dependencies(found):
        return

    def collected(sha: str) -> list[Run]:
        return list(filter(is_comparable, runs_of(head.task, setup.machine, setup.journal, sha)))

    old, new = (commit.sha for commit in commits)
    if not (runs := collected(new)) or not collected(old):
        return
    earlier = setup.repository.line(new)[1:]
    if old not in earlier or any(map(collected, earlier[: earlier.index(old)])):
        return
    settlement = _settlement(series_key_of(runs[-1]), *commits, found, None)
    differs = found.verdict != "same"
    setup.journal.add_settlement(dataclasses.replace(settlement, follow_up=differs))


def can_compare(setup: PairedSetup, probe: Probe, ends: tuple[str, str], definition: str) -> bool:
    """Whether this clone has both commits, and the probe is defined as it was in their series."""
    if not all(map(setup.repository.find, ends)):
        return False
    head = Variant(setup.repository.commits(ends[1])[0])
    return task_for(head, probe, setup.config, setup.repository).definition == definition


def _misses_dependencies(ends: Comparison) -> bool:
    return misses_dependencies(ends.base[-1].measurement, ends.head[-1].measurement)


def _settlement(
    series: SeriesKey, base: Commit, head: Commit, ends: Comparison, culprit: Commit | None
) -> Settlement:
    return Settlement(
        probe=series.probe,
        params=dict(series.params),
        machine=series.machine,
        base=base.sha,
        head=head.sha,
        verdict=ends.verdict,
        ratio=ends.estimate.ratio,
        interval=(ends.estimate.low, ends.estimate.high),
        culprit=culprit and dataclasses.replace(culprit, subject=Cleaner()(culprit.subject)),
        made=datetime.now(UTC),
        method=ends.method,
    )
