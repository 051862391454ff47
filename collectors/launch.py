"""Launch a training command with the agent in it, and turn its reports into a measurement."""

import dataclasses
import itertools
import json
import os
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from pacekeeper import timer
from pacekeeper.analysis.training import Timing
from pacekeeper.collectors import agent, failures, shell
from pacekeeper.collectors.hardware import GpuWatch, gpus_for, system_software
from pacekeeper.collectors.processes import Exit
from pacekeeper.collectors.ranks.deaths import Deaths
from pacekeeper.collectors.ranks.merging import job_of, one_for_each_rank
from pacekeeper.collectors.reports import Report, all_done, read_reports
from pacekeeper.collectors.traces.launched import NO_PROFILE, profile_from
from pacekeeper.collectors.workspace import PLACE_VARIABLE, Workspace, uses_srun
from pacekeeper.config import Device
from pacekeeper.errors import PacekeeperError
from pacekeeper.run import Environment, Failure, Measurement, Params, Result
from pacekeeper.units import counted

# The user's way to switch profiling off for every launch.
PROFILE_SWITCH = "PACEKEEPER_PROFILE"
# In steps: a script that is worth a second launch, and a watch that needs none.
_FEWEST_FOR_PROFILE, _ENOUGH_WATCHED = 10, 10


@dataclass(frozen=True)
class Site:
    """Where a probe runs: a folder, its variables, and the interpreter for standard probes."""

    folder: Path
    env: Mapping[str, str]
    python: str
    device: Device = "auto"
    # Whether further steps are profiled after the timed ones, and a .json.gz for their trace.
    profile: bool = True
    trace: Path | None = None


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


def launch_env(site: Site, boot: Path, scratch: Path) -> dict[str, str]:
    """The site's variables, with the agent on the path and a scratch folder."""
    path = os.pathsep.join(filter(None, [str(boot), site.env.get("PYTHONPATH")]))
    env = {**site.env, "PYTHONPATH": path, "PACEKEEPER_SCRATCH": str(scratch)}
    if site.device == "cpu":
        env["CUDA_VISIBLE_DEVICES"] = ""
    return env


def _harmless(env: dict[str, str], command: str, scratch: Path) -> dict[str, str]:
    """Keep trackers offline and installers idle. What the user has set stays, but for addresses."""
    defaults = {
        "WANDB_MODE": "offline",
        "NEPTUNE_MODE": "offline",
        "SWANLAB_MODE": "offline",
        "CLEARML_OFFLINE_MODE": "1",
        "COMET_START_ONLINE": "0",
        "YOLO_AUTOINSTALL": "false",
        "YOLOv5_AUTOINSTALL": "false",
        "PYTHONUNBUFFERED": "1",
        "SLURM_KILL_BAD_EXIT": "1",
    }
    # An old commit's script must not put its old requirements into today's environment.
    if not re.search(r"\bpip[\d.]* +install\b", command):
        defaults["PIP_DRY_RUN"] = "1"
    if "UV_PROJECT_ENVIRONMENT" in env or "--active" in command:
        defaults["UV_NO_SYNC"] = "1"
    addresses = {
        "WANDB_DIR": str(scratch),
        "COMET_OFFLINE_DIRECTORY": str(scratch),
        "MLFLOW_TRACKING_URI": f"sqlite:///{scratch}/mlflow.db",
    }
    return defaults | env | addresses


def timed_env(site: Site, boot: Path, command: str, scratch: Path, reports: Path) -> dict[str, str]:
    """The variables of a launch whose timers report into `reports`."""
    env = _harmless(launch_env(site, boot, scratch), command, scratch)
    env[timer.OUTPUT] = str(reports)
    # Where the launcher is itself a task of srun, its launch is not one of that step's ranks.
    env.pop("SLURM_STEP_NUM_TASKS", None)
    if site.profile and env.get(PROFILE_SWITCH, "").lower() not in ("off", "0", "false", "no"):
        redirect = json.loads(env.get(agent.REDIRECT, "{}"))
        env[agent.PROFILE_ROOT] = redirect.get("checkout") or str(site.folder.resolve())
        if site.trace:
            env[agent.TRACE] = str(site.trace)
    return env


