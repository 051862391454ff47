"""Hunks and patches as they may be stored and shown: without secrets."""

import re
from collections.abc import Callable, Iterable

from pacekeeper.analysis.proof.hunks import ChangedFile, Hunk
from pacekeeper.proofs import EditPlace
from pacekeeper.redaction import redact_source

_LONGEST_TEXT = 200


def place_of(hunk: Hunk, redact: Callable[[str], str]) -> EditPlace:
    file, lines = hunk.file, hunk.span.new
    if hunk.kind != "lines":
        text = "(the whole file)" if hunk.kind == "file" else "(the file's name or mode)"
        return EditPlace(
            file.path,
            1,
            max(1, len(lines)),
            text,
            "removed" if not file.head else "changed" if file.base else "added",
        )
    rows = ((hunk.new.strip() and hunk.new) or hunk.old).decode(errors="replace").split("\n")
    code = [at for at, row in enumerate(rows) if row.strip()[:1] not in ("", "#")] or [0]
    first = _masked_rows([file], redact).get(rows[code[0]], rows[code[0]])
    text = redact_source(file.path, first.strip(), redact)[:_LONGEST_TEXT]
    if not hunk.new.strip():
        line = max(1, min(lines.start + 1, len(file.head.lines()) if file.head else 1))
        return EditPlace(file.path, line, line, text, "removed")
    start, end = lines.start + 1 + code[0], lines.start + 1 + code[-1]
    return EditPlace(file.path, start, end, text, "changed" if hunk.old.strip() else "added")


def masked_patch(patch: str, files: Iterable[ChangedFile], redact: Callable[[str], str]) -> str:
    """A binary part is dropped, since no secret can be seen in it."""
    patch = re.sub(r"GIT binary patch\n(.+\n)+\n", "Binary files differ\n", patch)
    file, masked, rows = "", [], _masked_rows(files, redact)
    for line in patch.split("\n"):
        if line.startswith("diff --git "):
            file = line.rstrip('"')
        masked.append(line[:1] + redact_source(file, rows.get(line[1:], line[1:]), redact))
    return "\n".join(masked)


def _masked_rows(files: Iterable[ChangedFile], redact: Callable[[str], str]) -> dict[str, str]:
    """The lines with secrets. Files are masked whole, since a secret may span several lines."""
    found: dict[str, str] = {}
    for side in {side for file in files for side in (file.base, file.head) if side}:
        text = side.data.decode(errors="replace") if side.is_text else ""
        masked = redact_source(side.path, text, redact)
        rows = zip(text.split("\n"), masked.split("\n"), strict=True)
        found |= {row: shown for row, shown in rows if row != shown}
    return found
