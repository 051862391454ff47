"""The pages on a year of a team's history."""

import csv
import re
from urllib.parse import parse_qs, urlsplit

import long_history
import pytest
from browsing import choose, column, expect, follow, heading, serving, visiting
from long_history import BANDWIDTH, CROWDED, FAILED, MACHINES, SLOWED

from pacekeeper.app.dashboard.charts.commit_axis import CommitAxis
from pacekeeper.app.dashboard.charts.trend import trend
from pacekeeper.app.dashboard.views import findings, health, machine_report, panels
from pacekeeper.app.dashboard.views.links import PageLinks
from pacekeeper.app.dashboard.views.trend_data import relative_notes, trend_csv
from pacekeeper.app.services.regressions import ChangesRequest
from pacekeeper.app.services.snapshot import Snapshot
from projects import Project


@pytest.fixture(scope="module")
def year(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("year") / "project")
    project.shas = long_history.build(project)
    return project


@pytest.fixture(scope="module")
def snapshot(year):
    return Snapshot(ChangesRequest(year.store, year.root))


@pytest.fixture(scope="module")
def url(year):
    with serving(year, "dashboard") as server:
        yield server.url


def charts(snapshot, probe, relative_to=None):
    """By metric: the rows of each kind of mark."""
    shown = panels.panels_of(snapshot, snapshot.families[probe])
    axis = CommitAxis(snapshot, [series for panel in shown for series in panel.lines])
    specs = {p.lines[0].metric: trend(snapshot, axis, p.lines, relative_to) for p in shown}
    return {
        metric: {layer["mark"]["type"]: layer["data"]["values"] for layer in spec["layer"]}
        for metric, spec in specs.items()
    }


def rows_of(data):
    return list(csv.DictReader(data.decode("utf-8-sig").splitlines()))


def asked(page):
    return {name: values[-1] for name, values in parse_qs(urlsplit(page.url).query).items()}


def test_hover_lists_every_machine_at_every_commit(snapshot):
    columns = charts(snapshot, "train")["minibatch_time"]["rect"]
    assert [{key[3:] for key in c["tip"] if key.startswith("On ")} for c in columns] == [
        {name for name, (commits, _) in MACHINES.items() if n in commits and n not in FAILED}
        for n in range(200)
    ]


def test_only_the_metric_that_changed_is_marked_and_tables_name_it(snapshot):
    marked = {metric: chart.get("point") for metric, chart in charts(snapshot, "loader").items()}
    assert [mark["x"] for mark in marked.pop("bandwidth")] == [BANDWIDTH]
    assert marked == {"throughput": None, "step_time": None}
    table = findings.table(snapshot, PageLinks(), snapshot.findings_by_family["loader"], "")
    assert rows_of(table.csv())[0]["Metric"] == "Bandwidth"


def test_machine_with_only_minibatch_times_is_drawn_and_flagged(snapshot):
    marks = charts(snapshot, "train")["minibatch_time"]["point"]
    assert {mark["machine"] for mark in marks} == {"h100", "h200", "l4"}


def test_machine_that_joined_later_has_no_relative_line_and_the_csv_agrees(snapshot, year):
    base, lines = (
        year.shas[FAILED[0]],
        panels.panels_of(snapshot, snapshot.families["train"])[1].lines,
    )
    tip = charts(snapshot, "train", base)["minibatch_time"]["rect"][130]["tip"]
    assert ("On h100" in tip, "On l4" in tip) == (True, False)
    notes = " ".join(relative_notes(snapshot, lines, base))
    assert f"l4 has no line: its first run is at {year.shas[120][:7]}" in notes
    assert f"h100 is relative to {year.shas[FAILED[0] - 1][:7]}" in notes
    assert "the other side of a break are not comparable, on a100, h100." in notes
    rows = rows_of(trend_csv(snapshot, {year.shas[130]}, lines, base))
    assert [row["machine"] for row in rows] == ["h100", "h200"]
    assert (float(rows[0]["value"]), float(rows[0]["p95"])) == pytest.approx((1, 1.4), abs=0.05)


def test_machine_that_left_before_a_slowdown_is_not_called_cheaper(snapshot, year):
    rows = [r for r in rows_of(machine_report.costs(snapshot).csv()) if r["Training"] == "train"]
    assert {row["Commit"] for row in rows} == {year.shas[89]}
    cost = {row["Machine"]: float(row["Cost"]) for row in rows}
    assert cost["h100"] < cost["a100"] < cost["h200"]


def test_overview_has_the_warning_and_the_cost_that_changes_prints(snapshot, year):
    said = year.run("changes").stdout
    assert f"the latest at {year.shas[FAILED[-1]][:7]}" in said
    (warning,) = health.doubts(snapshot)
    assert warning.startswith("noisy on h100 varies by")
    assert warning in said
    assert warning.partition("`")[0] in findings.headline(snapshot)
    card = findings.card(snapshot, PageLinks(), findings.open_regressions(snapshot)[1])
    assert (
        re.search(r"Each 1,000 hours of training now take (9\d|1[01]0) more [^<]+", card)[0] in said
    )


