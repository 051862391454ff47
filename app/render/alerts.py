"""News as one message in plain text, for a chat or an e-mail."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pacekeeper.analysis.history.alerts import News, Outage
from pacekeeper.analysis.history.idle_machines import Silence
from pacekeeper.analysis.regressions.findings import Finding
from pacekeeper.app.render import phrases, proof, wording
from pacekeeper.app.render.commit_links import commit_address
from pacekeeper.app.render.terminal import plain
from pacekeeper.app.services.snapshot import Snapshot
from pacekeeper.metrics import CHECKED
from pacekeeper.run import short_sha
from pacekeeper.units import counted, shortened

_NOUNS = {
    "regression": "regression",
    "failure": "failing probe",
    "quiet": "quiet machine",
    "repair": "repair",
}
_SHOWN_OF_A_KIND, _SHOWN_EDITS, _LONGEST_LINE = 5, 3, 400
# Slack, Teams and Google Chat write mentions in angle brackets, and share no way to escape them.
_BRACKETS = str.maketrans("<>", "\u2039\u203a")
# A zero-width space here breaks "@everyone", and a link that hides its address.
_ACTIVE = re.compile(r"(?<=@)(?=\S)|(?<=\])(?=\()")


@dataclass(frozen=True)
class Message:
    title: str
    body: str
    is_good_news: bool


def message_of(news: Sequence[News], snapshot: Snapshot, job_page: str | None) -> Message:
    counts, blocks = [], []
    for kind, noun in _NOUNS.items():
        if not (found := [each for each in news if each.alert.kind == kind]):
            continue
        # As on the dashboard, a rise in memory or start-up counts with the slowdown beside it.
        new = [n.about for n in found if kind == "regression" and isinstance(n.about, Finding)]
        beside = [finding for finding in new if any(map(finding.accompanies, new))]
        found = [each for each in found if not any(each.about is other for other in beside)]
        counts.append(counted(len(found), noun))
        blocks += [_lines(each, snapshot, beside) for each in found[:_SHOWN_OF_A_KIND]]
        if more := len(found[_SHOWN_OF_A_KIND:]):
            blocks.append([f"And {counted(more, f'more {noun}')}, which the dashboard lists."])
    blocks += [[f"Sent by {job_page}"]] if job_page else []
    return Message(
        _inert(f"Pacekeeper: {', '.join(counts)} on {snapshot.overview.branch}"),
        "\n\n".join("\n".join(_inert(line) for line in block if line) for block in blocks),
        all(each.alert.kind == "repair" for each in news),
    )


def _inert(text: str) -> str:
    """One line that reads as it was typed, and mentions nobody."""
    text = shortened(" ".join(text.splitlines()), _LONGEST_LINE)
    return _ACTIVE.sub("\u200b", plain(text).translate(_BRACKETS))


def _lines(news: News, snapshot: Snapshot, beside: Sequence[Finding]) -> list[str]:
    about = news.about
    if isinstance(about, Silence):
        return [f"{about.machine} {wording.describe_silence(about)}"]
    if isinstance(about, Outage):
        lines, sha = _outage(about), about.first.sha
    elif about.fix:
        series, sha = about.change.series, about.fix.commit.sha
        name = wording.series_name(series.probe, series.params)
        how = f"by {wording.named_commit(about.fix.commit)}"
        if about.fix.blame.clears_commit:
            how = f"by the {about.fix.blame.moved}, not a commit (first seen at {short_sha(sha)})"
        size = f"{wording.describe_size(about.change)} since {about.commit.short_sha}"
        lines = [
            f"{name} is repaired {how}",
            f"{wording.describe_levels(about.fix.change)}, on {series.machine}",
            f"It had been {size}{', as measured in pairs' * bool(about.change.compared_ratio)}.",
        ]
    else:
        details, sha = wording.details(about, bool(snapshot.proof_of(about))), about.commit.sha
        cause, cost = _cause(about, snapshot), wording.describe_cost(about)
        also = wording.describe_beside(about, beside)
        lines = [wording.headline(about), details[0], *cause, *also, cost, *details[1:]]
    return [*lines, commit_address(snapshot.remote, sha) or ""]


def _outage(outage: Outage) -> list[str]:
    first, latest = outage.first, outage.latest
    count = f", at {counted(outage.commits, 'commit')} so far" * (outage.commits > 1)
    message = latest.message.partition("\n")[0]
    return [
        f'{first.probe} fails since {short_sha(first.sha)} "{first.subject}"',
        f"On {first.machine}{count} ({latest.failure}): {message}",
    ]


def _cause(finding: Finding, snapshot: Snapshot) -> Iterator[str]:
    if found := snapshot.proof_of(finding):
        for edit, said in list(proof.rows(found))[:_SHOWN_EDITS]:
            yield f"Proven: {proof.place(edit)}  {proof.text_of(edit)}  {said}"
    elif not (report := snapshot.explanation(finding)):
        return
    elif (metric := finding.change.series.metric) in CHECKED:
        lines = (check.line for check in report.checks if metric.startswith(check.name))
        yield from (f"{line.file}:{line.number}  {line.text}" for line in lines if line)
    elif report.causes and report.extra > 0:
        cause, lead = report.causes[0], "Cause" if report.verdict == "slower" else "Possible cause"
        yield f"{lead}: {cause.summary}: {phrases.headline(cause, report)}"
        for source, remark in phrases.sources(cause)[:1]:
            yield f"{source.file}:{source.line}  {source.text}  ({remark})"
