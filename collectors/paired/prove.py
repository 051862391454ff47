"""Go on from a comparison to the edits that made the difference."""

import dataclasses
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime

from pacekeeper.analysis.causes.explaining import Cause
from pacekeeper.analysis.causes.sides import mean_step_of, sides_of
from pacekeeper.analysis.causes.used_edits import usage
from pacekeeper.analysis.comparison.pair_result import pair_result
from pacekeeper.analysis.comparison.sequential import Evidence
from pacekeeper.analysis.comparison.verdicts import judge
from pacekeeper.analysis.proof.diff import SplitDiff
from pacekeeper.analysis.proof.search import Outcome, find_guilty
from pacekeeper.analysis.proof.showing import masked_patch, place_of
from pacekeeper.analysis.proof.undoing import patch_for
from pacekeeper.collectors.checkout.changed_files import changed_files
from pacekeeper.collectors.launch.run_builder import Cleaner
from pacekeeper.collectors.paired.side import PairedSetup, why_stopped
from pacekeeper.collectors.paired.trials import Ends, LaunchedTrials, inverse
from pacekeeper.patch import Patch
from pacekeeper.proofs import Proof, ProvenCause
from pacekeeper.units import counted

# Without a budget, a proof may take this many times its first comparison, or these seconds.
USUAL_COMPARISONS, LEAST_SECONDS = 8, 450.0
_MOST_SUSPECTS = 20


def prove(
    setup: PairedSetup,
    ends: Ends,
    causes: Sequence[Cause],
    budget: float | None,
    tell: Callable[[str], None],
) -> tuple[Proof, str]:
    """The proof, which is stored, and its patch with nothing masked. Raises SideFailed."""
    usual = max(LEAST_SECONDS, USUAL_COMPARISONS * ends.seconds)
    deadline, found = time.monotonic() + (usual if budget is None else budget), ends.found
    files = changed_files(setup.checkouts, ends.base, ends.head, setup.workspace)
    diff = SplitDiff(files, _usage(setup, ends), causes)
    tell(f"Searching among {counted(sum(diff.opened), 'edit')}")
    forwards = found.verdict == "faster"
    with LaunchedTrials(setup, ends, diff, deadline, tell) as trials:
        change = inverse(found.estimate) if forwards else found.estimate
        outcome = find_guilty(trials, diff.order, change, _noise(ends), found.threshold)
    if trials.accident and not outcome.guilty:
        raise trials.accident
    fixes = [one.edits for one in outcome.guilty if not trials.workloads[one.edits]]
    hunks = [hunk for edits in fixes for hunk in diff.chosen(edits)]
    patch, redact = patch_for(hunks), setup.cleaner(ends.probe, (ends.base, ends.head))
    masked = masked_patch(patch, (hunk.file for hunk in hunks), redact)
    rest = inverse(outcome.rest) if forwards else outcome.rest
    suspects = [at for at in outcome.suspects if diff.opened[at]] or outcome.suspects
    proven = _proven(outcome, ends, diff, trials, redact)
    proof = Proof(
        probe=found.probe,
        machine=setup.machine.name,
        base=ends.base.commit.sha if ends.base.is_plain_commit else None,
        head=ends.head.commit.sha if ends.head.is_plain_commit else None,
        verdict=found.verdict,
        ratio=found.estimate.ratio,
        interval=(found.estimate.low, found.estimate.high),
        edit_count=len({at for at, used in enumerate(diff.opened) if used}.union(*fixes, suspects)),
        made=datetime.now(UTC),
        causes=tuple(sorted(proven, key=lambda cause: cause.gain, reverse=True)),
        rest_verdict=judge(rest, found.threshold),
        rest_ratio=rest.ratio,
        rest_interval=(rest.low, rest.high),
        suspects=tuple(place_of(diff.hunks[at], redact) for at in suspects[:_MOST_SUSPECTS]),
        suspect_count=len(suspects),
        out_of_time=(outcome.out_of_time and not trials.accident) or time.monotonic() > deadline,
        trials=trials.count,
        patch=masked,
        is_masked=masked != patch,
        stopped=redact(why_stopped(trials.accident)) if trials.accident else "",
        runs=tuple(run.id for run in (*found.base, *found.head)),
    )
    setup.journal.add_proof(proof)
    return proof, patch


def _proven(
    outcome: Outcome, ends: Ends, diff: SplitDiff, trials: LaunchedTrials, redact: Cleaner
) -> Iterator[ProvenCause]:
    """Each was measured with the earlier ones undone. As parts of one time, their gains add up."""
    ratio, forwards = ends.found.estimate.ratio, ends.found.verdict == "faster"
    # The trial's time so far, in units of the faster side's step.
    level = 1.0 if forwards else ratio
    unit = mean_step_of(ends.found.head) / level
    for guilty in outcome.guilty:
        gain, low, high = (
            level * (factor - 1 if forwards else 1 - 1 / factor)
            for factor in dataclasses.astuple(guilty.gain)
        )
        places = tuple(place_of(hunk, redact) for hunk in diff.chosen(guilty.edits))
        yield ProvenCause(places, gain * unit, gain, (low, high), trials.workloads[guilty.edits])
        level += gain if forwards else -gain


def _usage(setup: PairedSetup, ends: Ends) -> Callable[[str], bool]:
    """Whether a file was read by either side's launch, or for building its environment."""
    sides = sides_of(ends.found)
    if not sides or setup.config.setup:
        return lambda file: True
    was_read, locks = usage(Patch(), *sides), ends.found.head[-1].measurement.environment.locks
    return lambda file: was_read(file) or file in locks


def _noise(ends: Ends) -> float:
    """The standard deviation of one pair."""
    in_turns, runs = not ends.pairs.why_no_turns, zip(ends.found.base, ends.found.head, strict=True)
    pairs = (pair_result(base.measurement, head.measurement, in_turns) for base, head in runs)
    return Evidence(tuple(pairs)).deviation
