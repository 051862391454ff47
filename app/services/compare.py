"""Compare two variants, for each probe."""

import dataclasses
import time
from dataclasses import dataclass

from pacekeeper.app.services.explain import ComparisonReport, build_report
from pacekeeper.app.services.out_of_memory import out_of_memory_report
from pacekeeper.app.services.paired import PairedRequest, variant_at, working_tree
from pacekeeper.app.services.proofs import proved
from pacekeeper.collectors.checkout.variant import Variant
from pacekeeper.collectors.checkout.working_tree import uncommitted_changes
from pacekeeper.collectors.collect.probe_spec import Probe
from pacekeeper.collectors.paired.compare import USUAL_SECONDS, Effort, TooLittleTime, compare
from pacekeeper.collectors.paired.confirm import settle_neighbours
from pacekeeper.collectors.paired.pairs import Pairs
from pacekeeper.collectors.paired.side import PairedSetup, Side, SideFailed
from pacekeeper.collectors.paired.trials import Ends
from pacekeeper.comparisons import Verdict
from pacekeeper.errors import PacekeeperError
from pacekeeper.progress import Progress
from pacekeeper.run import Commit
from pacekeeper.storage.git.repository import Repository
from pacekeeper.units import counted


@dataclass(frozen=True)
class NotCompared:
    probe: Probe
    message: str
    # The commit that failed to run, or None if the budget was too small.
    commit: Commit | None


@dataclass(frozen=True)
class Compared:
    reports: tuple[ComparisonReport, ...]
    failures: tuple[NotCompared, ...]


@dataclass(frozen=True)
class CompareRequest(PairedRequest[Compared]):
    """`variants` are the base and the head. The probes share the budget."""

    kind = "compare"
    # The verdicts at which it goes on to a proof, with what all comparisons leave of the budget.
    prove: tuple[Verdict, ...] = ()

    def measure(self, setup: PairedSetup, progress: Progress) -> Compared:
        (base, head), probes = self.variants, self.target.probes
        notes = _branch_notes(setup.repository, base.commit, head.commit)
        if identical := base == head:
            notes.append("Both sides are the same, so any difference comes from the machine.")
        effort = Effort(explain=not identical)
        reports, failures, start = [], [], time.monotonic()
        to_prove: dict[int, Ends] = {}
        for done, probe in enumerate(probes):
            budget = None
            if self.budget:
                budget = max(0, self.budget - (time.monotonic() - start)) / (len(probes) - done)
            pairs = Pairs(progress.note, self.turns)
            with Side(setup, probe, base) as one, Side(setup, probe, head) as two:
                progress.note(f"Comparing {probe.name} at {two.label} against {one.label}")
                try:
                    installing = time.monotonic()
                    one.install_packages()
                    two.install_packages()
                    start += time.monotonic() - installing
                    progress.countdown(f"Comparing {probe.name}", budget or USUAL_SECONDS)
                    began = time.monotonic()
                    found, _ = compare(
                        pairs, one, two, self.threshold, budget, progress.note, effort
                    )
                except (SideFailed, TooLittleTime) as error:
                    if isinstance(error, SideFailed) and error.base_run:
                        progress.note(str(error))
                        reports += [
                            out_of_memory_report([error.base_run], error.run, self.threshold)
                        ]
                        continue
                    progress.note(f"pacekeeper: {error}")
                    commit = error.commit if isinstance(error, SideFailed) else None
                    failures.append(NotCompared(probe, str(error), commit))
                    continue
            found = dataclasses.replace(
                found, notes=(*found.notes, *notes), machine_noise=identical
            )
            settle_neighbours(one, two, found)
            if found.verdict in self.prove:
                to_prove[len(reports)] = Ends(
                    probe, base, head, found, pairs, time.monotonic() - began
                )
            reports.append(build_report(found, setup.repository))
        for done, (at, ends) in enumerate(to_prove.items()):
            limit = self.budget or self.time_limit
            left = limit and max(0, limit - (time.monotonic() - start)) / (len(to_prove) - done)
            reports[at] = proved(reports[at], setup, ends, left, progress)
            if (proof := reports[at].proof) and proof.stopped:
                break
        return Compared(tuple(reports), tuple(failures))


@dataclass(frozen=True)
class ProveRequest(CompareRequest):
    """Where the two sides seem the same, it looks for a slowdown that a speed-up hides."""

    kind = "prove"
    prove: tuple[Verdict, ...] = ("slower", "faster", "same", "unsure")

    def __post_init__(self) -> None:
        if len(self.target.probes) > 1:
            names = ", ".join(probe.name for probe in self.target.probes)
            raise PacekeeperError(f"prove follows one probe. Choose with --probe from: {names}.")


def variants_named(
    repository: Repository, base: str | None, head: str | None
) -> tuple[Variant, Variant]:
    """`base` may be A..B or A...B. A side that is not named is the working tree."""
    if base is None:
        tree = working_tree(repository)
        return tree, tree
    dots = "..." if "..." in base else ".."
    if dots in base:
        if head:
            raise PacekeeperError(f"{base} names both sides already. Leave out {head}.")
        base, _, head = base.partition(dots)
    tip = variant_at(repository, head or "HEAD").commit
    if dots == "...":
        base = repository.fork_point(repository.resolve(base or "HEAD"), tip.sha)
    patch = None if head else uncommitted_changes(repository)
    return variant_at(repository, base or "HEAD"), Variant(tip, patch=patch)


def _branch_notes(repository: Repository, base: Commit, head: Commit) -> list[str]:
    counts = repository.ask("rev-list", "--count", "--left-right", f"{base.sha}...{head.sha}")
    only_base, only_head = map(int, counts.split())
    if not only_base or not only_head:
        return []
    return [
        f"Base has {counted(only_base, 'commit')} that head lacks, and the verdict covers that "
        f"too. For the branch's own work, name the two as {base.short_sha}...{head.short_sha}."
    ]
