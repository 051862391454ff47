"""A recipe's sentences and rows, for text, Markdown and the dashboard."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pacekeeper.analysis.checks.check import describe_change
from pacekeeper.analysis.regressions.cost import Cost
from pacekeeper.analysis.tuning.footprints import payback
from pacekeeper.app.render.wording import describe_hours, describe_time_change
from pacekeeper.app.services.tune import Tuning
from pacekeeper.recipes import Footprint, Instruction, Recipe, Trial
from pacekeeper.run import variant_name
from pacekeeper.units import counted, describe_ratio, quantity

NO_DIAGNOSIS = (
    "There is no diagnosis, and no switch applies: the profile has no operators of torch. "
    "The script may not use torch, or may have ended too soon."
)
ON_TOP = "Each gain was measured with the earlier trials' gains in place, so apply all steps."
# An unsure trial that took less than this share of the time is pointed out.
_PROMISING = 0.9


class ValueRow(NamedTuple):
    value: str
    # None where the trial gave no measurement.
    figures: Footprint | None
    result: str
    chosen: bool


def subject(tuning: Tuning) -> str:
    recipe = tuning.recipe
    values = [f"{name}={value}" for name, value in recipe.first_values]
    return f"{recipe.probe} at {variant_name(tuning.run.commit, values)}, on {recipe.machine}"


def gain(trial: Trial) -> str:
    """The verdict with its interval, or why there is none."""
    if not trial.estimate:
        return trial.outcome
    ratio, low, high = trial.estimate
    if trial.outcome in ("slower", "faster"):
        return describe_ratio(ratio, (low, high))
    return f"{trial.outcome}, {describe_time_change(ratio, low, high)}"


def headline(recipe: Recipe) -> str:
    if recipe.confirmed:
        return f"The recipe makes it {gain(recipe.confirmed)}"
    if recipe.stopped:
        return "No recipe: the search ended early, so no gain is confirmed"
    if recipe.confirmation:
        return "No recipe: fresh launches did not confirm what the trials gained"
    if recipe.trials:
        return "No recipe: no trial was clearly faster"
    if recipe.untried:
        return "No recipe: the budget had no room for a trial"
    return "No recipe: no switch applies" if recipe.searched else "No trials were asked for"


def summary(tuning: Tuning) -> list[str]:
    recipe, found = tuning.recipe, tuning.recipe.confirmation
    said = [recipe.stopped] if recipe.stopped else []
    if found and tuning.saving:
        said += [f"Confirmed with fresh launches. {needs(found)}", _saving(tuning.saving)]
        said += [ON_TOP] * (len(recipe.steps) > 1)
    elif found:
        said.append(f"Against the script as it is: {gain(found)}. {' '.join(found.notes)}".strip())
        said += ["A larger --budget may settle it."] * (found.outcome == "unsure")
    elif names := ", ".join(trial.name for trial in _latest(recipe) if _may_be_faster(trial)):
        said.append(f"May be faster: {names}. A larger --budget may settle it.")
    if recipe.untried:
        names = ", ".join(recipe.untried)
        least = f" to {recipe.needed_budget} or more" if recipe.needed_budget else ""
        said.append(f"Not tried, for lack of time: {names}. Raise --budget{least}.")
    return said


def needs(trial: Trial) -> str:
    before, after = trial.before, trial.after
    speed = "step", before.step, after.step, "s"
    # With another batch size, a longer step may be the faster one.
    if not math.isclose(*(side.step * side.throughput for side in (before, after)), rel_tol=0.1):
        speed = "samples/s", before.throughput, after.throughput, ""
    figures = (
        speed,
        ("peak memory", before.peak_memory, after.peak_memory, "B"),
        ("first step after", before.time_to_first_step, after.time_to_first_step, "s"),
    )
    text = "; ".join(f"{name} {describe_change(a, b, u)}" for name, a, b, u in figures if a and b)
    return f"{text[:1].upper()}{text[1:]}." if text else ""


def remarks(step: Trial) -> list[str]:
    said = [needs(step), " ".join(step.notes)]
    if pays := payback(step):
        seconds, steps = pays
        said.append(
            f"Compiling took {quantity(seconds, 's')} the first time, which pays after "
            f"{counted(steps, 'step')}."
        )
    return [text for text in said if text]


def instruction(found: Instruction) -> str:
    kind = {True: " It is exact.", False: " It changes rounding.", None: ""}[found.exact]
    return found.text + kind


def not_kept(recipe: Recipe) -> list[tuple[str, str, str]]:
    """The name, result and notes of the latest trial of each thing that is not in the recipe."""

    def notes(trial: Trial) -> Iterator[str]:
        yield from trial.notes
        # Without a confirmation, the user may still want to try what seemed to gain.
        for each in () if recipe.confirmed else trial.instructions:
            places = ", ".join(f"{line.file}:{line.number}" for line in each.lines)
            yield f"To try it{' at ' * bool(places)}{places}: {instruction(each)}"

    return [(t.name, gain(t), " ".join(notes(t))) for t in _latest(recipe) if not t.kept]


def _latest(recipe: Recipe) -> Iterable[Trial]:
    return {trial.name: trial for trial in recipe.trials}.values()


def _may_be_faster(trial: Trial) -> bool:
    return trial.outcome == "unsure" and trial.ratio < _PROMISING


def value_rows(recipe: Recipe) -> dict[str, list[ValueRow]]:
    """For each name of --vary that had a trial."""
    found = {}
    for name, first in recipe.first_values:
        trials = {t.value[1]: t for t in recipe.trials if t.value and t.value[0] == name}
        start = next((trial.before for trial in trials.values() if trial.estimate), None)
        rows = [(first, start, "the first value")]
        rows += [(value, t.after if t.estimate else None, gain(t)) for value, t in trials.items()]
        if trials:
            found[name] = [ValueRow(*row, row[0] == recipe.values[name]) for row in rows]
    return found


def _saving(saving: Cost) -> str:
    hours = describe_hours(saving)
    return f"On training that takes {saving.per_hours:,} hours today, it saves {hours}."