def measure_command(
    workspace: Workspace,
    site: Site,
    command: str,
    steps: int,
    timeout: float,
    batch_size: int | None = None,
) -> Measurement:
    with workspace.subfolder("scratch") as scratch, workspace.subfolder("reports") as folder:
        env = timed_env(site, workspace.boot, command, scratch, folder)
        env[timer.STEP_LIMIT] = str(steps)
        watch, deaths = GpuWatch(gpus_for(site.device)), Deaths(folder)

        def finished() -> bool:
            done = all_done(folder)
            watch.poll(now=done)
            return done or deaths.is_doomed()

        started = time.time()
        ended = workspace.supervisor.run(shell.expand(command), site.folder, env, timeout, finished)
        reports = read_reports(folder)
        found = measurement_from(reports, watch, site.device, started, steps, batch_size)
        # Ranks that were ended from here did not die.
        if ended.status is not None:
            deaths.look()
        death = deaths.failure(reports, failures.failure_of(ended, timeout))
    found = unless_failed(found, ended, timeout, reports, death)
    if found.failure:
        return _with_srun_advice(found, found.failure, command, workspace)
    if steps and agent.PROFILE_ROOT in env and not failures.failure_of(ended, timeout):
        left = timeout - (time.time() - started)
        found = _profiled_anew(found, reports[0], workspace, site, command, left)
    if site.trace and not site.trace.exists():
        found = _noted(
            found, "No trace was kept: torch's profiler saw no step after the timed ones."
        )
    return found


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


