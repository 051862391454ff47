"""What a report says about a comparison in pairs, beside its verdict."""

import math
from collections.abc import Sequence

from pacekeeper.analysis.comparison.compare import (
    basis_for,
    basis_notes,
    misses_dependencies,
    pauses_count,
)
from pacekeeper.analysis.comparison.sequential import Evidence
from pacekeeper.comparisons import PairResult
from pacekeeper.run import NoteKind, Run
from pacekeeper.units import counted, rounded_budget

_QUALIFY_A_VERDICT: tuple[NoteKind, ...] = ("shared gpu", "stragglers")


def method_of(pairs: Sequence[PairResult], reused: int) -> str:
    fewest, most = min(pair.steps for pair in pairs), max(pair.steps for pair in pairs)
    steps = ("" if fewest == most else f"{fewest:,} to ") + counted(most, "step")
    how = "in turns" if pairs[-1].in_turns else "one after the other"
    earlier = f", {reused} of them measured earlier" if reused else ""
    return (
        f"{counted(len(pairs), 'pair')} of launches{f' of {steps}' if most else ''}, {how}{earlier}"
    )


def notes_on(base_run: Run, head_run: Run, why_no_turns: str | None) -> list[str]:
    """What a reader could otherwise take for covered by the verdict."""
    base, head = base_run.measurement, head_run.measurement
    notes = basis_notes(base, head, basis_for(base, head))
    notes += [note for kind, note in head.notes_by_kind.items() if kind in _QUALIFY_A_VERDICT]
    if base_run.definition != head_run.definition and base_run.variant == head_run.variant:
        notes.append("The two sides ran different commands, so this is not the code's alone.")
    if misses_dependencies(base, head):
        notes.append(
            "A lock file changed and the installed packages did not: the dependency change was "
            "not measured. `environment` in pacekeeper.toml builds one for each lock file."
        )
    pauses = [
        next((result.value for result in found.results if result.metric == "pause_time"), 0.0)
        for found in (base, head)
    ]
    if pauses_count(base, head):
        notes.append("One side evaluates or saves more often, so the time for that counts too.")
    elif any(pauses):
        notes.append(
            f"Steps with an evaluation or a checkpoint are left out. They added {pauses[0]:.2g} s "
            f"to base's last launch, and {pauses[1]:.2g} s to head's."
        )
    if why_no_turns:
        notes.append(f"The sides ran one after the other, because {why_no_turns}.")
    return notes


def why_unsure(evidence: Evidence, threshold: float, pair_seconds: float) -> str:
    def budget_for(pairs: int) -> str:
        return f"--budget {rounded_budget(pairs * pair_seconds)}"

    count = len(evidence.pairs)
    why = f"Unsure: pairs of launches differ by {evidence.deviation:.1%} here."
    if count < 3:
        why = f"Unsure: {counted(count, 'pair')} could differ this much by chance."
    if needed := evidence.pairs_needed(threshold):
        return f"{why} About {needed} pairs would give a verdict: {budget_for(needed)}."
    reach = math.expm1(evidence.margin_after(4 * count))
    return (
        f"{why} The change lies too near the threshold for more time to settle it soon; "
        f"{budget_for(4 * count)} would narrow the interval to ±{reach:.1%}."
    )
