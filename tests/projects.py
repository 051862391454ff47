"""Real git repositories for tests, and the real command line to run in them."""

import json
import os
import signal
import subprocess
import sys
import textwrap
import time
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil

import forked
from pacekeeper.history import Sighting
from pacekeeper.metrics import METRICS
from pacekeeper.run import Commit, Environment, Machine, Measurement, Result, Run, Workload
from pacekeeper.storage.journal.files import Journal

PACEKEEPER = [sys.executable, "-m", "pacekeeper.app"]
NASTY_SUBJECT = "a||b `tick` ![](http://127.0.0.1:9/x.png) @all [red] <b>x</b> *y*"


def timed_loop(samples="8", before="", body="pass", steps="10**9"):
    """A script that needs no torch, so it starts at once. Its sample count tells what ran."""
    return "\n".join(
        [
            "import os, sys, time",
            "from pacekeeper.timer import StepTimer",
            textwrap.dedent(before),
            "timer = StepTimer()",
            f"for step in range({steps}):",
            "    time.sleep(0.001)",
            textwrap.indent(textwrap.dedent(body), "    "),
            f"    timer.step(samples={samples})",
            "",
        ]
    )


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)


def heed_sigint():
    """For `preexec_fn`. A shell's background job, which the tests may be, ignores SIGINT."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def gpu_neighbours():
    """The tests' own process is another user of the GPU, once a test has computed in it."""
    return int("torch" in sys.modules and sys.modules["torch"].cuda.is_initialized())


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Project:
    def __init__(self, root, init=True):
        self.root = Path(root)
        self.store = self.root / ".pacekeeper"
        if init:
            self.root.mkdir(parents=True)
            self.git("init", "-q", "-b", "main")

    def git(self, *arguments, **env):
        command = ["git", "-c", "protocol.file.allow=always", *map(str, arguments)]
        env = {**os.environ, **env}
        return subprocess.check_output(command, cwd=self.root, text=True, env=env).strip()

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)

    def commit(self, files=None, subject="Change", **env):
        self.write(files or {})
        if files:
            self.git("add", "--", *files)
        self.git("commit", "-q", "--allow-empty", "-m", subject, **env)
        return self.git("rev-parse", "HEAD")

    def run(self, *arguments, status=0, cwd=".", **env):
        words = list(map(str, arguments))
        options = {"cwd": self.root / cwd, "env": {**os.environ, **env}, "timeout": 400}
        # A variable may matter to the interpreter's start, or to an import.
        if env:
            done = subprocess.run([*PACEKEEPER, *words], capture_output=True, text=True, **options)
        else:
            done = forked.run(words, **options)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def start(self, *arguments, **options):
        return subprocess.Popen([*PACEKEEPER, *map(str, arguments)], cwd=self.root, **options)

    def collect(self, *arguments, command="python train.py", steps=5, **options):
        own = ["--", *command.split()] if command else []
        return self.run(
            "collect",
            "--no-control",
            "--no-follow-up",
            "--steps",
            steps,
            *arguments,
            *own,
            **options,
        )

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json").stdout)

    def runs(self):
        journal = Journal(self.store)
        runs = [run for name in journal.names() for run in journal.read(name).runs]
        return sorted(runs, key=lambda run: run.started)

    def only_run(self):
        (run,) = self.runs()
        return run

    def samples_by_commit(self):
        good = [run for run in self.runs() if not run.measurement.failure]
        return {run.commit.sha: run.measurement.workload.samples for run in good}


def figures(measurement):
    return {result.metric: result.value for result in measurement.results}


START = datetime(2026, 1, 1, tzinfo=UTC)


def made_up_commit(index, subject=None):
    def sha(number):
        return uuid.uuid5(uuid.NAMESPACE_OID, str(number)).hex + "0" * 8

    return Commit(sha(index), (sha(index - 1),), subject or f"Commit {index}", START)


def made_up_run(commit, values, machine="box", params=None, later=0, **fields):
    """For tests of storing and showing. `values` maps metrics to numbers."""
    results = tuple(
        Result(metric, METRICS[metric].unit, value, (value,), params or {})
        for metric, value in values.items()
    )
    measurement = Measurement(
        results,
        workload=fields.pop("workload", Workload("model input", (8, 16), 100, 1, 8)),
        environment=fields.pop("environment", Environment()),
        failure=fields.pop("failure", None),
    )
    defaults = {"probe": "train", "kind": "project", "command": "train", "definition": "d"}
    return Run(
        id=uuid.uuid4().hex[:16],
        commit=commit,
        machine=Machine(machine, "a CPU", 2**34),
        started=START + timedelta(seconds=later),
        seconds=1.0,
        measurement=measurement,
        **{**defaults, **fields},
    )


def store_line(store, commits, runs):
    journal = Journal(store)
    newest_first = tuple(commit.sha for commit in reversed(commits))
    journal.add_sighting(Sighting("main", datetime.now(UTC), newest_first, True, True))
    for run in runs:
        journal.add_run(run)
