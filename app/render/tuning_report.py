"""The answer of `tune`: as text, as Markdown and as JSON."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from pacekeeper.analysis.diagnosis.diagnosis import Diagnosis
from pacekeeper.analysis.tuning.footprints import payback
from pacekeeper.app.render import diagnosis as diagnosed
from pacekeeper.app.render import markdown, terminal
from pacekeeper.app.render import recipe as words
from pacekeeper.app.render.markdown import code, prose
from pacekeeper.app.services.tune import Tuning
from pacekeeper.recipes import Trial
from pacekeeper.units import quantity

_BAR_WIDTH = 16


def as_text(tuning: Tuning) -> str:
    recipe, diagnosis = tuning.recipe, tuning.diagnosis
    said = diagnosed.diagnosis_text(diagnosis) if diagnosis else words.NO_DIAGNOSIS
    blocks = [words.subject(tuning), said]
    if recipe.searched:
        blocks.append("\n  ".join([words.headline(recipe), *words.summary(tuning)]))
    for number, step in enumerate(recipe.steps, 1):
        lines = [f"{number}. {step.name}: {words.gain(step)}"]
        for each in step.instructions:
            lines.append(words.instruction(each))
            lines += [f"  {line.file}:{line.number}  {line.text}" for line in each.lines]
        blocks.append("\n   ".join([*lines, *words.remarks(step)]))
    for name, rows in words.value_rows(recipe).items():
        blocks.append(terminal.table((name, "Samples/s", "Peak memory", "Result"), _chart(rows)))
    if others := words.not_kept(recipe):
        lines = [f"{name}: {result}. {notes}".strip() for name, result, notes in others]
        blocks.append("\n  ".join(["Not in the recipe", *lines]))
    return "\n\n".join(blocks)


def as_markdown(tuning: Tuning) -> str:
    recipe, diagnosis = tuning.recipe, tuning.diagnosis
    blocks = [f"### {code(words.subject(tuning))}"]
    blocks += _diagnosis(diagnosis) if diagnosis else [words.NO_DIAGNOSIS]
    if recipe.searched:
        blocks += [f"#### {words.headline(recipe)}", *map(prose, words.summary(tuning))]
    for number, step in enumerate(recipe.steps, 1):
        lines = [f"{number}. {code(step.name)}: **{words.gain(step)}**"]
        for each in step.instructions:
            lines.append(f"- {prose(words.instruction(each))}")
            lines += [f"  - {code(f'{at.file}:{at.number}')} {code(at.text)}" for at in each.lines]
        blocks.append("\n   ".join([*lines, *(f"- {prose(text)}" for text in words.remarks(step))]))
    for name, rows in words.value_rows(recipe).items():
        cells = [[code(value), *rest] for value, *rest in _chart(rows)]
        blocks.append(markdown.table((code(name), "Samples/s", "Peak memory", "Result"), cells))
    if others := words.not_kept(recipe):
        lines = [f"- {code(name)}: {result}. {prose(notes)}" for name, result, notes in others]
        blocks += ["#### Not in the recipe", "\n".join(map(str.rstrip, lines))]
    return "\n\n".join(blocks)


def _diagnosis(found: Diagnosis) -> Iterator[str]:
    yield f"**{diagnosed.headline(found)}.** {diagnosed.gpu_use(found)}"
    parts = [
        (diagnosed.part_name(part, found), diagnosed.of_the_step(part.seconds, found))
        for part in diagnosed.shown_parts(found)
    ]
    yield markdown.table(("Part", "Time"), parts)
    for each in found.findings:
        place = f"{code(f'{each.file}:{each.line}')} {code(each.text)}" if each.file else ""
        details = filter(None, [place, prose("; ".join(each.evidence)), prose(each.advice)])
        yield "\n  - ".join([f"- {prose(each.summary)}: {diagnosed.gain(each, found)}", *details])
    if not found.findings:
        yield diagnosed.NO_FINDING


def _chart(rows: Sequence[words.ValueRow]) -> list[list[str]]:
    def bars(figure: str, unit: str) -> list[str]:
        values = [getattr(row.figures, figure, 0.0) for row in rows]
        lengths = (round(_BAR_WIDTH * value / (max(values) or 1)) for value in values)
        return [
            f"{'█' * length:░<{_BAR_WIDTH}} {quantity(value, unit)}" if value else ""
            for length, value in zip(lengths, values, strict=True)
        ]

    columns = zip(rows, bars("throughput", ""), bars("peak_memory", "B"), strict=True)
    return [[row.value, *shown, row.result + ", chosen" * row.chosen] for row, *shown in columns]


def as_json(tuning: Tuning) -> dict[str, Any]:
    recipe, diagnosis, saving = tuning.recipe, tuning.diagnosis, tuning.saving
    confirmed, commit = recipe.confirmed, tuning.run.commit
    saved = {name: getattr(saving, name) for name in ("hours", "gpu_hours", "money") if saving}
    return {
        "probe": recipe.probe,
        "machine": recipe.machine,
        "commit": commit and commit.sha,
        "run_id": recipe.run,
        "bound": diagnosis and diagnosis.bound,
        "step": diagnosis and diagnosis.step,
        "parts": {part.bound: part.seconds for part in diagnosis.parts} if diagnosis else {},
        "peak_share": diagnosis and diagnosis.peak_share,
        "findings": [dataclasses.asdict(each) for each in diagnosis.findings] if diagnosis else [],
        "trials": [_trial(trial) for trial in recipe.trials],
        "recipe": [step.name for step in recipe.steps],
        "ratio": confirmed.ratio if confirmed else 1.0,
        "interval": confirmed and confirmed.estimate and confirmed.estimate[1:],
        "confirmation": recipe.confirmation and _trial(recipe.confirmation),
        "values": recipe.values,
        "untried": recipe.untried,
        "stopped": recipe.stopped,
        "saved": {name: cost and -cost for name, cost in saved.items()} or None,
    }


def _trial(trial: Trial) -> dict[str, Any]:
    measured, pays = trial.estimate, payback(trial)
    return {
        "name": trial.name,
        "outcome": trial.outcome,
        "ratio": measured and measured[0],
        "interval": measured and measured[1:],
        "kept": trial.kept,
        "before": measured and dataclasses.asdict(trial.before),
        "after": measured and dataclasses.asdict(trial.after),
        "pays_after_steps": pays and pays[1],
        "edits": [
            {
                "text": each.text,
                "exact": each.exact,
                "lines": [
                    {"file": at.file, "line": at.number, "text": at.text} for at in each.lines
                ],
            }
            for each in trial.instructions
        ],
        "notes": trial.notes,
    }
