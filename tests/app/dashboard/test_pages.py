"""The dashboard and the HTML report as a user sees them: a real server, and a real browser."""

import contextlib
import csv
import dataclasses
import http.client
import random
import re
import socket
from urllib.parse import parse_qs, urlsplit

import psutil
import pytest
from browsing import choose, column, expect, follow, heading, serving, visiting

from histories import SHAS, History
from pacekeeper.history import Sighting
from pacekeeper.profile import Line, Profile
from pacekeeper.proofs import EditPlace, Proof, ProvenCause
from pacekeeper.run import Environment, Failure, Result, Steps
from pacekeeper.storage.git.repository import Repository
from pacekeeper.storage.journal.files import Journal
from projects import (
    NASTY_SUBJECT,
    START,
    Project,
    made_up_commit,
    made_up_run,
    store_line,
    timed_loop,
)
from scripts import paced

PROBE = "=1+1 ![](http://127.0.0.1:9/probe.png)"
CLUSTER = "cluster \"\\ </script><img src='http://127.0.0.1:9/m.png'>"
SLOW_LINE = "    write_report(step)"
GUILTY, FAILED, TAGGED, UPDATED = 6, 9, 2, 12
CONFIG = f"""
machines.workstation.price_per_hour = 2.5
ratios.r = {{of = "{PROBE}", over = "twin", floor = 0.8}}
"""


def training_run(commit, seconds, extra, **fields):
    """Steps of `seconds` + `extra`, with the extra on the guilty line, and one stall."""
    step = seconds + extra
    times = (step,) * 19 + (3 * step,)
    counts = (8,) * 22, (None,) * 22, (1,) * 22
    steps = Steps(
        (*range(22),), (9.0, step, *times), *counts, ("warm-up",) * 2 + ("timed",) * 20, "cuda"
    )
    lines = Line(), Line("train.py", 2, text="train(step)", seconds=seconds, hits=1)
    lines += (Line("train.py", 3, text=SLOW_LINE.strip(), seconds=extra, hits=1),) * bool(extra)
    run = made_up_run(commit, {"throughput": 8 / step}, probe=PROBE, **fields)
    results = [Result(metric, "s", step, times) for metric in ("step_time", "minibatch_time")]
    found = dataclasses.replace(
        run.measurement,
        results=(*run.measurement.results, *results),
        steps=steps,
        profile=Profile(watched_steps=10, step=step, lines=lines),
    )
    return dataclasses.replace(run, measurement=found, remote="git@example.invalid:team/model.git")


def history(commits):
    dice = random.Random(0)
    for machine, seconds in (("workstation", 0.02), (CLUSTER, 0.01)):
        for index, commit in enumerate(commits):
            if index == FAILED:
                failure = Failure("crash", f"ValueError: {NASTY_SUBJECT}", "the output")
                yield made_up_run(commit, {}, machine, failure=failure, probe=PROBE)
                continue
            extra = 0.01 if index >= GUILTY and machine == "workstation" else 0
            software = Environment({"torch": "2.11" if index >= UPDATED else "2.10"})
            noisy = seconds * dice.gauss(1, 0.001)
            yield training_run(commit, noisy, extra, machine=machine, environment=software)
            copy = {"probe": "memcpy", "kind": "standard", "params": {"bytes": 2**28}}
            yield made_up_run(commit, {"bandwidth": 4e8 / seconds}, machine, **copy)


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("dashboard") / "project")
    script = "for step in range(100):\n    train(step)\n"
    for index in range(14):
        files = {"train.py": script + f"{SLOW_LINE}\n" * (index >= GUILTY)}
        project.commit(files, NASTY_SUBJECT if index == GUILTY else f"Commit {index}")
    project.write({"pacekeeper.toml": CONFIG})
    commits = Repository(project.root).commits("main~13..main")[::-1]
    commits = [*Repository(project.root).commits("main~13"), *commits]
    project.shas = [commit.sha for commit in commits]
    project.git("tag", "-a", "-m", "First", "v1.0", project.shas[TAGGED])
    side = made_up_commit(99)
    twins = [
        made_up_run(c, {"throughput": 1600.0}, CLUSTER, later=-1, probe="twin") for c in commits
    ]
    store_line(project.store, commits, [*history(commits), *twins, training_run(side, 0.02, 0)])
    for rank in (0, 1):
        run = made_up_run(None, {"step_time": 1 + rank}, params={"world_size": 2, "rank": rank})
        Journal(project.store).add_run(run)
    topic = Sighting("topic", START, (side.sha, project.shas[1]), True, False)
    Journal(project.store).add_sighting(topic)
    with serving(project, "dashboard", "--allow-host", "perf.example.invalid") as project.server:
        yield project