def test_address_holds_the_default_probe_and_two_clicks_keep_it(context, year, url):
    with visiting(context, url + "?page=trends") as page:
        page.wait_for_url(re.compile("probe=loader"))
        column(page, year.shas[60]).drag_to(column(page, year.shas[110]))
        expect(page.get_by_text("51 commits, oldest first")).to_be_visible()
        zoomed = asked(page)
        assert (zoomed["probe"], zoomed["from"]) == ("loader", year.shas[60])
        column(page, year.shas[BANDWIDTH]).click()
        expect(page.get_by_text("Click another commit")).to_be_visible()
        column(page, year.shas[BANDWIDTH - 1]).click()
        page.get_by_role("button", name="Triage").click()
        page.get_by_role("button", name="Accept").click()
        expect(page.get_by_role("button", name="Reopen")).to_be_visible()
        assert asked(page)["probe"] == "loader"
        page.go_back()
        expect(page.get_by_text("51 commits, oldest first")).to_be_visible()
        assert asked(page) == zoomed
        page.go_back()
        expect(page.get_by_text("200 commits, oldest first")).to_be_visible()
        expect(page.get_by_role("combobox", name="Probe")).to_have_value("loader")

        choose(page, "Range", "Latest 20")
        expect(page.get_by_text("20 commits, oldest first")).to_be_visible()
        choose(page, "Probe", "nightly")
        expect(
            page.get_by_test_id("stVegaLiteChart").first.get_by_text("s", exact=True)
        ).to_be_visible()
        expect(page.get_by_text("20 commits, oldest first")).to_be_visible()
        expect(column(page, year.shas[9])).to_be_visible()
        choose(page, "Probe", "train")
        choose(page, "Metric", "Peak memory")
        expect(heading(page, "Peak memory")).to_be_visible()
        assert asked(page).items() >= {"latest": "20", "probe": "train"}.items()


def test_typed_commits_outlast_tab_and_the_choice_of_a_machine(context, year, url):
    with visiting(context, url + "?page=diff&probe=train&machine=h100") as page:
        expect(heading(page, "1 commit from base to head")).to_be_visible()
        page.wait_for_url(re.compile("[?&]head="))  # The address follows the page.
        assert asked(page)["head"] == year.shas[SLOWED]
        # Commits that nobody chose make way for one that both machines have.
        choose(page, "Head's machine", "a100")
        page.wait_for_url(re.compile(f"head={year.shas[89]}"))
        for side, revision in (("base", "v2.0"), ("head", "main~1")):
            box = page.locator(f'input[aria-label^="{side.capitalize()}: hash"]')
            expect(box).to_have_count(1)  # While the page is redrawn, the old box is still there.
            box.select_text()
            box.press_sequentially(revision)
            # The first is left by Tab, and the second by a click elsewhere.
            page.keyboard.press("Tab") if side == "base" else page.mouse.click(5, 500)
            expect(box.first).to_have_value(re.compile(f"^{revision} = "))
        expect(page.get_by_text("has no runs on a100")).to_be_visible()
        choose(page, "Head's machine", "h200")
        expect(page.get_by_text("has no runs on a100")).to_be_hidden()
        expect(page.get_by_text("differ in their commit as well")).to_be_visible()
        assert (asked(page)["base"], asked(page)["head"]) == ("v2.0", "main~1")
        answers = {
            "machine=a100&head_machine=l4": "a100 and l4 share no commit of your own training",
            f"base=main&head={year.shas[-1]}": "Both sides are the same commit",
        }
        for query, answer in answers.items():
            page.evaluate("address => pacekeeperGo(address)", f"?page=diff&{query}")
            expect(page.get_by_text(answer)).to_be_visible()
            if "l4" in query:
                expect(heading(page, "All figures")).to_be_visible()
                expect(page.get_by_role("combobox", name="Head: hash")).to_have_value("No commit")
        expect(page.get_by_text("unsure")).to_have_count(0)


def test_mark_among_many_changes_is_found_and_undone_by_keyboard(context, year, url):
    def press(role, name):
        page.get_by_role(role, name=name).first.press("Enter")

    # The last of eight at its commit, behind 55 fixed regressions.
    year.run("mark", year.shas[CROWDED], "noise", "--probe", "ddp", "--param", "ranks=1")
    with visiting(context, url) as page:
        row = page.locator(".st-key-table-marked-changes tbody tr").first
        expect(row).to_contain_text("ddp (ranks 1)")
        others = page.locator(".st-key-table-changes")
        others.locator("summary").press("Enter")
        press("link", "Show all")
        expect(others.locator("tr", has_text="fixed by")).to_have_count(55)
        row.get_by_role("link").first.press("Enter")
        press("button", "Reopen")
        page.get_by_role("textbox", name="Note").fill("It is `real`")
        press("button", "Open it again")
        expect(page.locator("article", has_text="ranks 1")).to_contain_text(": It is `real`")
        follow(page, "Overview")
        expect(page.get_by_text("reopened: It is `real`")).to_be_attached()


def test_failures_code_keeps_its_lines_and_no_page_is_wider_than_a_phone(context, year, url):
    with visiting(context, f"{url}?page=run&commit={year.shas[FAILED[-1]]}") as page:
        code = page.locator("pre", has_text="StepTimer()")
        assert "for batch in batches:\n    ...\n" in code.inner_text()
        expect(page.locator("code", has_text="pacekeeper record --")).to_be_visible()
        page.set_viewport_size({"width": 390, "height": 800})
        follow(page, "Trends")
        chart = page.get_by_test_id("stVegaLiteChart").first
        expect(chart.locator(".mark-line").first).to_be_visible()
        assert page.locator(".stMain").evaluate("main => main.scrollWidth") == 390
