"""Run the command in a process that is forked from one which has imported it already.

A fresh interpreter takes up to a second to import git, NumPy and DuckDB, hundreds of times over.
"""

import atexit
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_COMMANDS = ("collect", "compare", "bisect", "changes", "diff", "record", "sql", "import_")
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    ["pacekeeper.app.cli", *(f"pacekeeper.app.commands.{name}" for name in _COMMANDS)]
)


def run(arguments, cwd, env, timeout):
    """As `subprocess.run`, with the output captured as text."""
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, name) for name in ("stdout", "stderr")]
        process = _CONTEXT.Process(target=_main, args=(arguments, cwd, env, outputs))
        process.start()
        process.join(timeout)
        if process.exitcode is None:
            process.kill()
            raise subprocess.TimeoutExpired(arguments, timeout)
        texts = (output.read_text() for output in outputs)
        return subprocess.CompletedProcess(arguments, process.exitcode, *texts)


def _main(arguments, cwd, env, outputs):
    from pacekeeper.app.cli import main

    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    tempfile.tempdir = None
    for number, output in enumerate(outputs, 1):
        with output.open("ab") as file:
            os.dup2(file.fileno(), number)
    try:
        sys.exit(main(arguments))
    finally:
        atexit._run_exitfuncs()