def test_overview_leads_to_the_diff_the_line_and_the_run(context, team):
    guilty = team.shas[GUILTY]
    with visiting(context, team.server.url) as page:
        expect(heading(page, "2 open regressions")).to_be_visible()
        card = page.locator("article", has_text="50% slower")
        expect(card).to_contain_text(f'{PROBE} since {guilty[:7]} "{NASTY_SUBJECT}"')
        expect(card).to_contain_text("500 more hours, which cost 1,300 at a price of 2.5")
        expect(page.get_by_text("against a floor of 80%")).to_be_visible()
        expect(page.get_by_text(f"crash: ValueError: {NASTY_SUBJECT}")).to_have_count(2)
        expect(page.locator(".tile .spark")).to_have_count(10)
        with page.expect_download() as download:
            page.get_by_role("button", name="CSV").first.click()
        rows = list(csv.reader(download.value.path().read_text("utf-8-sig").splitlines()))
        assert [row[0] for row in rows] == ["Probe", f"'{PROBE}", f"'{PROBE}"]

        follow(page, "See the diff")
        expect(heading(page, f"{PROBE} is 50% slower")).to_be_visible()
        line = page.locator(".cause .source").first
        expect(line).to_contain_text(f"train.py:3{SLOW_LINE.strip()}measured: added by the diff")
        expect(page.get_by_test_id("stVegaLiteChart").get_by_text("In all")).to_be_visible()
        host = page.get_by_role("table").get_by_role("link", name=guilty[:7])
        expect(host).to_have_attribute(
            "href", f"https://example.invalid/team/model/commit/{guilty}"
        )

        follow(page, "See the head's run")
        expect(heading(page, "Time per minibatch, in order")).to_contain_text("1 stall")
        expect(page.get_by_text(f"pacekeeper collect {guilty[:12]} --repeat 2")).to_be_visible()
        page.go_back()
        expect(heading(page, f"{PROBE} is 50% slower")).to_be_visible()


def test_charts_mark_what_happened_and_two_clicks_give_a_diff(context, team):
    with visiting(context, team.server.url + "?page=trends&metric=throughput") as page:
        choose(page, "Probe", PROBE)
        charts = page.get_by_test_id("stVegaLiteChart")
        expect(charts).to_have_count(3)
        for chart, unit in zip(charts.all(), ("samples/s", "ms", "GB/s"), strict=True):
            expect(chart.get_by_text(unit, exact=True)).to_be_visible()
        for chart in charts.all()[:2]:
            for text in ("50% slower", "failed", "v1.0", "torch 2.10 → 2.11"):
                expect(chart.get_by_text(text, exact=True)).to_be_visible()
            # Two machines, each with a gap at the failed commit.
            expect(chart.locator(".mark-line path")).to_have_count(4)
        expect(charts.nth(1).locator(".mark-area path")).to_have_count(4)
        column(page, team.shas[GUILTY]).hover()
        for text in (NASTY_SUBJECT, CLUSTER):
            expect(page.locator("#vg-tooltip-element")).to_contain_text(text)

        column(page, team.shas[8]).click()
        expect(page.get_by_text(f"for its diff with {team.shas[8][:7]}")).to_be_visible()
        column(page, team.shas[3]).click()
        expect(heading(page, f"{PROBE} is 50% slower")).to_be_visible()
        expect(heading(page, "5 commits from base to head")).to_be_visible()
        page.get_by_role("combobox", name="Head: hash").fill("main~1")
        page.get_by_role("option", name="main~1").click()
        expect(heading(page, "9 commits from base to head")).to_be_visible()


