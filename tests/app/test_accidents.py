"""Accidents and odd input end in a result or a message, and store nothing false."""

import gzip
import os
import shutil
import subprocess
import tempfile
from dataclasses import replace

import pytest

from pacekeeper.app.cli import main
from pacekeeper.checks import Learning, StartUp
from pacekeeper.collectors.collect.probe_spec import Probe
from pacekeeper.collectors.launch.failures import is_machine_fault
from pacekeeper.config import Config
from pacekeeper.proofs import Proof
from pacekeeper.recipes import Recipe, Trial
from pacekeeper.run import Failure
from pacekeeper.storage.database import connection
from pacekeeper.storage.database.connection import Database
from pacekeeper.storage.journal.files import Entry, Journal
from pacekeeper.storage.journal.validation import flaw_in
from projects import PACEKEEPER, START, Project, made_up_commit, made_up_run, store_line, timed_loop

COUNT = "SELECT count(*) AS runs FROM runs"
FILLS = "os.system('head -c 9M /dev/zero > filler 2>&-')"
COLLECT = ("collect", "--no-control", "--steps", "5", "--", "python", "train.py")


def with_runs(store, values=(0.5,)):
    commits = [made_up_commit(index) for index in range(len(values))]
    runs = [made_up_run(c, {"step_time": v}) for c, v in zip(commits, values, strict=True)]
    store_line(store, commits, runs)


def worktree_of(project, folder):
    project.git("worktree", "add", "-q", "--detach", folder)
    return Project(folder, init=False)


def test_runs_of_a_worktree_outlive_it_and_its_old_store_is_read(project, tmp_path):
    project.commit({"train.py": timed_loop()})
    tree = worktree_of(project, tmp_path / "tree")
    with_runs(tree.store)
    tree.collect()
    (old,) = tree.runs()
    (copy,) = project.store.glob(f"journal/*/*{old.id}*")
    assert len(project.runs()) == 2
    copy.unlink()
    assert tree.json("sql", COUNT) == [{"runs": 1}]
    project.git("worktree", "remove", tree.root)
    assert "1 already measured" in project.collect().stderr


def test_worktrees_of_a_bare_repository_share_a_store(project, tmp_path):
    project.commit()
    project.git("clone", "-q", "--bare", ".", tmp_path / "bare.git")
    bare = Project(tmp_path / "bare.git", init=False)
    one, other = (worktree_of(bare, tmp_path / name) for name in ("one", "other"))
    with_runs(one.store)
    assert other.json("sql", COUNT) == [{"runs": 1}]


def test_files_written_through_a_link_are_named_once(project):
    writes = "os.system('sh write.sh')"
    project.commit({"train.py": timed_loop(before=writes), "write.sh": "cat data/in"})
    project.write({"data/in": "", "data/deep/model.bin": "mine", "data/old/gone": ""})
    assert "Warning" not in project.collect("--link", "data").stderr
    project.commit({"write.sh": "echo > data/deep/model.bin; rm -f data/old/gone"})
    project.commit()
    said = project.collect("HEAD~2..", "--link", "data").stderr
    assert said.count("'data/deep/model.bin', 'data/old' changed") == 1 and "{scratch}" in said


@pytest.mark.parametrize(
    "fills",
    [
        {"large.bin": "x" * (9 << 20)},
        {"train.py": f"import os; {FILLS}; exit('cannot save')"},
        {"train.py": timed_loop(before=FILLS)},
    ],
    ids=["checkout", "script", "timer"],
)
def test_full_temporary_folder_is_no_failure_of_the_commit(project, tmp_path, on_small_disk, fills):
    project.commit({"train.py": timed_loop(), **fills})
    env = {**os.environ, "TMPDIR": str(tmp_path / "disk")}
    command = [*on_small_disk, *PACEKEEPER, *COLLECT]
    done = subprocess.run(command, cwd=project.root, env=env, capture_output=True, text=True)
    assert done.returncode == 2 and "No space left" in done.stderr and "TMPDIR" in done.stderr
    assert project.runs() == []


def test_fault_of_the_machine_spares_other_commits_and_stops_a_comparison(project, tmp_path):
    (broken := tmp_path / "broken").touch()
    project.commit()
    project.commit({"train.py": timed_loop()})
    fails = f"if os.path.exists({str(broken)!r}): raise OSError(122, 'Disk quota exceeded')"
    project.commit({"train.py": timed_loop(before=fails)})
    assert "Stored 1 run." in project.collect("HEAD~2..", status=2).stderr
    said = project.run("compare", "HEAD~", "HEAD", "--", "python", "train.py", status=2).stderr
    assert "fault of the machine" in said
    broken.unlink()
    assert "1 to measure" in project.collect("HEAD~2..").stderr
    assert not any(run.measurement.failure for run in project.runs())


