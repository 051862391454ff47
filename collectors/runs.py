"""Make a run out of a measurement. Every run passes through here, and loses its secrets."""

import dataclasses
import functools
import os
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, Literal

from pacekeeper.collectors.quoting import redact_source
from pacekeeper.profile import Line
from pacekeeper.redaction import Redactor
from pacekeeper.run import Commit, Machine, Measurement, Run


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
    attempt: str = "",
    asked_steps: int | None = None,
    remote: str | None = None,
    in_series: bool = True,
    other_commands: str = "",
) -> Run:
    """`other_commands` are those that ran before it, whose secrets its output may repeat."""
    redactor = Redactor(os.environ, f"{command}\n{other_commands}\n{remote}")

    @functools.cache
    def clean(text: str) -> str:
        # Bytes that are no UTF-8 reach Python as surrogates, which JSON cannot hold.
        return redactor(text).encode(errors="replace").decode()

    settings = {
        name: clean(redactor.variable(name, value)) if isinstance(value, str) else value
        for name, value in measurement.environment.settings.items()
    }
    environment = dataclasses.replace(measurement.environment, settings=settings)
    failure = measurement.failure
    if failure:
        message, output = clean(failure.message), clean(failure.output)
        failure = dataclasses.replace(failure, message=message, output=output)
    measurement = dataclasses.replace(
        measurement,
        environment=environment,
        failure=failure,
        notes=tuple(map(clean, measurement.notes)),
        profile=measurement.profile and _cleaned(measurement.profile, clean),
    )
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
        measurement=measurement,
        attempt=attempt,
        asked_steps=asked_steps,
        remote=remote and clean(remote),
        in_series=in_series,
    )


def _cleaned(value: Any, clean: Callable[[str], str]) -> Any:
    """A frozen value with every text in it cleaned."""
    if isinstance(value, str):
        return clean(value)
    if isinstance(value, Line):
        line = _cleaned_fields(value, clean)
        return dataclasses.replace(line, text=redact_source(value.file, value.text, clean))
    if isinstance(value, tuple):
        return tuple(_cleaned(item, clean) for item in value)
    return _cleaned_fields(value, clean) if dataclasses.is_dataclass(value) else value


def _cleaned_fields(value: Any, clean: Callable[[str], str]) -> Any:
    return type(value)(*(_cleaned(item, clean) for item in vars(value).values()))