def _profiled_anew(
    found: Measurement,
    first: Report,
    workspace: Workspace,
    site: Site,
    command: str,
    timeout: float,
) -> Measurement:
    """Where the script ended too soon for a profile, a second launch begins with one."""
    watched = len(first.fields.get("profile", {}).get("steps", ()))
    script_steps = first.step_count + watched
    has_torch = "torch" in found.environment.software and not first.fields.get("profile_trouble")
    enough = first.fields.get("traced") if has_torch else watched >= _ENOUGH_WATCHED
    if enough or first.fields.get("complete") or script_steps < _FEWEST_FOR_PROFILE:
        return found
    with workspace.subfolder("scratch") as scratch, workspace.subfolder("reports") as folder:
        env = timed_env(site, workspace.boot, command, scratch, folder)
        env[timer.STEP_LIMIT] = str(min(_ENOUGH_WATCHED, script_steps // 10))
        env[agent.SCRIPT_STEPS] = str(script_steps)
        expanded = shell.expand(command)
        workspace.supervisor.run(expanded, site.folder, env, timeout, lambda: all_done(folder))
        reports = read_reports(folder)
        profile, notes = (
            profile_from(reports[0], _mean_step(found.results)) if reports else (None, [])
        )
    if profile is None:
        return found
    kept = [note for note in found.notes if not note.startswith(NO_PROFILE)]
    again = "The script ended too soon for a profile, so that is from a second launch."
    return dataclasses.replace(
        found, profile=profile, notes=(*dict.fromkeys([*kept, again, *notes]),)
    )


def _mean_step(results: Sequence[Result]) -> float:
    return fmean(next(result.samples for result in results if result.metric == "step_time"))


def _noted(found: Measurement, note: str) -> Measurement:
    return dataclasses.replace(found, notes=(*found.notes, note))


def unless_failed(
    found: Measurement,
    ended: Exit,
    timeout: float,
    reports: Sequence[Report] = (),
    death: Failure | None = None,
) -> Measurement:
    """`reports` tell whether the timed steps were in by then, which a later crash leaves good."""
    failure = death or failures.failure_of(ended, timeout)
    ranks = [report.fields for report in one_for_each_rank(reports)]
    timed = all(rank.get("timed") or (len(ranks) > 1 and rank.get("complete")) for rank in ranks)
    if failure and not found.failure and ranks and timed:
        return _noted(found, f"The launch failed ({failure.kind}) after its timed steps.")
    failure = failure or found.failure
    if failure:
        failure = dataclasses.replace(failure, output=ended.output)
        return Measurement(environment=found.environment, failure=failure)
    return found


def environment_from(facts: Mapping[str, Any], gpu_state: Params, device: Device) -> Environment:
    """`facts` are those of `agent.facts.describe`."""
    return Environment(
        software={**system_software(gpus_for(device)), **facts.get("software", {})},
        packages=facts.get("packages", {}),
        settings=facts.get("settings", {}),
        gpu=gpu_state,
    )


def measurement_from(
    reports: Sequence[Report],
    watch: GpuWatch,
    device: Device,
    started: float,
    steps: int | None,
    batch_size: int | None,
) -> Measurement:
    fields = reports[0].fields if reports else {}
    facts = fields.get("facts", {})
    on_gpu = {report.fields["pid"] for report in reports if report.fields["clock"] != "host"}
    gpu_state = watch.summary(fields.get("first_step_at", started), len(on_gpu))
    environment = environment_from(facts, gpu_state, device)
    job = reports and job_of(reports, _timing(fields, steps, batch_size))
    if not job:
        return Measurement(environment=environment, failure=Failure("no steps", failures.NO_STEPS))
    if failure := _wrong_thing_measured(fields, device):
        return Measurement(environment=environment, failure=failure)

    training = job.training
    results = (
        *training.results,
        Result("peak_memory", "B", job.peak_memory),
        Result("time_to_first_step", "s", job.first_step_at - started),
    )
    profile, profile_notes = profile_from(reports[0], _mean_step(results))
    return Measurement(
        results=tuple(dataclasses.replace(result, params=job.params) for result in results),
        steps=training.steps,
        workload=training.workload,
        environment=environment,
        notes=(*training.notes, *_notes(reports, environment), *profile_notes),
        profile=profile,
        ranks=job.ranks,
    )


def _timing(fields: Mapping[str, Any], steps: int | None, batch_size: int | None) -> Timing:
    workload = fields.get("facts", {}).get("workload", {})
    shape = workload.get("input_shape")
    return Timing(
        warmup=fields.get("warmup", 0),
        clock=fields["clock"],
        explicit=fields["explicit"],
        limit=steps,
        batch_size=batch_size,
        input_shape=None if shape is None else tuple(shape),
        parameters=workload.get("parameters") or None,
        repeats_forward=workload.get("repeats_forward", False),
        loader_batch_size=fields.get("facts", {}).get("settings", {}).get("loader_batch_size"),
    )


def _wrong_thing_measured(fields: Mapping[str, Any], device: Device) -> Failure | None:
    if foreign := fields.get("facts", {}).get("foreign"):
        return Failure(
            "foreign code",
            f"{foreign[0]} was run from the working tree, so this was not the commit's code. "
            "Name the project's files by relative paths, and untracked ones in `link`.",
        )
    if device == "cuda" and fields["clock"] == "host":
        return Failure(
            "no gpu",
            "A GPU was asked for, and the script trained without one. Check that its torch is a "
            "CUDA build, or leave out --device cuda.",
        )
    return None


def _notes(reports: Sequence[Report], environment: Environment) -> list[str]:
    fields, notes = reports[0].fields, []
    peers = sum(report.fields["explicit"] == fields["explicit"] for report in reports)
    if peers > fields["world_size"]:
        notes.append(f"{peers} loops were timed. The figures are those of the longest.")
    if fields["clock"] == "host":
        notes.append("No CUDA GPU was used: times are the host clock's, memory is the process's.")
    return notes + sharing_notes(environment)


def sharing_notes(environment: Environment) -> list[str]:
    others = int(environment.gpu.get("other_processes", 0))
    return [f"The GPU was shared with {counted(others, 'other program')}."] if others else []