@pytest.mark.parametrize(
    ("output", "is_fault"),
    [
        ("RuntimeError: PytorchStreamWriter failed writing file data/0: file write failed", True),
        ("It is possible that dataloader's workers are out of shared memory. Please try", True),
        ("The server socket has failed to listen. port: 29500, name: EADDRINUSE", True),
        ("OutOfResources: out of resource: shared memory, Required: 131072", False),
        ("No space left on device, going on\nTraceback\n  line 3\nKeyError: 'x'", False),
    ],
)
def test_machines_faults_are_told_from_the_commits(output, is_fault):
    assert is_machine_fault(Failure("crash", "Exit status 1", output)) == is_fault


def test_secret_that_a_shell_script_sets_is_masked_by_value(project):
    script = "import os; exit('no login for ' + os.environ['HUB_TOKEN'])"
    project.commit({"train.py": script, "run.sh": "set -a; . ./.env\npython train.py"})
    project.commit({".env": "HUB_TOKEN=swordfish"})
    project.collect(command="bash run.sh", status=2)
    failure = Failure("crash", "Exit status 1: no login for ***", "no login for ***")
    assert project.only_run().measurement.failure == failure


def test_masked_setting_parts_series_and_a_new_secret_does_not():
    def definitions(option, *values):
        return len({Probe("a", "b").definition(f"b {option} {v}", Config()) for v in values})

    assert definitions("--model-key", "resnet50", "vit_large") == 2
    assert definitions("--token-mixer", "butterworth4", "butterworth8") == 2
    assert definitions("--comet-key", "a1" * 12, "b2" * 12) == 1
    assert definitions("--my-api-key", "sesame-one", "sesame-two") == 1
    assert definitions("--db-pass", "sesame-one", "sesame-two") == 1


def test_secret_in_coloured_output_is_masked(project):
    project.commit({"train.py": r"exit('\x1b[33mapi_key\x1b[0m=\x1b[32msesame-one\x1b[0m')"})
    project.collect(status=2)
    assert "api_key=***" in project.only_run().measurement.failure.output


def test_database_with_zeros_anywhere_is_rebuilt(project, monkeypatch, capsys):
    with_runs(project.store, [0.5] * 8 + [1.0] * 8)
    monkeypatch.chdir(project.root)
    path = Database(project.store).path

    def read(status=0):
        assert main(["changes", "--json"]) == status
        return capsys.readouterr()

    def damage(start):
        path.write_bytes(sound[:start] + bytes(4096) + sound[start + 4096 :])

    before, sound = read().out, path.read_bytes()
    # Three headers, and then blocks of 256 KiB.
    starts = [0, *range(3 * 4096, len(sound), 1 << 18)[:2]]
    for start in starts:
        damage(start)
        assert read().out == before
    # A failing disk leaves the file's date as it was.
    monkeypatch.setattr(connection, "_check", lambda *_: None)
    for start in starts[-1:]:
        damage(start)
        assert not main(["changes", "--json"]) or "was damaged" in capsys.readouterr().err
        capsys.readouterr()
        assert read().out == before


def test_paths_and_branches_need_not_be_utf8(tmp_path):
    odd = os.fsdecode(b"caf\xe9")
    project = Project(tmp_path / odd)
    project.git("symbolic-ref", "HEAD", f"refs/heads/{odd}")
    (project.root / odd).mkdir()
    (project.root / odd / "train.py").write_text(timed_loop(steps=20))
    subprocess.run("git add . && git commit -qm Add", shell=True, cwd=project.root, check=True)
    project.collect(cwd=odd)
    project.run("record", "--", "python", "train.py", cwd=odd)
    assert project.json("sql", COUNT) == [{"runs": 2}]
    assert "1 measured commit" in project.run("changes").stdout


def test_unusable_temporary_or_current_folder_is_named(tmp_path, monkeypatch, capsys):
    with_runs(tmp_path / "store")
    (odd := tmp_path / os.fsdecode(b"caf\xe9")).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(odd))
    monkeypatch.chdir(odd)
    assert main(["sql", COUNT, "--store", "../store"]) == 2
    assert "Set TMPDIR" in capsys.readouterr().err
    odd.rmdir()
    assert main(["changes"]) == 2 and "folder was deleted" in capsys.readouterr().err


@pytest.mark.parametrize("arguments", [("sql", "SELECT 1", "--json"), ("--help",)])
def test_output_to_a_full_disk_is_named(project, arguments):
    with open("/dev/full", "w") as full:
        env = {**os.environ, "PYTHONUNBUFFERED": ""}
        command = project.start(*arguments, stdout=full, stderr=subprocess.PIPE, text=True, env=env)
        said = command.communicate()[1]
    assert command.returncode == 2 and "No space left" in said
    assert "Traceback" not in said and "Exception" not in said


