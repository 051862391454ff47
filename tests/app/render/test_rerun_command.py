"""Each suggested command is pasted into a shell, and what it did is checked."""

import dataclasses
import html
import re
import subprocess

import pytest

from pacekeeper.app.dashboard.views import diff_sides
from pacekeeper.app.render.progress_bar import PlainLines
from pacekeeper.app.render.rerun_command import Commands
from pacekeeper.app.services.follow_up import FollowUpRequest, follow_up
from pacekeeper.app.services.regressions import ChangesRequest
from pacekeeper.app.services.snapshot import Snapshot
from pacekeeper.app.services.suggestions import collecting_copies, collecting_history
from pacekeeper.app.services.target import Selection
from pacekeeper.collectors.checkout.variant import Variant
from pacekeeper.config import Config, MachineConfig
from pacekeeper.storage.git.repository import Repository
from projects import made_up_commit, made_up_run
from scripts import paced

# The real program, without the control probe, which would import torch.
PROGRAM = """pacekeeper() {
    if [ $1 = collect ]; then shift; set -- collect --no-control --no-follow-up "$@"; fi
    command pacekeeper "$@"
}"""
READS_DATA = paced(before="open('data/a b').read()", steps="80")


def paste(project, command, status=0):
    """Returns the new runs."""
    known = {run.id for run in project.runs()}
    shell = ["bash", "-c", f"{PROGRAM}\n{command}"]
    done = subprocess.run(shell, cwd=project.root, capture_output=True, text=True)
    assert done.returncode == status, command + done.stdout + done.stderr
    return [run for run in project.runs() if run.id not in known]


def snapshot_of(project):
    return Snapshot(ChangesRequest(project.store, project.root))


def identity(run):
    return run.probe, run.definition, run.commit.sha, run.machine.name, run.measurement.failure


@pytest.mark.parametrize("verb", ["collect", "record"])
def test_repeating_a_typed_command_gives_the_same_definition_commit_and_machine(project, verb):
    project.commit({"my model/train.py": READS_DATA})
    project.write({"my model/data/a b": ""})
    project.store = project.root.parent / "elsewhere"
    options = ["--name=-x", "--batch-size", 3, "--machine", "it's ours", "--store", project.store]
    if verb == "collect":
        options += ["--no-control", "--link", "data", "--steps", 7, "--timeout", "2m"]
    command = "X=1 python train.py > /dev/null"
    project.run(verb, *options, "--", command, cwd="my model", MALLOC_ARENA_MAX="3")
    head = project.commit({"my model/train.py": "raise SystemExit(1)"})
    first, snapshot = project.only_run(), snapshot_of(project)
    (again,) = paste(project, snapshot.repeating(first))
    assert (identity(again), again.options) == (identity(first), first.options)
    assert again.measurement.environment.settings == first.measurement.environment.settings
    assert snapshot.commands.caveats(first) == []
    assert (project.git("branch", "--show-current"), project.git("rev-parse", "@")) == (
        "main",
        head,
    )


def test_run_is_repeated_as_it_was_after_its_configured_probe_has_changed(project):
    table = '[probes.train]\ncommand = "python train.py{}"\n'
    project.commit({"train.py": paced(), "pacekeeper.toml": table.format("")})
    project.run("collect", "--no-control")
    first = project.only_run()
    assert snapshot_of(project).repeating(first).endswith("--repeat 2 --probe train")
    project.write({"pacekeeper.toml": table.format(" --large") + "steps = 9"})
    (again,) = paste(project, snapshot_of(project).repeating(first))
    assert identity(again) == identity(first)
    project.write({"pacekeeper.toml": 'setup = "make"'})
    assert "will not be comparable" in snapshot_of(project).commands.caveats(first)[0]


def test_probe_of_a_subfolders_settings_is_repeated_with_them(project):
    table = 'setup = "touch built"\nprobes.train.command = "python train.py"'
    project.commit({"vision/train.py": paced(), "vision/pacekeeper.toml": table})
    project.run("collect", "--no-control", cwd="vision")
    first, snapshot = project.only_run(), snapshot_of(project)
    (again,) = paste(project, snapshot.repeating(first))
    assert (identity(again), snapshot.commands.caveats(first)) == (identity(first), [])


