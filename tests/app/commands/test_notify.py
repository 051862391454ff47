"""`changes --notify`, against servers on loopback."""

import dataclasses
import gzip
import json
import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from apprise.plugins.slack import NotifySlack

from histories import COMMITS, HOUR, SHAS, History
from inbox import SECRET_PATH, Inbox, Mailbox, SecureInbox, refusing_url
from pacekeeper.app.demo import recorded
from pacekeeper.app.services import notify as service
from pacekeeper.app.services.regressions import ChangesRequest
from pacekeeper.progress import SILENT
from pacekeeper.run import Failure
from pacekeeper.storage.journal.alert_entries import Dispatch
from pacekeeper.storage.journal.files import Journal
from pacekeeper.storage.remotes.folder import Folder
from pacekeeper.storage.remotes.sync import remote_named
from projects import START, made_up_run
from scripts import paced

PINGS = "<!channel> !here> <@U123> @everyone <at>Ann</at> [docs](https://example.invalid) <b>x</b>"


@pytest.fixture
def inbox(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with Inbox() as server:
        monkeypatch.setenv("PACEKEEPER_NOTIFY", server.url)
        yield server


@pytest.fixture
def history(tmp_path):
    """Its runs are from today, so that no machine is quiet."""
    made = History(tmp_path / "store")
    made.now = (datetime.now(UTC) - START).total_seconds()
    return made


def slowed(history, **fields):
    history.measure(range(20), lambda index: 100 if index < 10 else 50, **fields)


def sent(history, inbox, *options):
    """The one message that a call sends, or ""."""
    history.run("changes", "--notify", *options)
    messages = inbox.take()
    assert len(messages) <= 1
    return "".join(f"{each['title']}\n{each['message']}" for each in messages)


def fail_at(history, *indices):
    failure = Failure("crash", "KeyError: 'labels'\nSome advice.")
    runs = [made_up_run(COMMITS[n], {}, later=history.now, failure=failure) for n in indices]
    Journal(history.store).add_runs(runs)


def test_regression_is_sent_once_it_is_confirmed_and_so_is_its_repair(history, inbox):
    (history.store / "pacekeeper.toml").write_text("[machines.box]\nprice_per_hour = 2\n")
    origin = {"remote": "git@example.invalid:lab/gpt.git", "control": 100}
    history.measure(range(11), lambda index: 100 if index < 10 else 50, **origin)
    assert sent(history, inbox) == ""
    history.settle(9, 10, "slower", 2.0)
    text = sent(history, inbox)
    assert text.startswith("Pacekeeper: 1 regression on main\n")
    assert f'train is 2.0× slower since {SHAS[10][:7]} "Commit 10"' in text
    assert "separate launches" not in text
    assert "Caused by the code" in text and "1,000 more hours, which cost 2,000" in text
    assert text.endswith(f"\nhttps://example.invalid/lab/gpt/commit/{SHAS[10]}")

    history.measure(range(11, 21), lambda index: 50 if index < 20 else 100, **origin)
    assert sent(history, inbox) == "", "one fast run is no repair yet"
    history.measure(range(21, 26), 100, **origin)
    assert f'train is repaired by {SHAS[20][:7]} "Commit 20"' in sent(history, inbox)
    history.measure(range(26, 32), 50, **origin)
    text = sent(history, inbox)
    assert f"slower since {SHAS[26][:7]}" in text and "repair" not in text


@pytest.mark.parametrize(("follow_up", "size"), [(True, "2.7×"), (False, "2.3×")])
def test_levels_that_differ_from_the_comparison_are_explained(history, inbox, follow_up, size):
    history.measure(range(20), lambda index: 230 if index < 10 else 100)
    history.settle(9, 10, "slower", 2.7, follow_up=follow_up)
    history.run("report", "--output", "report.html")
    for text in history.text(), sent(history, inbox), (history.store / "report.html").read_text():
        assert f"{size} slower" in text
        assert "separate launches, by which it is 2.3× slower. Measured in pairs" in text
    history.measure(range(20, 26), 230)
    source = ", as measured in pairs" * follow_up
    assert f"It had been {size} slower since {SHAS[10][:7]}{source}." in sent(history, inbox)


def test_regression_is_not_sent_again_when_its_commit_is_found_or_names_change(history, inbox):
    history.measure([*range(10), *range(15, 22)], lambda index: 100 if index < 12 else 50)
    assert SHAS[15][:7] in sent(history, inbox)
    history.measure(range(10, 15), lambda index: 100 if index < 12 else 50)
    history.run("rename", "--machine", "box", "h100")
    history.run("rename", "--probe", "train", "fit")
    assert [change["commit"] for change in history.changes()] == [SHAS[12]]
    assert sent(history, inbox) == ""


def test_first_call_on_an_old_store_sends_one_message_of_what_is_still_open(history, inbox):
    history.measure(range(60), lambda index: 50 if index // 6 % 2 == 0 < index // 6 else 100)
    for number in range(9):
        slowed(history, probe=f"open{number}")
    history.run("mark", SHAS[10], "accepted", "--probe", "open0")
    text = sent(history, inbox)
    assert text.startswith("Pacekeeper: 8 regressions on main\n") and "And 3 more" in text
    assert "train " not in text and "open0" not in text
    assert sent(history, inbox) == ""


def test_alert_names_the_line_that_the_profiles_blame(history, inbox, tmp_path):
    history.store = recorded.unpack(tmp_path / "demo")
    text = sent(history, inbox, "--probe", "train", "--remote", str(tmp_path / "remote"))
    assert "Cause: gc.collect() runs in the training loop" in text
    assert re.search(r"\ntrain.py:\d+  gc.collect\(\)  \(measured", text) and "GPU hours" in text
    # As many as the dashboard counts.
    assert text.startswith("Pacekeeper: 6 regressions on main\n")
    assert text.count("At the same commit: Peak memory 2.83 GiB → 10.7 GiB") == 2


def test_slower_machine_is_no_alert(history, inbox):
    history.measure(range(10), 100, control=100)
    history.measure(range(10, 20), 50, control=50)
    assert [change["moved"] for change in history.changes()] == ["machine"]
    assert sent(history, inbox) == ""


def test_probe_that_began_to_fail_is_sent_once_for_each_outage(history, inbox):
    history.measure([0, 2], 100)
    fail_at(history, 1)
    assert sent(history, inbox) == "", "a later commit works"
    fail_at(history, 5)
    text = sent(history, inbox)
    assert f"train fails since {SHAS[5][:7]}" in text and text.endswith("KeyError: 'labels'")
    fail_at(history, 4, 6)
    history.measure([3], 100)
    assert sent(history, inbox) == ""
    history.measure([7], 100)
    fail_at(history, 8, 9)
    text = sent(history, inbox)
    assert f"since {SHAS[8][:7]}" in text and "at 2 commits" in text


def test_quiet_machine_is_sent_once_for_each_silence(history, inbox):
    history.measure(range(5), 100)
    history.now -= 30 * 24 * HOUR
    history.measure(range(3), 100, machine="old")
    assert "old has sent no run since" in sent(history, inbox)
    assert sent(history, inbox) == ""
    history.measure([3], 100, machine="old", pause=24 * HOUR)
    assert "1 quiet machine" in sent(history, inbox)


def test_probe_option_leaves_other_alerts_for_later(history, inbox):
    slowed(history), slowed(history, probe="eval")
    assert "train is" not in sent(history, inbox, "--probe", "eval")
    text = sent(history, inbox)
    assert "train is" in text and "eval is" not in text


def stored_text(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return b"".join({".gz": gzip.decompress}.get(f.suffix, bytes)(f.read_bytes()) for f in files)


def test_only_the_failed_delivery_is_tried_again_and_no_url_is_shown(history, inbox, monkeypatch):
    slowed(history)
    with Inbox() as down, refusing_url() as closed:
        bad = f"http://{inbox.address}/{SECRET_PATH} jsno://{inbox.address}/{SECRET_PATH}"
        monkeypatch.setenv("PACEKEEPER_NOTIFY", f"{down.url},{inbox.url}\n{closed} {bad}\n")
        down.status = 503
        output, errors = history.run("changes", "--notify", "--json", status=2)
        assert len(json.loads(output)) == len(inbox.take()) == 1
        assert "URL 1 of PACEKEEPER_NOTIFY (JSON) answered with status 503" in errors
        assert "URL 3 of PACEKEEPER_NOTIFY (JSON) was not reached" in errors
        assert "URL 4 of PACEKEEPER_NOTIFY is not one" in errors and "URL 5" in errors
        for part in (SECRET_PATH, "127.0.0.1"):
            assert part not in output + errors and part.encode() not in stored_text(history.store)
        down.status = 200
        monkeypatch.setenv("PACEKEEPER_NOTIFY", f"{inbox.url} {down.url} {down.url}")
        assert sent(history, inbox) == "" and len(down.take()) == 1
    monkeypatch.delenv("PACEKEEPER_NOTIFY")
    assert "Set PACEKEEPER_NOTIFY" in history.run("changes", "--notify", status=2)[1]


def test_subject_stays_text_in_slack_teams_and_email(history, inbox, monkeypatch, tmp_path):
    history.measure([*range(10), *range(11, 20)], lambda index: 100 if index < 10 else 50)
    guilty = dataclasses.replace(COMMITS[10], subject=PINGS)
    values = {"throughput": 50, "step_time": 0.16}
    Journal(history.store).add_run(made_up_run(guilty, values, later=history.now))
    for address in ("webhook_url", "webhook_gov_url", "api_url"):
        monkeypatch.setattr(NotifySlack, address, f"http://{inbox.address}")
    with Mailbox() as mailbox, SecureInbox(tmp_path) as flow:
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(flow.certificate))
        urls = "slack://T1/B2/c3", f"workflow://{flow.address}/flow/signature", mailbox.url
        monkeypatch.setenv("PACEKEEPER_NOTIFY", ",".join(urls))
        history.run("changes", "--notify")
    slack, teams = (json.dumps(*each.take(), ensure_ascii=False) for each in (inbox, flow))
    (mail,) = mailbox.take()
    assert "AdaptiveCard" in teams and '"mention"' not in teams
    assert mail["Subject"] == "Pacekeeper: 1 regression on main" and len(mail["Cc"].addresses) == 2
    for text in (slack, teams, mail.get_body().get_content()):
        assert SHAS[10][:7] in text and "everyone" in text
        assert not any(mark in text for mark in ("<", "&lt;", "&gt;", "@every", "@U1", "]("))


def test_store_that_never_pulled_does_not_repeat_what_another_sent(history, inbox, tmp_path):
    slowed(history)
    other = History(tmp_path / "other")
    for each in (history, other):
        (each.store / "pacekeeper.toml").write_text(f'remote = "{tmp_path / "remote"}"\n')
    history.run("push")
    history.measure([20], 50)
    assert "slower" in sent(history, inbox)
    assert sent(other, inbox) == ""
    assert len(json.loads(other.run("runs", "--json")[0])) == 20, "the unshared run stays unshared"


@pytest.mark.parametrize("kind", ["folder", "branch"])
def test_runners_that_claim_at_the_same_moment_send_once(
    history, inbox, project, tmp_path, monkeypatch, kind
):
    project.git("init", "-q", "--bare", origin := tmp_path / "origin.git")
    project.git("remote", "add", "origin", origin)
    name = str(tmp_path / "remote") if kind == "folder" else None
    slowed(history)
    service.sync.push(Journal(history.store), remote_named(name, project.root))
    together, waited, add = threading.Barrier(2, timeout=60), set(), Journal.add_dispatch

    def add_together(journal, dispatch):
        if journal.store not in waited:
            waited.add(journal.store)
            together.wait()
        add(journal, dispatch)

    def job(store):
        request = service.NotifyRequest(ChangesRequest(store, tmp_path), inbox.url)
        return service.notify(request, remote_named(name, project.root), SILENT)

    monkeypatch.setattr(Journal, "add_dispatch", add_together)
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(job, [tmp_path / "one", tmp_path / "two"])) == [[], []]
    assert len(inbox.take()) == 1


def test_claim_of_a_job_that_died_delays_alerts_and_loses_none(history, inbox, monkeypatch):
    slowed(history)
    Journal(history.store).add_dispatch(Dispatch("dead", datetime.now(UTC) - timedelta(minutes=5)))
    monkeypatch.setattr(service, "_LONGEST_WAIT", 0.01)
    assert "Another job" in history.run("changes", "--notify", status=2)[1]
    monkeypatch.setattr(service, "_CLAIM_LASTS", 200)
    assert "slower" in sent(history, inbox)


def test_nothing_is_sent_unless_the_remote_can_record_it(history, inbox, tmp_path, monkeypatch):
    slowed(history)
    remote = str(tmp_path / "remote")
    with monkeypatch.context() as patch:
        patch.setattr(Folder, "send", refuse)
        assert "read-only" in history.run("changes", "--notify", "--remote", remote, status=2)[1]
    assert inbox.take() == []
    assert "slower" in sent(history, inbox, "--remote", remote)


def refuse(*_):
    raise service.PacekeeperError("It is read-only.")


def test_training_script_does_not_inherit_the_urls(project, inbox):
    project.commit({"train.py": paced(before="sys.exit(os.getenv('PACEKEEPER_NOTIFY', 'unset'))")})
    project.collect(PACEKEEPER_NOTIFY=inbox.url, status=2)
    assert "unset" in project.only_run().measurement.failure.output
    assert SECRET_PATH.encode() not in stored_text(project.store)