def test_pasted_link_restores_zoom_filters_and_the_relative_view(context, team):
    with visiting(context, team.server.url) as page:
        page.locator("article", has_text="50% slower").get_by_text("See the trend").click()
        column(page, team.shas[4]).drag_to(column(page, team.shas[8]))
        expect(page.get_by_text("5 commits, oldest first")).to_be_visible()
        choose(page, "Relative to", "[v1.0]")
        page.wait_for_url(re.compile("relative="))
        choose(page, "Machines", "workstation")
        page.wait_for_url(re.compile("machine="))
        link = page.url
    assert parse_qs(urlsplit(link).query)["relative"] == [team.shas[TAGGED]]
    with visiting(context, link) as page:
        column(page, team.shas[GUILTY]).hover()
        expect(page.locator("#vg-tooltip-element")).to_contain_text("(-33.")
        expect(page.get_by_text("5 commits, oldest first")).to_be_visible()
        expect(page.locator(".legend .machine")).to_have_text(["workstation"])
        choose(page, "Branch", "topic")
        expect(page.get_by_text("2 commits, oldest first")).to_be_visible()
        expect(page.get_by_text("so the values are absolute")).to_be_visible()
        assert "relative=" in page.url
        follow(page, "Overview")
        expect(page.get_by_text("3 measured commits of topic")).to_be_visible()


def test_triage_outlasts_a_reload_and_can_be_taken_back(context, team):
    def mark(control, action, note):
        page.get_by_role("button", name=control).first.click()
        page.get_by_role("textbox", name="Note").fill(note)
        page.get_by_role("button", name=action).click()

    url = f"{team.server.url}?page=diff&base=main~8&head={team.shas[GUILTY][:7]}"
    with visiting(context, url) as page:
        mark("Triage", "Accept", NASTY_SUBJECT)
        expect(page.get_by_role("button", name="Reopen")).to_be_visible()
        follow(page, "Overview")
        page.reload()
        expect(heading(page, "1 open regression")).to_be_visible()
        expect(page.get_by_text(f"accepted: {NASTY_SUBJECT}")).to_be_visible()
        follow(page, "50% slower")
        mark("Reopen", "Open it again", "")
        expect(page.get_by_role("button", name="Triage")).to_be_visible()
    states = team.json("sql", "SELECT mark->>'state' AS state FROM marks ORDER BY made")
    assert states == [{"state": "accepted"}, {"state": "open"}]


def test_run_is_forgotten_from_its_page_and_brought_back(context, team):
    with visiting(context, f"{team.server.url}?page=run&commit={team.shas[GUILTY]}") as page:
        page.get_by_role("button", name="Forget this run").click()
        page.get_by_role("textbox", name="Reason").fill(NASTY_SUBJECT)
        page.get_by_role("button", name="Take it out").click()
        expect(heading(page, "This run was forgotten")).to_be_visible()
        (forgotten,) = team.json("runs", "--forgotten")
        assert (forgotten["commit"], forgotten["note"]) == (team.shas[GUILTY], NASTY_SUBJECT)
        page.get_by_role("button", name="Bring it back").click()
        expect(page.get_by_role("button", name="Forget this run")).to_be_visible()
    assert team.json("runs", "--forgotten") == []


def test_run_page_opens_on_the_commit_itself_and_not_on_a_later_trial(context, tmp_path):
    project, commit = Project(tmp_path, init=False), made_up_commit(0)
    trial = {"variant": ("1 edit undone",), "origin": "compare", "in_series": False, "later": 60}
    runs = [made_up_run(commit, {"step_time": 0.5}, **fields) for fields in ({}, trial)]
    store_line(project.store, [commit], runs)
    with serving(project, "dashboard") as server:
        with visiting(context, f"{server.url}?page=run") as page:
            expect(page).to_have_url(re.compile(runs[0].id))
        with visiting(context, f"{server.url}?page=run&run={runs[1].id}") as page:
            expect(page.get_by_text("profiles at most one pair")).to_be_visible()


def test_each_link_shows_its_view_or_says_why_it_cannot(context, team):
    answers = {
        "page=diff&base=v1.0&head=main": "11 commits from base to head",
        "page=diff&base=![](x)": "![](x) is not a commit",
        f"page=diff&machine=workstation&base={team.shas[FAILED]}": "has only failed runs",
        "page=run&run=gone": "This store has no run gone",
        f"page=run&commit={team.shas[FAILED]}": "the output",
        "page=run&commit=none": "Ranks side by side",
        "page=trends&probe=gone": "gone was not measured on this branch",
        "page=trends&probe=r": "under its floor",
        "page=trends&from=topic": "topic is not on the first-parent line of main",
        "page=machines&machine=gone": "No run is from a machine named gone",
        "page=machines": "Price per hour",
        "page=gone": "There is no page gone",
        "branch=gone": "There is no branch gone",
    }
    with visiting(context, team.server.url) as page:
        expect(heading(page, "open regression")).to_be_visible()
        for query, answer in answers.items():
            page.evaluate("address => pacekeeperGo(address)", f"?{query}")
            expect(page.get_by_text(answer).first).to_be_visible()


