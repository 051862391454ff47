"""A report for the terminal."""

import textwrap
from collections.abc import Iterator, Sequence

from pacekeeper.analysis.causes.explaining import Cause
from pacekeeper.analysis.causes.locating import Source
from pacekeeper.analysis.checks.check import Check
from pacekeeper.app.render import phrases, proof
from pacekeeper.app.render.terminal import table
from pacekeeper.app.services.explain import ComparisonReport
from pacekeeper.units import shortened

_KERNEL_WIDTH = 44


def as_text(report: ComparisonReport) -> str:
    sides = f"{report.base.name} → {report.head.name}"
    opening = [phrases.timing(report), *report.notes]
    sections = [_section(f"{report.probe} {phrases.verdict(report)}, {sides}", opening)]
    if report.checks:
        sections.append(_section("Checks", [line for c in report.checks for line in _check(c)]))
    if report.causes:
        lines = [line for cause in report.causes for line in _cause(cause, report)]
        sections.append(_section(phrases.causes_title(report), lines))
    if report.parts:
        lines = [f"{phrases.signed(part.seconds):>10}  {part.name}" for part in report.parts]
        sections.append(_section(phrases.parts_title(report), lines))
        cells = [phrases.figure_cells(figure) for figure in report.figures]
        sections.append(textwrap.indent(table(("In a step", "base", "head"), cells), "  "))
    if report.operators:
        sections.append(_section("Operators that changed most", [_operators(report)]))
    if report.differences:
        lines = _first(report.differences, phrases.SHOWN_DIFFERENCES)
        sections.append(_section("Also different", lines))
    if report.commits:
        lines = [f"{commit.short_sha}  {commit.subject}" for commit in report.commits]
        sections.append(_section("Commits", _first(lines, phrases.SHOWN_COMMITS)))
    if report.proof:
        sections.append(proof.as_text(report.proof, report.patch_file))
    return "\n\n".join(sections)


def proof_as_text(report: ComparisonReport, patch_file: str | None) -> str:
    """The proof alone, after what the profiles say of its edits."""
    assert report.proof
    explained = [c for c in report.causes if c.certainty == "proven" and (c.evidence or c.advice)]
    reasons = [line for cause in explained for line in _cause(cause, report)]
    return "\n".join(
        [*report.notes, *reasons, *[""] * bool(reasons), proof.as_text(report.proof, patch_file)]
    )


def _section(title: str, lines: Sequence[str]) -> str:
    return "\n".join([title, *(textwrap.indent(line, "  ") for line in lines)])


def _first(lines: Sequence[str], most: int) -> list[str]:
    return [*lines[:most], *([f"and {len(lines) - most} more"] if lines[most:] else [])]


def _check(check: Check) -> Iterator[str]:
    yield f"{phrases.check_state(check):<7}  {phrases.check_title(check)}: {check.summary}"
    if line := check.line:
        yield f"{'':<9}{_source(Source(line.file, line.number, line.text))}"


def _cause(cause: Cause, report: ComparisonReport) -> Iterator[str]:
    yield f"{cause.summary}: {phrases.headline(cause, report)}"
    for source, remark in phrases.sources(cause):
        yield f"  {_source(source)}   {remark}"
    if cause.evidence:
        yield f"  {phrases.evidence(cause)}"
    if cause.advice and cause.seconds > 0:
        yield f"  {cause.advice}"


def _source(source: Source) -> str:
    return f"{source.file}:{source.line}  {source.text}".rstrip()


def _operators(report: ComparisonReport) -> str:
    def short(name: str) -> str:
        return shortened(name, _KERNEL_WIDTH)

    rows = [
        [*phrases.operator_cells(change), " → ".join(map(short, phrases.kernel_change(change)))]
        for change in report.operators
    ]
    columns = 5 if any(row[4] for row in rows) else 4
    header = ("operator", "base", "head", "calls", "longest kernel")
    return table(header[:columns], [row[:columns] for row in rows])
