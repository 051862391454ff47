"""Find a cause's line: the edit that is most closely tied to where the time was measured."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeVar

from pacekeeper.analysis.causes.case import Case, Suspect
from pacekeeper.analysis.causes.outline import Outline, Statement, names_in, names_set
from pacekeeper.analysis.causes.patch import Edit, Patch

Key = TypeVar("Key")

# What each tie between an edit and a cause counts for.
_SPENT_THERE, _GOVERNS, _CALLS, _FEEDS = 7.0, 4.0, 3.5, 2.5
_CLUE_EDITED, _CLUE_NEARBY, _FEEDS_CLUE = 5.0, 3.0, 3.0
# A setting's cost shows on lines that did not bring it about.
_SETTING_DISCOUNT = 0.4
_ENOUGH = 1.2
_MOST_EDITS = 3000
_TOKEN = re.compile(r"\d+\.\d*(?:e-?\d+)?|\d+e-\d+|\w+|[^\w\s]")
_FRACTION = re.compile(r"\d+\.\d*(?:e-?\d+)?|\d+e-\d+")
_INERT = re.compile(r"""(import|from) [\w.]+|[rf]?(\"\"\"|''')|.*\bseed\w*\W+\d+\W*$|.*_seed\(""")


@dataclass(frozen=True)
class Source:
    file: str
    line: int
    text: str


@dataclass(frozen=True)
class Location:
    source: Source | None = None
    # What the diff did to that line. None where there is no diff to ask.
    edit: Literal["added", "changed", "removed", "untouched"] | None = None
    # Whether nothing measured leads to it, and it is named as the only edit that could matter.
    by_elimination: bool = False
    # Where most of the time went, if that is another line.
    spent_at: Source | None = None


def locate(suspect: Suspect, case: Case, patch: Patch | None) -> Location:
    weights = _measured_lines(suspect, case)
    costliest = max(weights, key=weights.__getitem__, default=None)
    line = None if costliest is None else case.lines.after[costliest]
    measured = Source(line.file, line.number, line.text) if line else None
    if patch is None:
        return Location(measured)
    edit, certain = _best_edit(suspect, _Ties(suspect, case, patch, weights), patch)
    if edit is None:
        return Location(measured, "untouched" if measured else None)
    source = Source(edit.file, edit.number, edit.text or edit.old)
    same = measured and (measured.file, measured.line) == (source.file, source.line)
    return Location(source, edit.kind, not certain, None if same else measured)


def _measured_lines(suspect: Suspect, case: Case) -> dict[int, float]:
    """The head's lines that show the cause, the costliest with a weight of 1."""
    costs: dict[int, float] = defaultdict(float)
    for entry in suspect.entries:
        costs[entry.line] += entry.extra
    if suspect.lines:
        costs = {at: max(costs[at], 0.01 * case.extra) for at in suspect.lines}
    costs = {at: cost for at, cost in costs.items() if at and at in case.lines.after and cost > 0}
    return {at: cost / max(costs.values()) for at, cost in costs.items()}


def _best_edit(suspect: Suspect, ties: "_Ties", patch: Patch) -> tuple[Edit | None, bool]:
    edits = patch.edits[:_MOST_EDITS]
    scores = {edit: ties.score(edit) for edit in edits}
    best = max(edits, key=scores.__getitem__, default=None)
    if best is None or not (suspect.blames_code or ties.spent_at(best) > 0.5):
        return None, False
    if scores[best] >= _ENOUGH:
        return best, True
    live = [edit for edit in edits if not _is_inert(edit)]
    together = {edit.file for edit in live} == {best.file}
    together = together and all(abs(edit.number - best.number) <= 3 for edit in live)
    return (max(live, key=scores.__getitem__), False) if together else (None, False)


def _edited_tokens(edit: Edit) -> list[str]:
    return list(set(_TOKEN.findall(edit.text)) ^ set(_TOKEN.findall(edit.old)))


