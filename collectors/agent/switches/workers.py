"""Load batches in worker processes, during the step."""

from __future__ import annotations

import inspect
import math
from typing import TYPE_CHECKING, Any

from pacekeeper.collectors.agent.switches.switch import Switch

if TYPE_CHECKING:
    from pacekeeper.collectors.agent.sources import Place
    from pacekeeper.collectors.agent.switches.situation import Situation


_MOST_WORKERS, _SHARE_OF_CORES = 8, 0.75
# Later switches may make the rest of the step this much faster, and the loader must keep up.
_HEADROOM = 10
_NOT_SHARDED = (
    "the data set is an IterableDataset that never calls get_worker_info(), so each worker would "
    "repeat its data. Shard it among the workers first"
)


class Workers(Switch):
    name, exact, redraws = "workers", True, True
    edit = "Give the DataLoader num_workers={value}."
    trainer = "In TrainingArguments, set dataloader_num_workers={value}."
    missed = "no DataLoader with fewer workers was started for training"

    @staticmethod
    def gain(now: Situation) -> float:
        workers = now.settings.get("loader_workers")
        has_room = isinstance(workers, int) and int(Workers.choose_value(now)) > workers
        return now.finding("data loading") if has_room else 0.0

    @staticmethod
    def choose_value(now: Situation) -> str:
        workers, waiting = int(now.settings["loader_workers"]), now.part("data")
        batch = workers * now.step or waiting
        needed = math.ceil(_HEADROOM * batch / max(now.step - waiting, 1e-6))
        return str(max(2, min(needed, _MOST_WORKERS, int(_SHARE_OF_CORES * now.cores))))

    @staticmethod
    def partners(now: Situation) -> tuple[str, ...]:
        # Without workers, the training thread would do the pinning itself.
        return ("persistent-workers", "pinned-memory", "non-blocking")

    def on_loader(self, loader: Any, place: Place | None) -> None:
        from torch.utils.data import IterableDataset

        if isinstance(loader.dataset, IterableDataset) and not _asks_for_its_worker(loader.dataset):
            self.missed = _NOT_SHARDED
        elif loader.num_workers < int(self.value):
            loader.num_workers = int(self.value)
            loader.prefetch_factor = loader.prefetch_factor or 2
            self.note(place)


def _asks_for_its_worker(dataset: Any) -> bool:
    members = (member for kind in type(dataset).__mro__ for member in vars(kind).values())
    return any("get_worker_info" in m.__code__.co_names for m in members if inspect.isfunction(m))