@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full"])
@pytest.mark.parametrize("arguments", [COLLECT, ("record", "--", "python", "train.py")])
def test_measuring_goes_on_without_stderr(project, arguments, redirection):
    project.commit({"train.py": timed_loop(steps="40")})
    command = ["sh", "-c", f'"$@" {redirection}', "sh", *PACEKEEPER, *arguments]
    assert subprocess.call(command, cwd=project.root, stdout=subprocess.DEVNULL) == 0
    assert project.only_run().measurement.results


def test_unexpected_error_is_a_message_and_never_the_status_of_a_slowdown(monkeypatch, capsys):
    monkeypatch.delenv("PACEKEEPER_TRACEBACK")
    monkeypatch.setattr(Database, "reading", lambda _: {}["token=swordfish"])
    assert main(["sql", "SELECT 1"]) == 2
    said = capsys.readouterr().err
    assert "Unexpected KeyError" in said and "swordfish" not in said


@pytest.mark.parametrize("option", [("--steps", "9" * 20), ("--repeat", "9" * 8)])
def test_huge_count_is_refused(project, option):
    project.commit()
    assert option[1] in project.collect(*option, status=2).stderr


@pytest.mark.parametrize("value", [1e308, 1e-308])
def test_absurd_figure_is_not_pulled_and_is_left_out_where_it_is_stored(project, tmp_path, value):
    with_runs(tmp_path / "shared", [0.5] * 8 + [value] * 8)
    assert project.run("pull", "../shared").stderr.count("beyond the limits") == 8
    assert project.json("sql", COUNT) == [{"runs": 8}]
    assert "No changes" in project.run("changes", "--store", "../shared").stdout


def test_absurd_start_up_is_refused_and_a_diverged_loss_is_not():
    def flaw(**fields):
        run = made_up_run(made_up_commit(0), {"step_time": 0.5})
        return flaw_in(Entry(1, (replace(run, measurement=replace(run.measurement, **fields)),)))

    assert "beyond the limits" in flaw(start_up=StartUp(imports=1e308))
    assert not flaw(learning=Learning(losses=(1e38,)))


@pytest.mark.parametrize(("ratio", "is_left_out"), [(1e308, True), (1e-308, True), (2.0, False)])
def test_absurd_proof_or_recipe_is_left_out(ratio, is_left_out):
    proof = Proof("train", "box", None, None, "slower", ratio, (1e-40, 1e40), 1, START)
    recipe = Recipe("train", "box", START, "run", trials=(Trial("a", "slower", (ratio, 1, 1e40)),))
    assert bool(flaw_in(Entry(1, proofs=(proof,)))) == is_left_out
    assert bool(flaw_in(Entry(1, recipes=(recipe,)))) == is_left_out


def test_file_that_unpacks_too_far_is_refused_once(project, tmp_path):
    with_runs(tmp_path / "shared")
    (bomb := tmp_path / "shared/journal/ab/large.json.gz").parent.mkdir(exist_ok=True)
    bomb.write_bytes(gzip.compress(bytes(1 << 20)) * 1200)
    assert "larger than 256 MiB" in project.run("pull", "../shared").stderr
    assert "large.json" not in project.run("pull", "../shared").stderr
    assert len(project.runs()) == 1
    shutil.copytree(bomb.parent, Journal(project.store).folder / "ab", dirs_exist_ok=True)
    assert "larger than 256 MiB" in project.run("push", "../other").stderr


def test_output_never_replaces_a_file_of_another_kind(project, monkeypatch, capsys):
    with_runs(project.store)
    project.write({"train.py": "print(1)", "Makefile": "all:"})
    monkeypatch.chdir(project.root)
    assert main(["report", "-o", "train.py"]) == 2
    assert main(["report", "-o", "Makefile"]) == 2 and "left alone" in capsys.readouterr().err
    assert main(["export", "--format", "csv", "-o", "train.py"]) == 2
    assert (project.root / "train.py").read_text() == "print(1)"
    for _ in range(2):
        assert main(["export", "--format", "csv", "-o", "table.txt"]) == 0


def test_configuration_in_a_subfolder_is_used_with_paths_from_there(project):
    settings = """
        setup = "echo 3 > built"
        link = ["data"]
        remote = "./shared"
        probes.small = {command = "python train.py", steps = 5}
        machines.nowhere.price_per_hour = 2
    """
    script = timed_loop("int(open('built').read()) + int(open('data/count').read())")
    project.commit({"a b/pacekeeper.toml": settings, "a b/train.py": script, "a b/c/d": ""})
    project.write({"a b/data/count": "4"})
    assert "a b/pacekeeper.toml" in project.collect(command="", status=2).stderr
    project.collect(command="", cwd="a b/c")
    assert project.only_run().measurement.workload.samples == 7
    assert "price for 'nowhere'" in project.run("changes", cwd="a b").stderr
    project.run("push", cwd="a b/c")
    assert (project.root / "a b/shared/journal").is_dir()