def _is_inert(edit: Edit) -> bool:
    """Imports, seeds and fractions such as a learning rate seldom change a step's time."""
    tokens = _edited_tokens(edit)
    fractions = bool(tokens) and all(map(_FRACTION.fullmatch, tokens))
    return fractions or edit.text == edit.old or bool(_INERT.match(edit.text or edit.old))


class _Ties:
    def __init__(
        self, suspect: Suspect, case: Case, patch: Patch, weights: dict[int, float]
    ) -> None:
        self._outline = Outline(patch.sources)
        self._clue = re.compile(suspect.clue or "(?!)", re.IGNORECASE)
        self._discount = _SETTING_DISCOUNT if suspect.is_setting else 1.0
        lines = case.lines.after
        self._exact = {(lines[at].file, lines[at].number): w for at, w in weights.items()}
        statements = {at: self._outline.at(v.file, v.number, v.text) for at, v in lines.items()}
        # By how much of the cause they hold, lead to, or decide about.
        self._spending = _heaviest((statements[at], weight) for at, weight in weights.items())
        callers, reached = dict(weights), []
        for nearness in (1.0, 0.8, 0.6):
            callers = _heaviest((c, w) for at, w in callers.items() for c in lines[at].callers)
            reached += [(statements[at], weight * nearness) for at, weight in callers.items()]
        self._calling = _heaviest(reached)
        self._governing = _heaviest(
            (header, weight)
            for statement, weight in (*self._spending.items(), *self._calling.items())
            for header in statement.within
            if not header.text.startswith("class ")
        )

    def spent_at(self, edit: Edit) -> float:
        if edit.kind == "removed":
            return 0.0
        statement = self._outline.at(edit.file, edit.number, edit.text)
        in_statement = 0.9 * self._spending.get(statement, 0.0)
        return max(self._exact.get((edit.file, edit.number), 0.0), in_statement)

    def score(self, edit: Edit) -> float:
        statement = self._outline.at(edit.file, edit.number, edit.text)
        if edit.kind == "removed":
            statement = Statement(edit.file, range(0), edit.old, statement.within)
        measured = max(
            _SPENT_THERE * self.spent_at(edit),
            _GOVERNS * self._governing.get(statement, 0.0),
            _CALLS * self._calling.get(statement, 0.0),
        )
        names = names_set(edit.text) | names_set(edit.old) | statement.targets
        reached = self._outline.reached_by(names)
        reached.pop(statement, None)
        fed = self._feeding(names, reached)
        score = self._discount * max(measured, _FEEDS * fed) + self._hint(edit, statement, reached)
        # A line that was only moved or indented still shows where the time went.
        return score * (0.3 if _is_inert(edit) else 1.0) * (0.9 if edit.kind == "removed" else 1.0)

    def _feeding(self, names: set[str], reached: dict[Statement, int]) -> float:
        tied = (self._spending, self._calling, self._governing)
        return max(
            (
                weight / (1 if names & names_in(statement.text) else reached.get(statement, 1e9))
                for weights in tied
                for statement, weight in weights.items()
                if not statement.is_definition
            ),
            default=0.0,
        )

    def _hint(self, edit: Edit, statement: Statement, reached: dict[Statement, int]) -> float:
        if any(map(self._clue.search, _edited_tokens(edit))):
            return _CLUE_EDITED
        if self._clue.search(f"{statement.text} {edit.old}"):
            return _CLUE_NEARBY + 0.5
        if any(self._clue.search(one.text) for one in statement.within if one.is_definition):
            return _CLUE_NEARBY - 0.5
        hops = [hop for user, hop in reached.items() if self._clue.search(user.text)]
        return _FEEDS_CLUE / min(hops) if hops else 0.0


def _heaviest(pairs: Iterable[tuple[Key, float]]) -> dict[Key, float]:
    weights: dict[Key, float] = {}
    for key, weight in pairs:
        weights[key] = max(weight, weights.get(key, 0.0))
    return weights
