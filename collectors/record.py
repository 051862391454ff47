"""Time a whole run in place: the user's folder, terminal and trackers, and no stopping."""

import contextlib
import dataclasses
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from pacekeeper import timer
from pacekeeper.collectors import failures, shell
from pacekeeper.collectors.hardware import GpuWatch, gpus_for
from pacekeeper.collectors.launch import Site, launch_env, measurement_from
from pacekeeper.collectors.reports import read_reports
from pacekeeper.collectors.workspace import lay_out_agent
from pacekeeper.errors import PacekeeperError
from pacekeeper.run import Failure, Measurement

# A whole run and its first steps differ, so each has its own series.
WHOLE_RUN = {"mode": "whole run"}
_PASSED_ON = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


def record(
    arguments: Sequence[str], site: Site, folder: Path, batch_size: int | None
) -> tuple[Measurement, int]:
    """The measurement and the command's exit status. `folder` is for the agent and its reports."""
    env = launch_env(site, lay_out_agent(folder / "boot"), folder) | {timer.OUTPUT: str(folder)}
    env.pop(timer.STEP_LIMIT, None)
    watch, started = GpuWatch(gpus_for(site.device)), time.time()
    if shell.is_text(arguments):
        arguments = ["/bin/sh", "-c", arguments[0]]
    elif "=" in arguments[0]:
        arguments = ["env", *arguments]
    arguments = [word.replace("{scratch}", str(folder)) for word in arguments]
    try:
        process = subprocess.Popen(arguments, cwd=site.folder, env=env, close_fds=False)
    except OSError as error:
        raise PacekeeperError(
            f"{arguments[0]} cannot be started: {error.strerror}. Check the command after --."
        ) from error
    with _passing_signals_to(process):
        while process.poll() is None:
            watch.poll()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.25)
        found = measurement_from(
            read_reports(folder), watch, site.device, started, None, batch_size
        )

    results = [dataclasses.replace(r, params={**r.params, **WHOLE_RUN}) for r in found.results]
    found = dataclasses.replace(found, results=tuple(results))
    if status := process.returncode:
        ending = f"{failures.describe_status(status)}."
        if found.failure:
            found = dataclasses.replace(found, failure=Failure("crash", ending))
        else:
            found = dataclasses.replace(
                found, notes=(*found.notes, f"{ending} Its steps are kept.")
            )
    return found, status


@contextlib.contextmanager
def _passing_signals_to(process: subprocess.Popen[bytes]) -> Iterator[None]:
    """The script decides how it ends, and its steps are stored afterwards.

    A terminal or a scheduler signals the script itself too, and a second signal would break into
    its last checkpoint. An idle witness tells the cases apart: it dies only of a signal to all.
    """

    def start_witness() -> subprocess.Popen[bytes]:
        return subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)

    def pass_on(number: int, _: object) -> None:
        try:
            witnesses[-1].wait(0.2)
            witnesses.append(start_witness())
        except subprocess.TimeoutExpired:
            process.send_signal(number)

    before = {number: signal.signal(number, pass_on) for number in _PASSED_ON}
    witnesses = [start_witness()]
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        for witness in witnesses:
            witness.communicate()
