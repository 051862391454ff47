"""Find values that have the right types, and could still stop a store from opening."""

import re
from collections.abc import Iterator

import msgspec

from pacekeeper.marks import Mark, Settlement
from pacekeeper.metrics import LARGEST, SMALLEST
from pacekeeper.run import Run
from pacekeeper.storage.journal.files import Entry

# Git is asked about these, and must not take one for an option.
_REVISION = re.compile(r"(?!-)[^\s\x00]{1,255}")
_YEARS = range(2, 9999)
_BEYOND_LIMITS = f"it holds a figure beyond the limits of {SMALLEST:g} and {LARGEST:g}"


def flaw_in(entry: Entry) -> str | None:
    """In words that follow "is left out: "."""
    sheet, sightings = entry.sheet, entry.sightings
    runs = [*entry.runs, *(sheet.models if sheet else ())]
    decisions: list[Mark | Settlement] = [*entry.marks, *entry.settlements]
    commits = [run.commit for run in runs if run.commit] + (sheet.commits if sheet else [])
    commits += [settlement.culprit for settlement in entry.settlements if settlement.culprit]

    names = [sha for commit in commits for sha in (commit.sha, *commit.parents)]
    names += [sha for sighting in sightings for sha in sighting.commits]
    names += [sha for decision in decisions for sha in (decision.base, decision.head)]
    times = [run.started for run in runs] + [commit.date for commit in commits]
    times += [sighting.seen for sighting in sightings] + [decision.made for decision in decisions]
    times += [each.made for each in entry.forgettings] + [each.made for each in entry.renames]
    times += [dispatch.made for dispatch in entry.dispatches]
    times += [proof.made for proof in entry.proofs] + [recipe.made for recipe in entry.recipes]
    if order := entry.imported and entry.imported.order:
        names += order.shas
        times.append(order.began)

    if not all(map(_REVISION.fullmatch, names)):
        return "it holds a name that no commit can have"
    if years := [time.year for time in times if time.year not in _YEARS]:
        return f"it holds a date in the year {years[0]}"
    if not all(sighting.commits for sighting in sightings):
        return "it holds a branch with no commits"
    if any("\0" in sighting.branch for sighting in sightings):
        return "it holds a name that no branch can have"
    return next(filter(None, map(_flaw_in_counts, runs)), None) or _flaw_in_figures(entry)


def _flaw_in_figures(entry: Entry) -> str | None:
    """Not for imports, where one odd cell must not cost a whole table. Series skip that cell."""
    for run in () if entry.imported else entry.runs:
        found = run.measurement
        values = [result.value for result in found.results]
        columns = [values, [run.seconds], *(result.samples for result in found.results)]
        # Not the losses: those of a training that diverges may have any size.
        columns.append(
            [*_numbers(msgspec.to_builtins((found.start_up, found.memory, found.profile)))]
        )
        columns += [timed.seconds for timed in (found.steps, *found.ranks) if timed]
        largest = max(max(max(column), -min(column)) for column in columns if column)
        if largest > LARGEST or any(0 < abs(value) < SMALLEST for value in values):
            return _BEYOND_LIMITS
    # Not their intervals, which can have any width after one or two pairs.
    trials = [t for each in entry.recipes for t in (*each.trials, each.confirmation) if t]
    figures: list[object] = [(t.ratio, 1 / t.ratio, t.before, t.after) for t in trials]
    figures += [(p.ratio, 1 / p.ratio, p.rest_ratio, p.causes) for p in entry.proofs]
    if any(abs(figure) > LARGEST for figure in _numbers(msgspec.to_builtins(figures))):
        return _BEYOND_LIMITS
    return None


def _numbers(value: object) -> Iterator[float]:
    waiting = [value]
    while waiting:
        if isinstance(item := waiting.pop(), (float, int)):
            yield item
        elif isinstance(item, (dict, list, tuple)):
            waiting += item.values() if isinstance(item, dict) else item


def _flaw_in_counts(run: Run) -> str | None:
    """The database keeps them in columns of 32 and 64 bits."""
    found = run.measurement
    small = [run.machine.gpu_count, *(rank.rank for rank in found.ranks)]
    large = {run.asked_steps, run.machine.memory}
    if work := found.workload:
        large |= {work.parameters, work.minibatches, work.samples, *(work.input_shape or ())}
    if steps := found.steps:
        counts = (steps.index, steps.samples, steps.tokens, steps.minibatches)
        if len({len(column) for column in (*counts, steps.seconds, steps.phase)}) > 1:
            return "its columns of steps differ in length"
        large.update(*counts)
    if any(n.bit_length() > 31 for n in small) or any(n and n.bit_length() > 63 for n in large):
        return "it holds a count that is too large"
    return None
