"""What each column of a table is for, by its name or by an option."""

import re
from collections.abc import Iterable, Mapping, Sequence

from pacekeeper.collectors.importers.reading import Options
from pacekeeper.collectors.importers.tables.units import is_score_or_setting, plain, split_unit
from pacekeeper.errors import PacekeeperError

Roles = dict[str, tuple[str, ...]]

# By role, the likeliest first.
_USUAL_NAMES = {
    role: names.split()
    for role, names in {
        "commit": "commit commit_sha commit_hash commit_id git_commit git_sha git_hash sha hash "
        "revision git_revision rev",
        "probe": "probe benchmark benchmark_name test test_name name model model_name",
        "metric": "metric metric_name",
        "value": "value metric_value",
        "unit": "unit units metric_unit",
        "machine": "machine machine_name gpu_name gpu_type gpu hardware",
        "date": "date timestamp datetime date_time started created_at created commit_date",
        "subject": "subject commit_subject commit_message",
        "params": "params",
        "better": "better",
        "run": "run_id",
    }.items()
}
_EVERY_USUAL_NAME = {name for names in _USUAL_NAMES.values() for name in names}
# Columns in which the repeats of one measurement may differ.
_VARIES_IN_REPEATS = re.compile(
    r"(^|_)(id|run|job|build|trial|repeat|repetition|rep|replicate|attempt|seed|index|row|no|notes?"
    r"|comments?|remarks?|url|link|host|hostname|node|author|message|branch|date|timestamp|samples"
    r"|std|stddev|stdev|error|count|column)(_\d+)?$"
)
_STEP_COLUMN = re.compile(
    r"(trainer_|train_)?(global_)?(step|iter|iteration|epoch|update)(_num|_idx)?|it|batch_idx"
    r"|training_iteration"
)
# Spreads, a data frame's index, and what Weights & Biases adds.
_SPREAD_OR_INDEX = re.compile(
    r"(?i)(^|[\W_])(std|std_?dev|stdev|stderr|sem|iqr|variance)($|[\W_])|__(min|max)$"
    r"|^(column 1|unnamed: \d+|index|_runtime)$"
)


def usual_names_among(names: Iterable[str]) -> int:
    return len(_EVERY_USUAL_NAME.intersection(map(plain, names)))


def roles_of(names: Sequence[str], options: Options) -> Roles:
    """Options take precedence over the usual names. A column has one role."""
    roles = {
        role: tuple(column_named(name, names, role) for name in typed)
        for role, typed in options.columns.items()
    }
    taken = {name for given in roles.values() for name in given}
    free: dict[str, list[str]] = {}
    for name in names:
        if name not in taken:
            free.setdefault(plain(name), []).append(name)
    for role, usual in _USUAL_NAMES.items():
        found = next((free[name] for name in usual if name in free), None)
        if role in roles or not found:
            continue
        if len(found) > 1:
            raise PacekeeperError(
                f"Both {found[0]!r} and {found[1]!r} could be the {role}. Rename one, "
                "or leave it out with --ignore-column."
            )
        roles[role] = (found[0],)
    if "value" not in roles and ("metric" in roles or "unit" in roles):
        # As in "Value (ms)".
        values = [name for name in names if plain(split_unit(name)[0]) == "value"]
        roles |= {"value": (values[0],)} if values else {}
    return roles


def column_named(typed: str, names: Sequence[str], role: str) -> str:
    found = [name for name in names if name == typed] or [
        name for name in names if plain(name) == plain(typed)
    ]
    if len(found) != 1:
        raise PacekeeperError(
            f"It has no column {typed!r}, for --{role}-column. It has: {listed(names, 40)}."
        )
    return found[0]


def counts_steps(name: str) -> bool:
    return bool(_STEP_COLUMN.fullmatch(plain(name)))


def is_spread_or_index(name: str) -> bool:
    """Its numbers are read as values only if --value-column or --unit names it."""
    return bool(_SPREAD_OR_INDEX.search(name))


def varies_in_repeats(name: str) -> bool:
    return (
        bool(_VARIES_IN_REPEATS.search(plain(name)))
        or counts_steps(name)
        or bool(re.search(r"loss|(^|_)(lr|acc|accuracy|grad_norm)(_|$)", plain(name)))
        or is_spread_or_index(name)
    )


def is_no_measure(name: str) -> bool:
    return counts_steps(name) or is_score_or_setting(name)


def option_for(given: Mapping[str, str], *names: str) -> str | None:
    """What an option such as `--unit NAME=ms` says for the first of these names that it has."""
    by_plain_name = {plain(name): value for name, value in given.items() if name}
    return next((by_plain_name[plain(n)] for n in names if plain(n) in by_plain_name), None)


def listed(names: Sequence[str], most: int = 4) -> str:
    more = len(names) - most
    return ", ".join(name[:60] for name in names[:most]) + (f" and {more} more" * (more > 0))
