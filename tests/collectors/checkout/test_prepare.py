"""A launch sees the commit's code, and beyond it only what was asked for."""

import importlib.util
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from pacekeeper.collectors.launch.preflight import overwrite_warnings
from projects import Project, figures, timed_loop

PYPROJECT = '[project]\nname = "my-model"\nversion = "1"\n[tool.setuptools]\n'
USES_PACKAGE = timed_loop(before="from net import core", body="core.work()", samples="core.SAMPLES")


def package(folder, samples, sleep):
    core = f"import time\nSAMPLES = {samples}\ndef work(): time.sleep({sleep})\n"
    return {f"{folder}/__init__.py": "", f"{folder}/core.py": core}


@pytest.mark.parametrize(
    ("folder", "layout", "how"),
    [
        ("src/net", "", ["-e"]),
        ("lib", 'packages = ["net"]\npackage-dir = {net = "lib"}', ["-e"]),
        ("src/net", "", ["--config-settings", "editable_mode=strict", "-e"]),
        ("src/net", "", []),
    ],
    ids=["editable by path", "editable by finder", "editable by links", "installed copy"],
)
def test_installed_project_is_imported_from_the_commit(project, folder, layout, how):
    files = {"pyproject.toml": PYPROJECT + layout, "scripts/train.py": USES_PACKAGE}
    project.commit()
    old = project.commit({**files, **package(folder, 1, sleep=0.02)})
    new = project.commit(package(folder, 2, sleep=0))
    venv.create(project.root / ".venv", symlinks=True)
    site = sysconfig.get_path("purelib", vars={"base": str(project.root / ".venv")})
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-build-isolation", "--no-index"]
    subprocess.run([*pip, "--target", site, *how, project.root], check=True)
    project.write({"pacekeeper.toml": 'python = ".venv/bin/python"', **package(folder, 99, 0)})
    project.collect("main~2..main", command="python scripts/train.py")
    assert project.samples_by_commit() == {old: 1, new: 2}
    assert figures(project.runs()[1].measurement)["step_time"] >= 0.02
    assert project.runs()[1].measurement.environment.packages["my-model"] == "1"


def test_absolute_paths_and_pythonpath_lead_into_the_checkout(project):
    project.commit({"run/train.py": USES_PACKAGE, **package("net", 1, 0)})
    project.write({"run/train.py": "raise SystemExit(1)", **package("net", 99, 0)})
    project.collect(command=f"python {project.root}/run/train.py", PYTHONPATH=str(project.root))
    assert project.only_run().measurement.workload.samples == 1


def test_code_that_still_comes_from_the_working_tree_fails_the_run(project):
    project.commit({"train.py": timed_loop(), "go.sh": f"cd {project.root} && python train.py"})
    assert "was run from the working tree" in project.collect(command="sh go.sh", status=2).stderr


def test_untracked_interpreter_can_be_named_in_the_command(project):
    project.commit({"train.py": timed_loop(before="assert sys.prefix.endswith('project/env')")})
    venv.create(project.root / "env", symlinks=True)
    project.collect(command="env/bin/python train.py")
    assert not project.only_run().measurement.failure


def test_submodules_are_at_each_commits_own_version(project, tmp_path):
    inner, library = Project(tmp_path / "inner"), Project(tmp_path / "library")
    inner.commit({"base.py": "BASE = 10"})
    library.git("submodule", "-q", "add", inner.root, "inner")
    library.commit({"size.py": "from lib.inner.base import BASE\nSIZE = BASE + 1"})
    project.commit()
    project.git("submodule", "-q", "add", library.root, "lib")
    old = project.commit(
        {"train.py": timed_loop(before="from lib.size import SIZE", samples="SIZE")}
    )
    library.commit({"size.py": "from lib.inner.base import BASE\nSIZE = BASE + 2"})
    project.git("submodule", "-q", "update", "--init", "--remote", "--recursive")
    project.git("add", "lib")
    new = project.commit()
    project.git("config", "submodule.recurse", "true")
    for source in (inner, library):
        source.root.rename(source.root.with_suffix(".gone"))
    project.collect("main~2..main")
    assert project.samples_by_commit() == {old: 11, new: 12}
    assert "+ 2" in (project.root / "lib/size.py").read_text()


def test_sparse_checkout_of_the_user_does_not_thin_the_commit(project):
    project.commit({"a/keep": "", "b/train.py": timed_loop()})
    project.git("sparse-checkout", "set", "a")
    project.collect(command="python b/train.py")
    assert not (project.root / "b").exists()


def test_data_folder_that_git_keeps_by_a_placeholder_gets_the_advice_to_link_it(project):
    script = "raise RuntimeError('No input file found in data/imgs, put your images there')"
    project.commit({"train.py": script, "data/imgs/.keep": ""})
    project.write({"data/imgs/a.jpg": ""})
    assert "--link data" in project.collect(status=2).stderr


