"""The Run page's controls that forget a run, and bring it back."""

import streamlit as st

from pacekeeper.app.dashboard import controls
from pacekeeper.app.dashboard.views.markup import tag
from pacekeeper.app.dashboard.visit import Visit
from pacekeeper.app.services.forget import ForgetRequest, forget, forgotten_runs, restore
from pacekeeper.run import Run, short_sha

_LONGEST_NOTE = 500


def forget_control(visit: Visit, run: Run) -> None:
    if visit.read_only:
        return
    with (
        st.popover("Forget this run", key=f"forget-{run.id}"),
        st.form(f"forget-form-{run.id}", border=False, enter_to_submit=False, width=360),
    ):
        why = "Why, for your colleagues"
        note = st.text_input("Reason", max_chars=_LONGEST_NOTE, placeholder=why)
        pressed = st.form_submit_button("Take it out of the results")
    if pressed:
        forget(ForgetRequest(visit.snapshot.store, [run.id], note.strip()))
        _show_anew(visit, run.id)


def shows_forgotten(visit: Visit) -> bool:
    """If the address names a forgotten run, this stands in place of its page."""
    run_id, store = controls.asked("run"), visit.snapshot.store
    if not (found := next((f for f in forgotten_runs(store) if f.run_id == run_id), None)):
        return False
    commit = f" at {short_sha(found.commit)}" if found.commit else ""
    controls.html(
        tag("h2", f"This run was {found.state} on {found.made:%Y-%m-%d}"),
        tag("p", f"{found.run_id}: {found.probe}{commit}, on {found.machine}"),
        tag("p.quiet", found.note) if found.note else None,
    )
    if found.state == "forgotten" and not visit.read_only and st.button("Bring it back"):
        restore(ForgetRequest(store, [found.run_id]))
        _show_anew(visit, found.run_id)
    return True


def _show_anew(visit: Visit, run_id: str) -> None:
    with st.spinner("Saving"):
        visit.readings.catch_up(visit.links.branch)
    st.query_params["run"] = run_id
    st.rerun()