def status_of(server, path="/", **headers):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status


def test_on_loopback_it_answers_only_to_its_own_names(team):
    server = team.server
    assert {s.laddr.ip for s in psutil.Process(server.pid).net_connections()} == {"127.0.0.1"}
    own = ("localhost:9000", "[::1]", "PERF.example.invalid")
    assert [status_of(server, Host=name) for name in own] == [200] * 3
    others = ("other.invalid", "localhost.other.invalid", "localhost@other.invalid", "")
    assert [status_of(server, Host=name) for name in others] == [403] * 4
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    upgrade |= {
        "Sec-WebSocket-Key": "A" * 22 + "==",
        "Host": "localhost",
        "path": "/_stcore/stream",
    }
    assert status_of(server, **upgrade, Origin="http://localhost") == 101
    assert status_of(server, **upgrade, Origin="http://localhost:9000") == 403


def test_report_draws_from_one_file_with_no_network(context, team):
    team.run("report", "--output", "site/index.html")
    with visiting(context, (team.root / "site/index.html").as_uri()) as page:
        card = page.locator("article", has_text="50% slower")
        expect(card).to_contain_text(NASTY_SUBJECT)
        expect(card).to_contain_text(SLOW_LINE.strip())
        card.get_by_text("See the trend").click()
        section = page.locator("section", has=page.get_by_role("heading", name=PROBE))
        section.locator(f'[aria-label="Commit {team.shas[GUILTY]}"]').first.hover()
        expect(page.locator("#vg-tooltip-element")).to_contain_text(CLUSTER)


def test_new_runs_appear_by_themselves_and_beyond_loopback_it_is_read_only(context, tmp_path):
    project, commits = Project(tmp_path, init=False), [made_up_commit(i) for i in range(12)]
    runs = [made_up_run(c, {"step_time": 0.5 + (i > 5)}) for i, c in enumerate(commits)]
    with (
        serving(project, "dashboard", "--host", "0.0.0.0") as server,
        visiting(context, server.url) as page,
    ):
        assert "Whoever reaches 0.0.0.0" in server.said
        assert status_of(server, Host="node17.invalid") == 200
        expect(page.get_by_text("pacekeeper collect -- python train.py")).to_be_visible()
        store_line(project.store, commits, runs[:1])
        expect(heading(page, "Nothing to compare yet")).to_be_visible()
        hints = {
            "Trends": "No sample count was found",
            "Diff": "A diff takes two commits or two machines",
            "Run": "This run has no profile",
            "Machines": "The standard probes have not run there",
            "Overview": "and is 11 commits behind",
        }
        for name, hint in hints.items():
            follow(page, name)
            expect(page.get_by_text(hint)).to_be_visible()
        Journal(project.store).add_runs(runs[1:])
        expect(heading(page, "1 open regression")).to_be_visible()
        expect(page.locator(".tile")).to_contain_text("1.50 s")
        expect(page.get_by_text("read-only")).to_be_visible()
        assert page.get_by_role("button", name="Triage").count() == 0