def test_follow_up_in_a_subfolder_suggests_its_command_whatever_the_roots_settings(project, capsys):
    table = 'setup = "touch built"\nprobes.train = {command = "python train.py", steps = 5}'
    project.commit({"pacekeeper.toml": "not TOML", "vision/pacekeeper.toml": table})
    shas = [project.commit({"vision/train.py": paced(s)}) for s in (0.02, 0.0201, 0.04)]
    project.collect(f"{shas[0]}~..main", command="", cwd="vision")
    repository, first = Repository(project.root), project.runs()[0]
    target = Selection(project.root / "vision", project.store).target(repository)
    variants = tuple(Variant(repository.commits(sha)[0]) for sha in shas)
    request = FollowUpRequest(target, variants, budget=600, least_seconds=600)
    follow_up(request, first.machine, PlainLines())
    compared = paste(project, capsys.readouterr().err.partition("would be: ")[2], status=1)
    expected = {(first.definition, sha) for sha in shas[1:]}
    assert {(run.definition, run.commit.sha) for run in compared} == expected


def test_commands_of_one_snapshot_keep_to_the_settings_that_it_read(project):
    project.commit({"train.py": paced(), "pacekeeper.toml": 'probes.t.command = "python train.py"'})
    project.run("collect", "--no-control")
    snapshot = snapshot_of(project)
    project.write({"pacekeeper.toml": ""})
    assert snapshot.repeating(project.only_run()).endswith("--probe t")


def test_suggestions_for_an_empty_store_a_diff_and_a_provisional_change_work(project):
    project.git("checkout", "-q", "-b", "trunk")
    project.commit({"README": "No script yet"})
    shas = [project.commit({"fit.py": paced(seconds)}) for seconds in (0.02, 0.04)]
    (command,) = collecting_history(snapshot_of(project)).commands
    assert f"\n  {command}\n" in project.run("changes").stdout
    assert {run.commit.sha for run in paste(project, command)} == set(shas)

    snapshot = snapshot_of(project)
    (finding,) = snapshot.overview.findings
    paste(project, finding.confirming_command)
    assert snapshot_of(project).overview.findings[0].confirmed
    (comparison,) = snapshot.compare(*(snapshot.side(sha, None, False) for sha in shas))
    settling = snapshot.commands.settle(comparison.base[-1], comparison.head[-1])
    compared = paste(project, settling, status=1)
    assert {run.commit.sha for run in compared} == set(shas)

    new = project.commit()
    lack = diff_sides.lack(snapshot_of(project), new, None, None)
    (run,) = paste(project, html.unescape(re.search("<pre.*?>(.*)</pre>", lack)[1]))
    assert identity(run) == identity(dataclasses.replace(project.runs()[0], commit=run.commit))
    assert run.commit.sha == new


def test_commands_that_diff_prints_measure_the_missing_side_and_settle_the_verdict(project):
    shas = [project.commit({"train.py": paced(seconds)}) for seconds in (0.02, 0.0205)]
    project.collect(shas[0], "--batch-size", 3, "--machine", "ours")
    (run,) = paste(project, project.run("diff", *shas, status=2).stderr.splitlines()[-1])
    assert identity(run) == identity(dataclasses.replace(project.runs()[0], commit=run.commit))
    compared = paste(project, project.run("diff", *shas).stderr.splitlines()[-1], status=1)
    assert {identity(each)[1:4] for each in compared} == {(run.definition, s, "ours") for s in shas}
    itself = project.run("diff", "HEAD", "HEAD")
    assert ("Both sides are the same commit" in itself.stdout, itself.stderr) == (True, "")


def test_trends_command_for_the_missing_copies_measures_them_on_that_machine(project):
    sha = project.commit({"train.py": paced()})
    project.collect("--machine", "ours")
    (command,) = collecting_copies(snapshot_of(project), ["ours"]).commands
    (run,) = paste(project, command)
    assert (run.probe, *identity(run)[2:]) == ("memcpy", sha, "ours", None)


def test_cluster_standard_probe_and_masked_secret_each_get_their_own_form():
    commands = Commands(Config(machines={"big": MachineConfig(partition="gpu")}))
    run = made_up_run(made_up_commit(0), {}, "big", command="train --token ***")
    assert commands.repeat(run, [], None).endswith("--on big -- 'train --token ***'")
    assert "Put the secret back" in commands.caveats(run)[0]
    standard = dataclasses.replace(run, kind="standard", probe="gpt", commit=None)
    assert commands.repeat(standard, [], None) == "pacekeeper machine --probe gpt --machine big"
