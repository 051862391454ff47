"""Run a command with its output captured, and end it with everything that it started."""

import contextlib
import os
import re
import selectors
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import psutil

# Every process of a launch inherits this variable, so even a daemon can be found again.
MARK = "PACEKEEPER_LAUNCH"
_POLL_SECONDS = 0.02
_KEPT_BYTES = 32_000
_KEPT_LINES = 60
# These free their clients' shared memory and leave, if they get the time.
_JANITORS = ("multiprocessing.resource_tracker", "torch_shm_manager")
_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")


@dataclass(frozen=True)
class Exit:
    # None where the command was still running: it had finished its work, or timed out.
    status: int | None
    timed_out: bool
    output: str


class Supervisor:
    """Runs commands one at a time. `announce` learns what to end if this process is killed."""

    def __init__(self, announce: Callable[[str], None], echo: bool = False) -> None:
        self._announce, self._echo = announce, echo

    def run(
        self,
        command: str,
        cwd: Path,
        env: Mapping[str, str],
        timeout: float,
        finished: Callable[[], bool] = bool,
    ) -> Exit:
        mark, deadline = uuid.uuid4().hex, time.monotonic() + timeout
        self._announce(f"{mark} 0")
        # A session of its own also leaves it no terminal to ask for a password on.
        process = subprocess.Popen(
            ["/bin/sh", "-c", command],
            cwd=cwd,
            env={**env, MARK: mark, "PWD": str(cwd)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        assert process.stdout
        tail, timed_out = bytearray(), False
        with process, selectors.DefaultSelector() as selector:
            try:
                self._announce(f"{mark} {process.pid}")
                selector.register(process.stdout, selectors.EVENT_READ)
                while (status := process.poll()) is None and not finished():
                    if timed_out := time.monotonic() > deadline:
                        break
                    self._drain(selector, tail, _POLL_SECONDS)
            finally:
                end_all(mark, process.pid)
                self._announce("")
            while self._drain(selector, tail, 0):
                pass
        return Exit(status, timed_out, _readable(tail))

    def _drain(self, selector: selectors.BaseSelector, tail: bytearray, wait: float) -> bool:
        for key, _ in selector.select(wait):
            data = os.read(key.fd, 1 << 16)
            if not data:
                selector.unregister(key.fileobj)
            tail += data
            del tail[:-_KEPT_BYTES]
            if self._echo:
                sys.stderr.buffer.write(data)
                sys.stderr.buffer.flush()
            return bool(data)
        return False


def _readable(tail: bytearray) -> str:
    lines = _ESCAPES.sub("", tail.decode(errors="replace")).split("\n")
    # The first line of a full buffer is cut, and the half of a secret would not be recognised.
    lines = lines[1:] if len(tail) == _KEPT_BYTES else lines
    # A progress bar redraws its line; the last drawing is what a terminal would show.
    shown = [line.rstrip("\r").rpartition("\r")[2].rstrip() for line in lines]
    return "\n".join([line for line in shown if line][-_KEPT_LINES:])


def end_all(mark: str, session: int) -> None:
    """Kill a launch's processes, and wait until they have let go of the GPU.

    Not SIGTERM: trainers answer that by saving a checkpoint, or by asking Slurm for a new job.
    """
    start = time.monotonic()
    known: set[psutil.Process] = set()
    while time.monotonic() - start < 30:
        known = {process for process in known if _alive(process)} or _members(mark, session)
        if not known:
            return
        for process in known:
            with contextlib.suppress(psutil.Error):
                janitor = any(name in " ".join(process.cmdline()) for name in _JANITORS)
                if not janitor or time.monotonic() - start > 1:
                    process.kill()
        time.sleep(0.005)


def _alive(process: psutil.Process) -> bool:
    try:
        # A zombie's other threads may still be taking its CUDA context down.
        dead = process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
        return process.is_running() and not dead
    except psutil.Error:
        return False


def _members(mark: str, session: int) -> set[psutil.Process]:
    members, user = set(), os.getuid()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            in_session = session and os.getsid(process.pid) == session
            if process.uids().real == user and (in_session or process.environ().get(MARK) == mark):
                members |= {process, *process.children(recursive=True)}
    return {process for process in members if _alive(process)}