def test_recorded_demo_shows_gpu_runs_and_says_that_they_are_recorded(context, tmp_path):
    arguments = "demo", "--recorded", "--folder", "recorded"
    with (
        serving(Project(tmp_path, init=False), *arguments) as server,
        visiting(context, server.url) as page,
    ):
        assert "Recorded on" in server.said
        expect(heading(page, "6 open regressions")).to_be_visible()
        expect(page.get_by_text("16 measured commits of main, on 2 machines")).to_be_visible()
        expect(page.locator("article").nth(1)).to_contain_text(
            "gc.collect()measured: added by the diff"
        )
        expect(page.locator("article").first).to_contain_text(
            "At the same commit: Peak memory 2.83 GiB → 10.7 GiB"
        )
        follow(page, "Run")
        expect(page.locator(".diagnosis")).to_contain_text("gc.collect() runs in the training loop")
        follow(page, "Machines")
        for text in ("PCIe 5 ×16", "matmul bf16", "the GPU wins"):
            expect(page.get_by_test_id("stVegaLiteChart").get_by_text(text).first).to_be_visible()
        page.get_by_text("Diff with H100").first.click()
        expect(page.get_by_text("GPU NVIDIA H200 → NVIDIA H100")).to_be_visible()
        expect(page.get_by_text("not measured on this computer")).to_be_visible()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["dashboard", "--allow-host", "https://x"], "is not a host name"),
        (["report", "--output", "."], "Name another file"),
        (["demo", "--recorded", "--store", "x"], "Leave out --store"),
    ],
)
def test_bad_options_are_named(project, arguments, complaint):
    assert complaint in project.run(*arguments, status=2).stderr


