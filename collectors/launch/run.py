"""Launch a training command with the agent in it, and wait for its steps and its profile."""

import dataclasses
import itertools
import re
import time
from pathlib import Path

from pacekeeper import timer
from pacekeeper.analysis.comparison.compare import is_gpu_bound
from pacekeeper.collectors import agent
from pacekeeper.collectors.hardware.detect import GpuWatch, gpus_for
from pacekeeper.collectors.launch import failures, shell
from pacekeeper.collectors.launch.agent_output import AgentReport, all_done, read_reports
from pacekeeper.collectors.launch.core_watch import CoreWatch
from pacekeeper.collectors.launch.environment import LaunchContext, timed_env
from pacekeeper.collectors.launch.measurement import measurement_from, unless_failed
from pacekeeper.collectors.launch.other_nodes import uses_srun
from pacekeeper.collectors.launch.python_path import keeping_agent
from pacekeeper.collectors.launch.run_builder import without_secrets
from pacekeeper.collectors.launch.untimed import UntimedWatch
from pacekeeper.collectors.launch.workspace import PLACE_VARIABLE, Workspace
from pacekeeper.collectors.ranks.dead_ranks import RankMonitor
from pacekeeper.collectors.traces.launch_profile import with_profile
from pacekeeper.errors import PacekeeperError
from pacekeeper.run import Failure, Measurement

# The fewest steps of a script that justify a second launch, and line-timed steps that need none.
_FEWEST_FOR_PROFILE, _ENOUGH_LINE_STEPS = 10, 10


def trace_path(folder: Path, side: str, probe: str) -> Path:
    """A name for a kept trace that replaces no earlier one. The folder is made."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise PacekeeperError(
            f"Traces cannot be kept in {folder}: {error.strerror}. Give --trace another folder."
        ) from error
    stem = re.sub(r"[^\w.-]+", "-", f"{probe}-{side}")
    endings = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    paths = (folder.resolve() / f"{stem}{ending}.json.gz" for ending in endings)
    return next(path for path in paths if not path.exists())


def measure_command(
    workspace: Workspace,
    context: LaunchContext,
    command: str,
    steps: int,
    timeout: float,
    batch_size: int | None = None,
    may_stop_early: bool = False,
) -> Measurement:
    with workspace.subfolder("scratch") as scratch, workspace.subfolder("reports") as folder:
        env = timed_env(context, workspace.boot, command, scratch, folder)
        env[timer.STEP_LIMIT] = str(steps)
        if may_stop_early:
            env[timer.MAY_STOP_EARLY] = "1"
            env[timer.MOST_SECONDS] = str(context.most_seconds or "")
        watch, monitor = GpuWatch(gpus_for(context.device)), RankMonitor(folder)
        cores = CoreWatch(folder)

        def finished() -> bool:
            done = all_done(folder)
            watch.poll(now=done)
            cores.poll(done)
            return done or monitor.has_failed()

        untimed = UntimedWatch(command, context.folder, env, may_stop=True)
        expanded = keeping_agent(shell.expand(command), context.folder, workspace.boot)
        started = time.time()
        ended = workspace.supervisor.run(
            expanded, context.folder, env, timeout, finished, untimed.gives_up
        )
        reports = read_reports(folder)
        found = measurement_from(reports, watch, context.device, started, steps, batch_size)
        if not is_gpu_bound(found):  # A busy GPU works on while the host waits.
            found = found.with_note(cores.note(reports), "busy cores")
        # Ranks that the launcher itself killed are not failures.
        if ended.status is not None:
            monitor.poll()
        death = monitor.failure(reports, failures.failure_of(ended, timeout))
        full_disk = failures.full_disk(workspace.folder)
    found = untimed.explaining(unless_failed(found, ended, timeout, reports, death))
    if found.failure:
        failure = failures.with_import_advice(found.failure, context.folder)
        failure = dataclasses.replace(failure, message=failure.message + full_disk)
        found = dataclasses.replace(found, failure=failure)
        return without_secrets(
            _with_srun_advice(found, failure, command, workspace), command, context
        )
    if steps and agent.PROFILE_ROOT in env and not failures.failure_of(ended, timeout):
        left = timeout - (time.time() - started)
        found = _profiled_in_second_launch(found, reports[0], workspace, context, command, left)
    if context.trace and not context.trace.exists():
        found = found.with_note(
            "No trace was kept: torch's profiler saw no step after the timed ones."
        )
    return without_secrets(found, command, context)


def _with_srun_advice(
    found: Measurement, failure: Failure, command: str, workspace: Workspace
) -> Measurement:
    if not uses_srun(command) or "couldn't chdir" not in failure.output:
        return found
    message = (
        f"{failure.message}\nA node cannot see the checkout in {workspace.folder.parent}. "
        f"Name a folder that all nodes share in {PLACE_VARIABLE}."
    )
    return dataclasses.replace(found, failure=dataclasses.replace(failure, message=message))


def _profiled_in_second_launch(
    found: Measurement,
    first: AgentReport,
    workspace: Workspace,
    context: LaunchContext,
    command: str,
    timeout: float,
) -> Measurement:
    """If the script ended too soon for a profile, launch it again and profile from the start."""
    watched = len(first.profile.steps)
    script_steps = first.step_count + watched
    has_torch = "torch" in found.environment.software and not first.profile_trouble
    enough = first.traced if has_torch else watched >= _ENOUGH_LINE_STEPS
    if enough or first.complete or script_steps < _FEWEST_FOR_PROFILE:
        return found
    with workspace.subfolder("scratch") as scratch, workspace.subfolder("reports") as folder:
        env = timed_env(context, workspace.boot, command, scratch, folder)
        env[timer.STEP_LIMIT] = str(min(_ENOUGH_LINE_STEPS, script_steps // 10))
        env[agent.SCRIPT_STEPS] = str(script_steps)
        expanded = keeping_agent(shell.expand(command), context.folder, workspace.boot)
        workspace.supervisor.run(expanded, context.folder, env, timeout, lambda: all_done(folder))
        reports = read_reports(folder)
        if not reports:
            return found
        bare = dataclasses.replace(found, profile=None)
        again = with_profile(bare, reports[0])
    note = "The script ended too soon for a profile, so that is from a second launch."
    return again.with_note(note) if again.profile else found
