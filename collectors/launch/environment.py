"""The folder and the environment variables that a launch runs with."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pacekeeper import timer
from pacekeeper.collectors import agent
from pacekeeper.collectors.agent.checks import CODE_ROOT
from pacekeeper.collectors.launch.python_path import BOOT
from pacekeeper.config import Device

# The user's way to switch profiling off for every launch.
PROFILE_SWITCH = "PACEKEEPER_PROFILE"


@dataclass(frozen=True)
class LaunchContext:
    """Where a probe runs: a folder, its variables, and the interpreter for standard probes."""

    folder: Path
    env: Mapping[str, str]
    python: str
    device: Device = "auto"
    # Whether further steps are profiled after the timed ones, and a .json.gz for their trace.
    profile: bool = True
    trace: Path | None = None
    # Where a launch may stop early, steps that vary do so after this many seconds of them.
    most_seconds: float | None = None


def launch_env(context: LaunchContext, boot: Path, scratch: Path) -> dict[str, str]:
    """The context's variables, with the agent on the path and a scratch folder."""
    path = os.pathsep.join(filter(None, [str(boot), context.env.get("PYTHONPATH")]))
    env = {**context.env, "PYTHONPATH": path, BOOT: str(boot), "PACEKEEPER_SCRATCH": str(scratch)}
    if context.device == "cpu":
        env["CUDA_VISIBLE_DEVICES"] = ""
    return env


def _without_side_effects(env: dict[str, str], command: str, scratch: Path) -> dict[str, str]:
    """Keep trackers offline and stop installs. The user's values win, except for output paths."""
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
    # Only comet_ml.start() can be put offline. The older Experiment() would upload.
    if "COMET_START_ONLINE" not in env:
        defaults["COMET_AUTO_LOG_DISABLE"] = "1"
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


def profiling_allowed(env: Mapping[str, str]) -> bool:
    return env.get(PROFILE_SWITCH, "").lower() not in timer.OFF_VALUES


def timed_env(
    context: LaunchContext, boot: Path, command: str, scratch: Path, reports: Path
) -> dict[str, str]:
    """The variables of a launch whose timers report into `reports`."""
    env = _without_side_effects(launch_env(context, boot, scratch), command, scratch)
    env[timer.OUTPUT] = str(reports)
    # Where the launcher is itself a task of srun, its launch is not one of that step's ranks.
    env.pop("SLURM_STEP_NUM_TASKS", None)
    redirect = json.loads(env.get(agent.REDIRECT, "{}"))
    if (context.profile or redirect) and profiling_allowed(env):
        env[CODE_ROOT] = redirect.get("checkout") or str(context.folder.resolve())
    if context.profile and profiling_allowed(env):
        env[agent.PROFILE_ROOT] = env[CODE_ROOT]
        if context.trace:
            env[agent.TRACE] = str(context.trace)
    return env
