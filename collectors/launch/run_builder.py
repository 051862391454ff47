"""Build a run from a measurement. Every run passes through here, which masks its secrets."""

import dataclasses
import functools
import os
import uuid
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import Any, Literal, TypeVar

from pacekeeper.collectors.hardware.detect import as_used
from pacekeeper.collectors.launch import failures
from pacekeeper.collectors.launch.environment import LaunchContext
from pacekeeper.collectors.launch.shell_scripts import with_scripts
from pacekeeper.profile import InnerLine, Line
from pacekeeper.redaction import Redactor, redact_source
from pacekeeper.run import Commit, Machine, Measurement, Origin, Run
from pacekeeper.storage.journal.files import Journal

_Value = TypeVar("_Value")


class Cleaner:
    """Takes the secrets of the environment, and of `commands`, out of texts."""

    def __init__(self, commands: str = "", variables: Iterable[tuple[str, str]] = ()) -> None:
        self._redactor = Redactor({**os.environ, **dict(variables)}, commands)
        self._masked = functools.cache(self._redactor)

    def __call__(self, text: str) -> str:
        # Bytes that are not UTF-8 reach Python as surrogates, which JSON cannot hold.
        return self._masked(text).encode(errors="replace").decode()

    def all_texts(self, value: _Value) -> _Value:
        """Of a frozen value."""
        cleaned: _Value = _cleaned(value, self)
        return cleaned

    def measurement(self, found: Measurement) -> Measurement:
        settings = {
            name: self(self._redactor.variable(name, value)) if isinstance(value, str) else value
            for name, value in found.environment.settings.items()
        }
        if failure := found.failure:
            message, output = self(failure.message), self(failure.output)
            failure = dataclasses.replace(failure, message=message, output=output)
        return dataclasses.replace(
            found,
            environment=dataclasses.replace(found.environment, settings=settings),
            failure=failure,
            notes=tuple(map(self, found.notes)),
            notes_by_kind={kind: self(note) for kind, note in found.notes_by_kind.items()},
            switched=_cleaned(found.switched, self),
            memory=_cleaned(found.memory, self),
            profile=found.profile and _cleaned(found.profile, self),
        )


def without_secrets(found: Measurement, command: str, context: LaunchContext) -> Measurement:
    """Mask the secrets that only a launch shows: in its checkout's scripts, and in its output."""
    texts = with_scripts(command, context.folder)
    if found.failure:
        texts += f"\n{found.failure.output}"
    return found if texts == command else Cleaner(texts, context.env.items()).measurement(found)


def new_run(
    *,
    probe: str,
    kind: Literal["project", "standard"],
    command: str,
    definition: str,
    commit: Commit | None,
    machine: Machine,
    started: datetime,
    measurement: Measurement,
    origin: Origin,
    attempt: str = "",
    asked_steps: int | None = None,
    remote: str | None = None,
    in_series: bool = True,
    other_commands: str = "",
    variables: Iterable[tuple[str, str]] = (),
) -> Run:
    """`other_commands` are those that ran before it, whose secrets its output may repeat."""
    clean = Cleaner(f"{command}\n{other_commands}\n{remote}", variables)
    machine, measurement = as_used(machine, measurement)
    seconds = measurement.profile.packages if measurement.profile else {}
    timed = dataclasses.replace(measurement.environment, package_seconds=seconds)
    return Run(
        id=uuid.uuid4().hex[:16],
        probe=clean(probe),
        kind=kind,
        command=clean(command),
        definition=definition,
        commit=commit and dataclasses.replace(commit, subject=clean(commit.subject)),
        machine=machine,
        started=started,
        seconds=(datetime.now(UTC) - started).total_seconds(),
        measurement=clean.measurement(dataclasses.replace(measurement, environment=timed)),
        attempt=attempt,
        asked_steps=asked_steps,
        remote=remote and clean(remote),
        in_series=in_series,
        origin=origin,
    )


def add_unless_fault(run: Run, journal: Journal) -> Run:
    """Add it to the journal, unless the machine made it fail. Its message then says so."""
    if (failure := run.measurement.failure) and failures.is_machine_fault(failure):
        found = dataclasses.replace(run.measurement, failure=failures.not_stored(failure))
        return dataclasses.replace(run, measurement=found)
    journal.add_run(run)
    return run


def completed(draft: Run, found: Measurement, seconds: float, clean: Cleaner) -> Run:
    """A run that was made before its launch, with what the launch found."""
    in_series = draft.in_series and not found.has_holes
    machine, found = as_used(draft.machine, clean.measurement(found))
    return dataclasses.replace(
        draft, machine=machine, measurement=found, seconds=seconds, in_series=in_series
    )


def _cleaned(value: Any, clean: Callable[[str], str]) -> Any:
    """A frozen value with every text in it cleaned."""
    if isinstance(value, str):
        return clean(value)
    if isinstance(value, Line | InnerLine):
        line = _cleaned_fields(value, clean)
        return dataclasses.replace(line, text=redact_source(value.file, value.text, clean))
    if isinstance(value, tuple):
        return tuple(_cleaned(item, clean) for item in value)
    return _cleaned_fields(value, clean) if dataclasses.is_dataclass(value) else value


def _cleaned_fields(value: Any, clean: Callable[[str], str]) -> Any:
    return type(value)(**{name: _cleaned(item, clean) for name, item in vars(value).items()})
