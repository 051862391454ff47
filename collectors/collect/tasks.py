"""Run a task in a checkout: adapt its command, build its run, and explain a missing file."""

import dataclasses
import os
import re
import shlex
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from pacekeeper.collectors.checkout.write import CheckoutError
from pacekeeper.collectors.collect.plan import Task, conditions_to_store
from pacekeeper.collectors.launch import failures
from pacekeeper.collectors.launch.environment import LaunchContext
from pacekeeper.collectors.launch.run_builder import new_run
from pacekeeper.config import Config
from pacekeeper.run import Failure, Machine, Measurement, Run
from pacekeeper.storage.git.repository import Repository


def command_in_checkout(
    task: Task, context: LaunchContext, root: Path
) -> tuple[LaunchContext, str]:
    """The folder and the command of a task, in the checkout that `context` is."""
    checkout, folder = context.folder, task.probe.folder
    if not (checkout / folder).is_dir():
        raise CheckoutError(f"This commit has no folder {folder}, where the command is to run.")

    def move(match: re.Match[str]) -> str:
        """Scripts named by absolute paths come from the commit; `.venv/bin/python` does not."""
        path = Path(os.path.normpath(root / folder / match[0]))
        if not path.is_relative_to(root):
            return match[0]
        twin = checkout / path.relative_to(root)
        if match[0].startswith("/"):
            return shlex.quote(str(twin)) if twin.is_file() else match[0]
        tool = path.parent.name == "bin" and path.exists() and not twin.exists()
        return shlex.quote(str(path)) if tool else match[0]

    command = re.sub(r"(?<![^\s=])[\w.@+-]*/[\w./@+-]+(?!\S)", move, task.command)
    return dataclasses.replace(context, folder=checkout / folder), command


def run_of(
    task: Task,
    found: Measurement,
    started: datetime,
    machine: Machine,
    config: Config,
    remote: str | None,
) -> Run:
    run = new_run(
        probe=task.probe.name,
        kind=task.probe.kind,
        command=task.command,
        definition=task.definition,
        commit=task.commit,
        machine=machine,
        started=started,
        measurement=found,
        origin="collect",
        attempt=task.attempt,
        asked_steps=task.probe.steps if task.command else None,
        remote=remote,
        other_commands=f"{config.setup} {config.environment and config.environment.build}",
        variables=task.variant.env,
    )
    return dataclasses.replace(
        run,
        steps_fixed=task.probe.steps_fixed,
        options=task.probe.options(config),
        conditions=conditions_to_store(task, found.environment),
    )


def link_advice(
    task: Task, failure: Failure, checkout: Path, repository: Repository, linked: Sequence[str]
) -> str | None:
    """If a launch missed a file that the user has, how to link it into checkouts."""

    def from_root(name: str) -> str:
        return os.path.relpath(checkout / task.probe.folder / name, checkout)

    def is_left_behind(path: str) -> bool:
        brought = any(map(Path(path).is_relative_to, ("..", *linked)))
        if brought or not os.path.exists(repository.root / path):
            return False
        # Not `is_tracked`, which does not look into submodules.
        inside = (Path(f) for f in repository.tracked_files() if Path(f).is_relative_to(path))
        # Git keeps a folder for data only if it has a file, such as .gitkeep.
        return all(file.name.startswith(".") and file != Path(path) for file in inside)

    # A script may also say in its own words that a folder is empty.
    named = filter(is_left_behind, map(from_root, failures.named_paths(failure)))
    missing = failures.missing_file(failure)
    path = from_root(missing) if missing else next(named, None)
    if not path or not os.path.exists(repository.root / path):
        return None
    if path in repository.tracked_files():
        return f"{path} came later. A probe can give an `older` command for earlier commits."
    parts = Path(path).parts
    link = Path(*parts[: parts.count("..") + 1])
    return (
        f"{path} is not in git, so a checkout lacks it. Bring it in with `--link {link}`, "
        f'or with link = ["{link}"] in pacekeeper.toml.'
    )
