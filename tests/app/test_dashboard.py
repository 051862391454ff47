"""The dashboard as a user sees it: a real server, and a real browser."""

import contextlib
import os
import random
import shutil
import socket
import subprocess

import psutil
import pytest

from pacekeeper.history import Sighting
from pacekeeper.run import Failure
from pacekeeper.storage.journal import Journal
from projects import NASTY_SUBJECT, START, Project, made_up_commit, made_up_run, store_line

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=60_000)

COMMITS = [made_up_commit(i, NASTY_SUBJECT if i in (6, 9) else None) for i in range(15)]
PROBE = "![](http://127.0.0.1:9/probe.png)"


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Chromium or Chrome on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@contextlib.contextmanager
def dashboard(browser, folder):
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    arguments = ("dashboard", "--port", port, "--no-browser")
    with Project(folder, init=False).start(*arguments, stdout=subprocess.PIPE) as server:
        try:
            url = f"http://127.0.0.1:{port}"
            assert url in server.stdout.readline().decode()
            with browser.new_page(viewport={"width": 1280, "height": 1400}) as page:
                requests = []
                page.on("request", lambda request: requests.append(request.url))
                page.goto(url)
                yield page
                assert page.get_by_test_id("stException").count() == 0
            assert [r for r in requests if not r.startswith((url, "data:", "blob:"))] == []
            sockets = psutil.Process(server.pid).net_connections()
            assert {s.laddr.ip for s in sockets} == {"127.0.0.1"}
        finally:
            server.terminate()


def history():
    dice = random.Random(0)
    for machine, speed in (("workstation", 1), ("cluster", 2)):
        for index, commit in enumerate(COMMITS[:14]):
            fields = {"machine": machine, "probe": PROBE}
            if index == 9:
                failure = Failure("crash", f"ValueError: {NASTY_SUBJECT}", "the output")
                yield made_up_run(commit, {}, failure=failure, **fields)
                continue
            slower = 1.5 if index >= 6 and machine == "cluster" else 1
            seconds = 0.02 * slower / speed * dice.gauss(1, 0.003)
            values = {"throughput": 8 / seconds, "step_time": seconds, "minibatch_time": seconds}
            yield made_up_run(commit, values, **fields)
            copy = {"probe": "memcpy", "kind": "standard", "params": {"bytes": 2**28}}
            yield made_up_run(commit, {"bandwidth": 2e10 * speed}, machine, **copy)


def test_charts_have_a_line_for_each_machine_and_mark_the_regression(browser, tmp_path):
    store_line(tmp_path / ".pacekeeper", COMMITS, history())
    with dashboard(browser, tmp_path) as page:
        expect(
            page.get_by_role("heading", name="1 regression in 13 measured commits")
        ).to_be_visible()
        expect(
            page.get_by_text(f'slower since {COMMITS[6].sha[:7]} "{NASTY_SUBJECT}"')
        ).to_be_visible()
        charts = page.get_by_test_id("stVegaLiteChart")
        expect(charts).to_have_count(3)
        for chart, unit in zip(charts.all(), ("samples/s", "ms", "GB/s"), strict=True):
            for text in (unit, "workstation", "cluster"):
                expect(chart.get_by_text(text, exact=True)).to_be_visible()
        for chart in charts.all()[:2]:
            expect(chart.get_by_text("50% slower")).to_be_visible()
            expect(chart.get_by_text("failed")).to_be_visible()
            # Two machines, each with a gap at the failed commit.
            expect(chart.locator(".mark-line path")).to_have_count(4)
        charts.first.locator('path[aria-label*="Change: 50% slower"]').hover(force=True)
        expect(page.locator("#vg-tooltip-element")).to_contain_text(NASTY_SUBJECT)
        page.get_by_text("2 failed runs").click()
        expect(page.get_by_text(f"ValueError: {NASTY_SUBJECT}").first).to_be_visible()


def test_empty_store_says_what_to_type_and_new_runs_appear_by_themselves(browser, tmp_path):
    store = tmp_path / ".pacekeeper"
    with dashboard(browser, tmp_path) as page:
        expect(page.get_by_text("pacekeeper collect main~20..main")).to_be_visible()
        store_line(store, COMMITS, [made_up_run(COMMITS[0], {"step_time": 0.5})])
        expect(page.get_by_text("This branch has 1 measured commit")).to_be_visible()
        expect(page.get_by_text("No sample count was found")).to_be_visible()
        expect(page.get_by_test_id("stVegaLiteChart")).to_have_count(1)
        Journal(store).add_run(made_up_run(COMMITS[1], {"step_time": 0.5}))
        expect(page.get_by_text("No regression in 2 measured commits")).to_be_visible()


def test_ratio_is_charted_and_another_branch_can_be_chosen(browser, tmp_path):
    store, side = tmp_path / ".pacekeeper", made_up_commit(99)
    (tmp_path / "pacekeeper.toml").write_text('[ratios.r]\nof = "a"\nover = "b"\nfloor = 0.8')
    speeds = {"a": 50.0, "b": 100.0}
    runs = [made_up_run(c, {"throughput": v}, probe=p) for c in COMMITS for p, v in speeds.items()]
    store_line(store, COMMITS, [*runs, made_up_run(side, {"throughput": 1.0}, probe="a")])
    Journal(store).add_sighting(Sighting("topic", START, (side.sha, COMMITS[1].sha), True, False))
    with dashboard(browser, tmp_path) as page:
        expect(page.get_by_text("50.0%, against a floor of 80%")).to_be_visible()
        ratio = page.get_by_test_id("stVegaLiteChart").nth(1)
        expect(ratio.get_by_text("under its floor")).to_be_visible()
        page.get_by_role("combobox").first.click()
        page.get_by_role("option", name="topic").click()
        expect(page.get_by_role("heading", name="in 3 measured commits")).to_be_visible()


def test_port_that_is_taken_is_named(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert (
            f"Port {port} is not free" in project.run("dashboard", "--port", port, status=2).stderr
        )
