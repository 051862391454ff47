"""Waiting for a data loader."""

from collections.abc import Iterator

from pacekeeper.analysis.causes.case import Case, Suspect, host_times, shift
from pacekeeper.analysis.causes.ledger import CLEAR_GROWTH

_LOADER = r"workers|prefetch|pin_memory|DataLoader|sampler"
_DATASET = r"__getitem__|__iter__|collate|dataset|transform|augment"


def data_loading(case: Case) -> Iterator[Suspect]:
    entries = case.open("data")
    before, after = host_times(entries)
    if after * case.base.step < before * case.head.step and after < CLEAR_GROWTH * before:
        return  # It grew no more than the rest of the step.
    settings = case.changed("loader_workers", "loader_pins_memory")
    yield Suspect(
        "data loading",
        "The step waits longer for its data",
        entries,
        [shift("time in the data loader", (before, after), "s"), *settings],
        "Give the loader more workers, or make each sample cheaper to load and prepare.",
        clue=_LOADER if settings else f"{_LOADER}|{_DATASET}",
        is_setting=bool(settings),
        only_timed=not settings,
    )
