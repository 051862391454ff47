"""What a proof found: its sentences, shared by text, Markdown and pages, and its JSON."""

from collections.abc import Iterator
from dataclasses import asdict

from pacekeeper.app.render.wording import describe_time_change
from pacekeeper.comparisons import Verdict
from pacekeeper.proofs import EditPlace, Interval, Proof, ProvenCause
from pacekeeper.units import counted, describe_ratio, shortened

PATCH = "This patch undoes those edits. Apply it to head with git apply."
MASKED = "Secrets are masked in this patch and binary files left out, so it may not apply as it is."
_SHOWN_COMPANIONS, _SHOWN_SUSPECTS, _TEXT_WIDTH = 8, 10, 56

# An edit, and what is said of it.
Row = tuple[EditPlace, str]


def headline(proof: Proof) -> str:
    """What follows the probe's name."""
    said = f"is {_change(proof.verdict, proof.ratio, proof.interval)}"
    if not proof.causes:
        return f"{said}, and no edit is proven" if proof.verdict != "same" else said
    count = sum(len(cause.edits) for cause in proof.causes)
    edits = f"{count} of {counted(proof.edit_count, 'edit')}"
    if proof.verdict in ("slower", "faster"):
        return f"{said}, from {edits}"
    return f"{said}, but a speed-up hides a slowdown from {edits}"


def title(proof: Proof) -> str:
    """For a part of a report that has given the verdict already."""
    count = sum(len(cause.edits) for cause in proof.causes)
    edits = counted(proof.edit_count, "edit")
    return f"Proven by undoing {count} of {edits}" if count else f"None of {edits} is proven"


def rows(proof: Proof) -> Iterator[Row]:
    for cause in proof.causes:
        first, *others = cause.edits
        yield first, _effect(cause, proof.verdict == "faster")
        yield from ((edit, "goes with it") for edit in others[:_SHOWN_COMPANIONS])
        if more := others[_SHOWN_COMPANIONS:]:
            yield more[0], f"goes with it, as the first of {len(more)} more"


def suspects(proof: Proof) -> list[Row]:
    return [(edit, "") for edit in proof.suspects[:_SHOWN_SUSPECTS]]


def conclusion(proof: Proof) -> str:
    """It leads up to the suspects, if there are any."""
    said, rest = [], proof.rest_verdict
    if count := len(proof.causes):
        these = "it" if count == 1 else "both" if count == 2 else f"all {count}"
        change = _change(rest, proof.rest_ratio, proof.rest_interval, "base")
        said.append(f"With {these} undone, head is {change}.")
    if proof.stopped:
        said.append(f"The search ended early. {proof.stopped.rstrip('.')}.")
    elif proof.suspects and proof.out_of_time:
        said.append("The budget is spent.")
    elif proof.suspects:
        said.append(f"Nothing{' more' * bool(count)} could be confirmed.")
    if proof.suspects:
        first = f", the first {_SHOWN_SUSPECTS}" if proof.suspect_count > _SHOWN_SUSPECTS else ""
        said.append(f"Still suspect, {counted(proof.suspect_count, 'edit')}{first}:")
    elif rest == proof.verdict and rest in ("slower", "faster") and not proof.stopped:
        what = "the rest" if count else "it"
        said.append(f"No edit explains {what}: look at the packages, the settings and the data.")
    elif not count and proof.out_of_time:
        said.append("The budget is spent.")
    elif not count:
        said.append("No slowdown was found that a speed-up hides.")
    return " ".join(said)


def place(edit: EditPlace) -> str:
    return f"{edit.file}:{edit.start}" + (f"-{edit.end}" if edit.end > edit.start else "")


def text_of(edit: EditPlace) -> str:
    return f"{edit.text} (removed)" if edit.kind == "removed" else edit.text


def as_text(proof: Proof, patch_file: str | None) -> str:
    ending = conclusion(proof)
    lines = [f"{proof.probe} {headline(proof)}", *_aligned(list(rows(proof)))]
    where = f"The patch is in {patch_file}." if patch_file else ""
    if proof.suspects:
        return "\n".join([*lines, ending, *_aligned(suspects(proof)), where]).rstrip()
    return "\n".join([*lines, f"{ending} {where}"]).rstrip()


def as_json(proof: Proof) -> dict[str, object]:
    """Edits that go together have the same `group`, and each shows the figures of all of them."""

    def edits(of_workload: bool) -> list[dict[str, object]]:
        return [
            asdict(edit) | _figures(cause, proof) | {"group": group}
            for group, cause in enumerate(proof.causes)
            if bool(cause.workload) == of_workload
            for edit in cause.edits
        ]

    fields = {name: value for name, value in asdict(proof).items() if name != "causes"}
    rest = {name: fields.pop(f"rest_{name}") for name in ("verdict", "ratio", "interval")}
    return {"edits": edits(False), "workload": edits(True), "rest": rest, **fields}


def _figures(cause: ProvenCause, proof: Proof) -> dict[str, object]:
    return {
        "share": cause.gain / proof.whole,
        "interval": [end / proof.whole for end in cause.interval],
        "gain": cause.gain,
        "seconds": cause.seconds,
    } | ({"summary": cause.workload} if cause.workload else {})


def _effect(cause: ProvenCause, forwards: bool) -> str:
    low, high = cause.interval
    size = f"{cause.gain:.1%} ({100 * low:.1f} to {high:.1%})"
    if cause.gain >= 1 and not forwards:
        size += " of base's time"
    if cause.workload:
        return f"{cause.workload}, which {'gains' if forwards else 'costs'} {size}"
    return f"undoing it {'loses' if forwards else 'wins back'} {size}"


def _change(verdict: Verdict, ratio: float, interval: Interval, other: str = "") -> str:
    if verdict in ("same", "unsure"):
        word, link = ("the same", "as") if verdict == "same" else ("unsure", "against")
        word += f" {link} {other}" if other else ""
        return f"{word}: {describe_time_change(ratio, *interval)}"
    return describe_ratio(ratio, interval, f"{verdict} than {other}" if other else verdict)


def _aligned(shown: list[Row]) -> list[str]:
    cells = [(place(edit), shortened(text_of(edit), _TEXT_WIDTH), said) for edit, said in shown]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  " + "   ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