def test_port_that_is_taken_is_named(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert (
            f"Port {port} is not free" in project.run("dashboard", "--port", port, status=2).stderr
        )


def test_diff_page_names_the_line_in_runs_collected_with_profiling(context, project):
    project.commit({"train.py": timed_loop()})
    project.commit({"train.py": timed_loop(body="time.sleep(0.05)")})
    for revision in ("HEAD~1", "HEAD"):
        project.collect(revision, steps=10, PACEKEEPER_PROFILE="on")
    with (
        serving(project, "dashboard") as server,
        visiting(context, f"{server.url}?page=diff&base=HEAD~1&head=HEAD") as page,
    ):
        expect(page.get_by_text("Step times")).to_be_visible()
        expect(page.get_by_text("time.sleep(0.05)").first).to_be_visible()


def test_scripts_copies_are_charted_beside_the_probe_and_the_link(context, project):
    commits = [made_up_commit(index) for index in range(12)]
    runs = []
    for gpu, fast, slow in (("NVIDIA H200", 50e9, 50e9), ("NVIDIA GH200 480GB", 300e9, 248e6)):
        for index, commit in enumerate(commits):
            values = {"step_time": 0.1, "throughput": 80.0, "gpu_busy_share": 90.0}
            values |= {f"host_to_device_pinned_{name}": 2**21 for name in ("bytes", "copy_size")}
            values["host_to_device_pinned_bandwidth"] = slow if index > 6 else fast
            run = made_up_run(commit, values, gpu)
            runs.append(dataclasses.replace(run, machine=dataclasses.replace(run.machine, gpu=gpu)))
    # 30 µs for 1 MiB and 50 µs for 3 MiB, so 40 µs for the script's 2 MiB.
    copy = {"direction": "host to device", "memory": "pinned"}
    rates = [
        Result("bandwidth", "B/s", size / seconds, params={**copy, "bytes": size})
        for size, seconds in ((2**20, 30e-6), (3 * 2**20, 50e-6))
    ]
    found = dataclasses.replace(runs[0].measurement, results=tuple(rates))
    runs.append(
        dataclasses.replace(runs[0], id="m", probe="memcpy", kind="standard", measurement=found)
    )
    store_line(project.store, commits, runs)
    with serving(project, "dashboard") as server, visiting(context, server.url) as page:
        expect(page.locator("article")).to_contain_text("slower at copying")
        follow(page, "See the trend")
        expect(heading(page, "Bandwidth of pinned copies to the GPU")).to_be_visible()
        expect(page.get_by_text("at that size (dashed): 52.4 GB/s")).to_be_visible()
        charts = page.get_by_test_id("stVegaLiteChart")
        for text in ("NVLink-C2C: 450 GB/s", "PCIe 5 ×16: 63.0 GB/s", "slower at copying"):
            expect(charts.nth(2).get_by_text(text)).to_be_visible()
        expect(charts.get_by_text("slower")).to_have_count(1)


def test_past_comparison_is_listed_and_its_link_opens_the_report(project, context):
    project.commit({"train.py": paced("0.03 if 'MODE' in os.environ else 0.02")})
    project.run("compare", "--head-env", "MODE=<b>x</b>", "--", "python", "train.py", status=1)
    with serving(project, "dashboard") as server, context.new_page() as page:
        page.goto(f"{server.url}?page=comparisons")
        row = page.locator("tbody tr")
        expect(row).to_contain_text("with MODE=<b>x</b>")
        row.get_by_role("link").first.click()
        expect(page.get_by_role("heading", name="train is 50% slower")).to_be_visible()
        assert "comparison=" in page.url


def test_past_comparison_that_failed_a_check_is_not_listed_as_faster(project, context):
    ballast = "ballast = b'x' * (200 * 2**20 * ('MODE' in os.environ))"
    script = paced("0.01 if 'MODE' in os.environ else 0.02", before=ballast)
    project.commit({"train.py": script, "pacekeeper.toml": '[limits]\npeak_memory = "10%"\n'})
    project.run("compare", "--head-env", "MODE=1", "--", "python", "train.py", status=1)
    with serving(project, "dashboard") as server, context.new_page() as page:
        page.goto(f"{server.url}?page=comparisons")
        row = page.locator("tbody tr")
        expect(row).to_contain_text(re.compile("fails a check.*more memory"))
        expect(row).not_to_contain_text("faster")


def test_tuning_page_shows_the_recipe_and_charts_the_values(context, project):
    before = "batch = int(sys.argv[1])"
    body = f"assert batch != 4, {NASTY_SUBJECT!r}"
    project.commit({"train.py": paced("0.02", "batch", before, body)})
    project.run("tune", "--vary", "batch=1,4,8", "--", "python", "train.py", "{batch}")
    with (
        serving(project, "dashboard") as server,
        visiting(context, f"{server.url}?page=tuning") as page,
    ):
        expect(heading(page, "The recipe makes it 8.0× faster")).to_be_visible()
        expect(page.locator(".cause")).to_contain_text("Run the command with 8 for {batch}.")
        expect(page.get_by_test_id("stVegaLiteChart").first).to_contain_text("400")
        expect(page.get_by_role("cell", name=NASTY_SUBJECT)).to_be_visible()
        assert "recipe=" in page.url


def test_card_and_diff_show_a_stored_proof_and_offer_its_patch(context, project):
    commits = [made_up_commit(index) for index in range(12)]
    runs = [training_run(commit, 0.02, 0.01 * (at >= GUILTY)) for at, commit in enumerate(commits)]
    store_line(project.store, commits, runs)
    edit = EditPlace("conf.yaml", 7, 7, "quality: <b>best</b>")
    patch = "--- a/conf.yaml\n+++ b/conf.yaml\n@@ -7 +7 @@\n-quality: <b>best</b>\r\n+quality: 5%\n"
    sides = (commit.sha for commit in commits[GUILTY - 1 : GUILTY + 1])
    proof = Proof(PROBE, "box", *sides, "slower", 1.5, (1.4, 1.6), 41, START, patch=patch)
    causes = (ProvenCause((edit,), 0.01, 0.5, (0.4, 0.6)),)
    Journal(project.store).add_proof(dataclasses.replace(proof, causes=causes, rest_verdict="same"))
    with serving(project, "dashboard") as server, visiting(context, server.url) as page:
        card = page.locator("article", has_text="50% slower")
        expect(card).to_contain_text("Proven by undoing 1 of 41 edits")
        expect(card).to_contain_text(f"conf.yaml:7{edit.text}undoing it wins back 50.0%")
        card.get_by_text("The patch", exact=True).click()
        expect(card.locator("pre")).to_contain_text("+quality: 5%")
        follow(page, "See the diff")
        expect(page.locator(".cause .source").first).to_contain_text(f"{edit.text}proven")
        with page.expect_download() as download:
            page.get_by_role("button", name="Download the patch").click()
        assert download.value.path().read_bytes().decode() == patch


def test_diff_shows_the_controls_change_only_when_asked_for_the_control(context, project):
    measured = History(project.store)
    measured.measure(range(8), 100, control=100, noise=0)
    measured.measure(range(8, 16), 100, control=150, noise=0)
    diff = f"?page=diff&base={SHAS[7]}&head={SHAS[8]}"
    with serving(project, "dashboard") as server, visiting(context, server.url + diff) as page:
        expect(heading(page, "train is")).to_be_visible()
        expect(page.locator("article")).to_have_count(0)
        page.goto(f"{server.url}{diff}&probe=control")
        expect(page.locator("article")).to_contain_text("50% faster")