def test_ignored_data_stops_the_collection_until_it_is_linked(project, tmp_path):
    reads = """
        assert open("data/x/prepare.py").read() == "old" and not os.path.exists("data/x/later.py")
        size = len(open("data/x/train.bin").read() + open("../private/more").read())
    """
    files = {".gitignore": "*.bin", "data/x/prepare.py": "old"}
    project.commit({**files, "train.py": timed_loop(before=reads, samples="size")})
    for _ in range(5):
        project.commit()
    project.commit({"data/x/prepare.py": "new", "data/x/later.py": ""})
    project.write({"data/x/train.bin": "abc", "../private/more": "de"})
    stopped = project.collect("main~6..main~1", status=2).stderr.partition("Stopped")[2]
    assert "data/x/train.bin" in stopped and "--link data" in stopped
    assert len(project.runs()) == 3

    project.write({"pacekeeper.toml": 'link = ["../private"]'})
    project.collect("main~6..main~1", "--link", "data")
    assert list(project.samples_by_commit().values()) == [5] * 5
    assert (project.root / "data/x/train.bin").exists() and (tmp_path / "private/more").exists()


def test_setup_runs_in_each_checkout_and_its_failure_is_stored(project):
    project.commit()
    project.commit({"train.py": timed_loop(before="from built import N", samples="N")})
    good = project.commit({"source": "N = 4"})
    project.write({"pacekeeper.toml": 'setup = "cp source built.py"'})
    project.collect("main~2..main", status=2)
    assert project.samples_by_commit() == {good: 4}
    assert project.runs()[1].measurement.failure.kind == "setup"


def test_environment_is_built_once_for_each_lock_file(project, tmp_path):
    build = (
        f"echo x >> {tmp_path}/builds && python -m venv --without-pip {{env}} && "
        "cp pins.txt $(echo {env}/lib/*/site-packages)/dependency.py"
    )
    project.commit()
    script = timed_loop(before="import dependency", samples="dependency.VERSION")
    shas = [project.commit({"train.py": script, "pins.txt": f"VERSION = {n}"}) for n in (1, 1, 2)]
    project.write({"pacekeeper.toml": f'[environment]\nlock = ["pins.txt"]\nbuild = "{build}"'})
    project.collect("main~3..main")
    project.collect("--repeat", 2)
    assert project.samples_by_commit() == dict(zip(shas, (1, 1, 2), strict=True))
    assert (tmp_path / "builds").read_text() == "x\nx\n"


def test_standard_probe_runs_in_each_commits_own_environment(project):
    # An environment that has only NumPy, and a package whose version the commit pins.
    numpy = Path(importlib.util.find_spec("numpy").origin).parent
    build = (
        "python -m venv --without-pip {env} && site=$(echo {env}/lib/*/site-packages) && "
        f"ln -s {numpy} {numpy}.libs $site && mkdir $site/pinned-$(cat pins.txt).dist-info"
    )
    project.commit()
    shas = [project.commit({"pins.txt": version}) for version in ("1", "2")]
    project.write({"pacekeeper.toml": f'[environment]\nlock = ["pins.txt"]\nbuild = "{build}"'})
    project.collect("main~2..main", "--probe", "mlps", command=None)
    seen = {run.commit.sha: run.measurement.environment.packages for run in project.runs()}
    assert seen == {shas[0]: {"pinned": "1"}, shas[1]: {"pinned": "2"}}


def test_checkpoints_to_an_absolute_path_get_a_warning_before_the_launch(project, tmp_path):
    project.commit({"train.py": timed_loop()})
    said = project.collect(command=f"python train.py --out {tmp_path}").stderr
    assert said.index("{scratch}") < said.index("[1/1]")


@pytest.mark.parametrize(
    ("command", "script", "warns"),
    [
        ("python t.py --output_dir=/runs/a", "", True),
        ("python t.py trainer.default_root_dir=data/runs", "", True),
        ("python t.py", "torch.save(model, '/runs/best.pt')", True),
        ("python t.py", "out_dir = 'data/out'", True),
        ("python t.py", "open('data/x/train.bin', 'wb')", True),
        ("python t.py --out_dir runs", "", True),
        ("python t.py --out {scratch}", "out_dir = 'data/out'", False),
        ("python t.py --data /sets/a --dropout 0.1 --out out", "", False),
        ("python t.py --resume-checkpoint /runs/a", "x = torch.load('/runs/ckpt.pt')", False),
    ],
)
def test_only_writing_outside_the_checkout_is_warned_of(tmp_path, command, script, warns):
    (tmp_path / "t.py").write_text(script)
    (tmp_path / "runs").symlink_to(tmp_path.parent)
    assert bool(overwrite_warnings(command, tmp_path, [tmp_path / "data"])) == warns


def test_setup_that_installs_into_the_users_environment_is_warned_of(project):
    project.commit({"pacekeeper.toml": 'setup = "pip install -e ."'})
    assert "installs into your own environment" in project.collect("--dry-run").stderr


def test_folder_that_the_script_misses_in_its_own_words_gets_advice_until_it_is_linked(project):
    project.commit(
        {"train.py": "assert 0, 'See src/notes. No bin files in data/tok.'", "src/notes/a": ""}
    )
    project.write({"data/tok/a.bin": ""})
    assert "data/tok is not in git" in project.collect(status=2).stderr
    assert "not in git" not in project.collect("--link", "data", status=2).stderr
