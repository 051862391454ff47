"""How likely each hunk is to be guilty before any trial, from what the profiles say."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from pacekeeper.analysis.causes.explaining import Cause
from pacekeeper.analysis.causes.harmless_edits import is_harmless, renames_in
from pacekeeper.analysis.causes.locating import Source
from pacekeeper.analysis.proof.dependencies import names_in
from pacekeeper.analysis.proof.hunks import Hunk
from pacekeeper.patch import Edit

# Against 1 for any other hunk: one that looks harmless, or only defines something.
_UNLIKELY = 0.25
# Against all hunks together: those that the causes point to, and those in files nobody opened.
_SUSPECTED, _UNOPENED = 2.0, 0.01
# Against 1 for the edit that a cause names: its other lines, and all that share names with them.
_OTHER_LINE, _SAME_NAMES = 0.3, 0.5
_DEFINITION = re.compile(rb"(\s*)(?:async +)?(?:def|class) +(\w+)")


def weigh(
    hunks: Sequence[Hunk],
    opened: Sequence[bool],
    causes: Sequence[Cause],
    needs: Sequence[set[int]],
) -> list[float]:
    lines = list(map(_as_one_line, hunks))
    renames = renames_in(filter(None, lines))
    weights = [
        0.0
        if not used
        else _UNLIKELY
        if _only_defines(hunk) or (line and is_harmless(line, renames))
        else 1.0
        for hunk, line, used in zip(hunks, lines, opened, strict=True)
    ]
    total, plain = sum(weights) or 1.0, list(weights)
    for cause in causes:
        scores = _passed_to_users(_scores(cause, hunks), hunks, needs)
        scores = [score * weight for score, weight in zip(scores, plain, strict=True)]
        part = _SUSPECTED * total * cause.seconds / sum(each.seconds for each in causes)
        weights = [w + part * s / (sum(scores) or 1) for w, s in zip(weights, scores, strict=True)]
    # A shell or a build may have read them unseen, so they are tried when nothing else is left.
    return [weight or _UNOPENED * total / opened.count(False) for weight in weights]


def _scores(cause: Cause, hunks: Sequence[Hunk]) -> list[float]:
    # The causes of a speed-up lie at base's lines.
    where, in_base = cause.location, cause.seconds < 0
    lines = (where.source, 1.0), (where.spent_at, _OTHER_LINE), (where.called_from, _OTHER_LINE)
    sources = [(source, weight) for source, weight in lines if source]
    clues = {name for source, _ in sources for name in _names_around(source, hunks, in_base)}
    # Candidates are guesses, so their names are no clues, and the later ones count for little.
    sources += [(source, _OTHER_LINE / rank) for rank, source in enumerate(where.candidates, 1)]
    named = [names_in(hunk.old if in_base else hunk.new) & clues for hunk in hunks]
    counts = Counter(name for names in named for name in names)
    by_name = [sum(1 / counts[name] ** 2 for name in names) for names in named]
    return [
        max((weight for source, weight in sources if _holds(hunk, source, in_base)), default=0)
        + _SAME_NAMES * score / (sum(by_name) or 1)
        for hunk, score in zip(hunks, by_name, strict=True)
    ]


def _passed_to_users(
    scores: Sequence[float], hunks: Sequence[Hunk], needs: Sequence[set[int]]
) -> list[float]:
    """Bringing a removed function back gains nothing, until the edits that call it are undone."""
    removed = {at for at, hunk in enumerate(hunks) if not hunk.new and _only_defines(hunk)}
    return [
        own + sum(scores[at] for at in needed & removed)
        for own, needed in zip(scores, needs, strict=True)
    ]


def _holds(hunk: Hunk, source: Source, in_base: bool) -> bool:
    file, lines = (hunk.file.base, hunk.span.old) if in_base else (hunk.file.head, hunk.span.new)
    last = max(lines.stop, lines.start + 1)
    return bool(file and file.path == source.file and lines.start < source.line <= last)


def _names_around(source: Source, hunks: Sequence[Hunk], in_base: bool) -> Iterator[str]:
    """Those in the line, and those of the functions and classes that hold it."""
    yield from names_in(source.text)
    sides = (hunk.file.base if in_base else hunk.file.head for hunk in hunks)
    file = next((side for side in sides if side and side.path == source.file), None)
    above = file.lines()[: source.line] if file else []
    depth = len(above[-1]) - len(above[-1].lstrip()) if above else 0
    for found in filter(None, map(_DEFINITION.match, reversed(above))):
        if len(found[1]) < depth:
            depth = len(found[1])
            yield found[2].decode()


def _as_one_line(hunk: Hunk) -> Edit | None:
    old, new = (text.decode(errors="replace").strip() for text in (hunk.old, hunk.new))
    return None if "\n" in old + new else Edit(hunk.file.path, 0, new, old)


def _only_defines(hunk: Hunk) -> bool:
    return not (hunk.old and hunk.new) and bool(_DEFINITION.match(hunk.old or hunk.new))
