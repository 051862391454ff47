"""The dashboard's page, which Streamlit runs as a script.

Most of Streamlit's labels render Markdown, and would fetch an image named in a commit subject.
Users' text goes only into st.text, st.code, st.dataframe, options and chart data.
"""

from collections.abc import Sequence
from pathlib import Path

import streamlit as st

from pacekeeper.app import wording
from pacekeeper.app.dashboard.charts import trend
from pacekeeper.app.overview import Finding, Overview, read_overview
from pacekeeper.errors import PacekeeperError
from pacekeeper.places import store_folder
from pacekeeper.storage.journal import Journal
from pacekeeper.storage.queries import Series
from pacekeeper.units import METRICS, counted

_TRAINING_METRICS = ("throughput", "minibatch_time", "step_time")
_OPEN_FINDINGS = 4
_SHOWN_FAILURES = 20


def main() -> None:
    st.set_page_config(page_title="Pacekeeper", layout="wide")
    st.html("<style>.stMainBlockContainer {padding-top: 2.5rem}</style>")
    st.header("Pacekeeper", anchor=False)
    store = store_folder(None, Path.cwd())
    st.session_state["entries"] = len(Journal(store).names())
    _follow(store)
    try:
        overview = read_overview(store, Path.cwd(), st.session_state.get("branch"))
    except PacekeeperError as error:
        st.error("The store cannot be read.")
        st.text(str(error))
        return
    if overview.problems:
        st.warning("Something is left out.")
        st.text("\n".join(overview.problems))
    if not overview.run_count:
        st.info("There are no runs yet. In your project, type this, and they will appear here:")
        st.code("pacekeeper collect main~20..main -- python train.py", language=None)
        return
    if len(overview.branches) > 1:
        shown = overview.branches.index(overview.branch)
        st.selectbox("Branch", overview.branches, shown, key="branch", width=320)
    _findings(overview)
    _training(overview)
    _ratios(overview)
    _bandwidth(overview)
    _runs(overview)


@st.fragment(run_every=3)
def _follow(store: Path) -> None:
    if len(Journal(store).names()) != st.session_state["entries"]:
        st.rerun()


def _findings(overview: Overview) -> None:
    regressions = [finding for finding in overview.findings if finding.change.regression]
    measured = overview.measured
    scope = counted(len(measured), "measured commit")
    if regressions:
        st.subheader(f"{counted(len(regressions), 'regression')} in {scope}", anchor=False)
    elif len(measured) > 1:
        st.success(f"No regression in {scope}.")
    else:
        st.info(f"This branch has {scope}. To see a trend, collect a range such as main~20..main.")
    for finding in regressions[:_OPEN_FINDINGS]:
        _finding(finding)
    if rest := [f for f in overview.findings if f not in regressions[:_OPEN_FINDINGS]]:
        with st.expander(counted(len(rest), "other change")):
            for finding in rest:
                _finding(finding)


def _finding(finding: Finding) -> None:
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        worse = finding.change.regression
        st.badge(
            wording.describe_size(finding.change), color="red" if worse else "green", width=110
        )
        st.text("\n".join([wording.headline(finding), *wording.details(finding)]), width="stretch")


def _name(series: Series) -> str:
    return wording.series_name(series.probe, series.params)


def _choose(label: str, candidates: Sequence[Series]) -> str:
    """The first candidate is the default. The choice outlasts new runs and their options."""
    names = list(dict.fromkeys(map(_name, candidates)))
    return st.selectbox(label, names, key=label, width=640)


def _training(overview: Overview) -> None:
    candidates = [series for series in overview.series if series.metric in _TRAINING_METRICS]
    if not candidates:
        return
    flagged = {_name(f.change.series) for f in overview.findings if f.change.regression}
    candidates.sort(key=lambda s: (s.kind != "project", _name(s) not in flagged, -len(s.points)))
    name = _choose("Probe", candidates)
    lines = {
        m: [s for s in candidates if _name(s) == name and s.metric == m] for m in _TRAINING_METRICS
    }
    left, right = st.columns(2, gap="large")
    with left:
        if lines["throughput"]:
            _chart(overview, lines["throughput"])
        else:
            st.subheader("Throughput", anchor=False)
            st.info("No sample count was found. Collect with `--batch-size` to see throughput.")
    with right:
        if times := lines["minibatch_time"] or lines["step_time"]:
            _chart(overview, times)


def _ratios(overview: Overview) -> None:
    if candidates := [series for series in overview.series if series.kind == "ratio"]:
        name = _choose("Ratio", candidates)
        _chart(overview, [series for series in candidates if _name(series) == name])


def _bandwidth(overview: Overview) -> None:
    candidates = [series for series in overview.series if series.metric == "bandwidth"]
    st.subheader(METRICS["bandwidth"].label, anchor=False)
    if not candidates:
        st.info("No copies were measured on this branch. This measures them:")
        st.code("pacekeeper collect --probe memcpy", language=None)
        return

    def usual_first(series: Series) -> tuple[object, ...]:
        usual = {"bytes": 256 * 2**20, "direction": "host to device", "memory": "pinned"}
        unlike = [series.params.get(key) != value for key, value in usual.items()]
        return -len(series.points), *unlike, series.params.get("bytes", 0)

    name = _choose("Copy", sorted(candidates, key=usual_first))
    _chart(overview, [series for series in candidates if _name(series) == name], titled=False)


def _chart(overview: Overview, lines: Sequence[Series], titled: bool = True) -> None:
    first = lines[0]
    if titled:
        st.subheader(METRICS[first.metric].label, anchor=False)
    findings = [f for f in overview.findings if _name(f.change.series) == _name(first)]
    failed = [run for run in overview.failures if run.probe == first.probe]
    st.altair_chart(trend(overview, lines, findings, failed), width="stretch")


def _runs(overview: Overview) -> None:
    if failed := overview.failures:
        with st.expander(counted(len(failed), "failed run")):
            for run in failed[:_SHOWN_FAILURES]:
                st.text(f'{run.probe} at {(run.sha or "")[:7]} "{run.subject}"\n{run.message}')
                if run.output:
                    st.code(run.output, language=None, height=160)
    on_line = set(overview.line)
    with st.expander(f"All {counted(len(overview.runs), 'run')}"):
        rows = [
            {
                "Started (UTC)": f"{run.started:%Y-%m-%d %H:%M}",
                "Commit": (run.sha or "")[:7],
                "Subject": run.subject,
                "Probe": run.probe,
                "Result": run.failure or "ok",
                "Charted": run.in_series and run.sha in on_line and not run.failure,
                "Machine": run.machine,
                "Command": run.command,
                "Notes": " ".join(run.notes),
            }
            for run in overview.runs
        ]
        st.dataframe(rows, hide_index=True)


if __name__ == "__main__":
    main()
