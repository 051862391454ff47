"""Pacekeeper installed outside its checkout, as a user has it."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from projects import Project, timed_loop

ROOT = Path(__file__).parent.parent
FOLDERS = ("analysis", "app", "collectors", "core", "storage")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository with the working tree's files, where a build may leave what it likes."""
    copy = Project(tmp_path_factory.mktemp("install") / "source")
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, copy.root / folder, ignore=shutil.ignore_patterns("*.pyc"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, copy.root)
    copy.git("add", ".")
    copy.commit()
    return copy


@pytest.mark.parametrize("origin", ["wheel", "git URL"])
def test_installed_package_is_whole_and_measures(source, project, tmp_path, origin):
    target = f"git+{source.root.as_uri()}"
    if origin == "wheel":
        build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path]
        subprocess.run([*build, source.root], check=True, capture_output=True)
        (target,) = tmp_path.glob("*.whl")
    venv.create(tmp_path / "env", symlinks=True)
    site = Path(sysconfig.get_path("purelib", vars={"base": str(tmp_path / "env")}))
    # The dependencies are borrowed. A folder that a .pth file names has its own .pth files ignored,
    # so the editable install stays out.
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    python = tmp_path / "env" / "bin" / "python"
    pip = [python, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([*pip, "--ignore-installed", target], check=True)

    for name in source.git("ls-files", *FOLDERS).splitlines():
        assert (site / "pacekeeper" / name.removeprefix("core/")).exists(), name

    def pacekeeper(*arguments):
        command = [tmp_path / "env" / "bin" / "pacekeeper", *arguments]
        return subprocess.check_output(command, cwd=project.root, text=True)

    project.commit({"train.py": timed_loop(samples=7)})
    pacekeeper("collect", "--no-control", "--", "python", "train.py")
    assert pacekeeper("sql", "SELECT samples_per_step FROM runs").split()[-1] == "7"
