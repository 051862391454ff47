"""Set up a checkout with locked versions, then run the demo or the checks.

python3 dev.py demo [ARGS]   measure a small repository and open the dashboard
python3 dev.py test [ARGS]   ruff, mypy, import-linter, then pytest with ARGS
python3 dev.py lint          the same without pytest
python3 dev.py setup         only install what the checks need
python3 dev.py lock          rewrite requirements.lock from what .venv holds
"""

import hashlib
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
LOCK = ROOT / "requirements.lock"
SUBPACKAGES = ("analysis", "app", "collectors", "storage")


def call(program: str, *args: str, **env: str) -> None:
    command = [str(VENV / "bin" / program), *args]
    status = subprocess.call(command, cwd=ROOT, env={**os.environ, **env})
    if status:
        sys.exit(status)


def install(target: str) -> None:
    """Install `target` into .venv, unless it is there with today's lock."""
    wanted = hashlib.sha256(LOCK.read_bytes() + (ROOT / "pyproject.toml").read_bytes())
    wanted.update(f"{ROOT} {target}".encode())
    stamp = VENV / f"installed-{wanted.hexdigest()[:16]}"
    if stamp.exists():
        return
    print("Setting up .venv; the first time takes a few minutes.", file=sys.stderr)
    if not (VENV / "bin" / "pip").exists() and subprocess.call(
        [sys.executable, "-m", "venv", VENV]
    ):
        sys.exit("Python could not make .venv. On Debian and Ubuntu, install python3-venv.")
    pip = ("python", "-m", "pip", "install", "--quiet", "--no-compile")
    if target != ".":
        # The checks need the whole lock, and one pip unpacks on one core.
        pins = LOCK.read_text().splitlines()[1:]
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda part: call(*pip, "--no-deps", *pins[part::3]), range(3)))
    call(*pip, "-c", str(LOCK), "-e", target)
    stamp.touch()


def link_typing_tree() -> None:
    """Lay the folders out as they are installed, for tools that do not read `package-dir`."""
    package = ROOT / ".typing" / "pacekeeper"
    shutil.rmtree(package, ignore_errors=True)
    package.mkdir(parents=True)
    for source in [*(ROOT / "core").glob("*.py"), *(ROOT / name for name in SUBPACKAGES)]:
        (package / source.name).symlink_to(os.path.relpath(source, package))


def lint() -> None:
    link_typing_tree()
    call("ruff", "check", ".")
    call("ruff", "format", "--check", ".")
    call("mypy", "--num-workers", "2")
    call("lint-imports", "--no-cache", PYTHONPATH=str(ROOT / ".typing"))


def lock() -> None:
    freeze = [str(VENV / "bin" / "python"), "-m", "pip", "freeze", "--exclude-editable"]
    # Without its local tag (+cpu), a pin fits both the CPU and the CUDA build of torch.
    pins = [line.split("+")[0] for line in subprocess.check_output(freeze, text=True).split()]
    header = "# Versions for the demo and the tests. Written by `python3 dev.py lock`."
    LOCK.write_text("\n".join([header, *pins, ""]))


def main(task: str = "", *args: str) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"Pacekeeper needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    # Compiling all of .venv takes minutes, so each module is compiled when it is first imported.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if task == "demo":
        install(".")
        program = VENV / "bin" / "pacekeeper"
        os.execv(program, [str(program), "demo", *args])
    elif task in ("test", "lint"):
        install(".[dev]")
        lint()
        if task == "test":
            call("python", "-m", "compileall", "-q", "core", "collectors")
            # More workers than a small runner has cores, since many tests wait for a process.
            call("pytest", "-n", "3", "--dist", "loadfile", *args)
    elif task == "setup":
        install(".[dev]")
    elif task == "lock":
        lock()
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])
