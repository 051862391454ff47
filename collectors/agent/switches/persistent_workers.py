"""Keep a loader's workers from one epoch to the next, where epochs are short."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pacekeeper.collectors.agent.switches.switch import Switch

if TYPE_CHECKING:
    from pacekeeper.collectors.agent.sources import Place
    from pacekeeper.collectors.agent.switches.situation import Situation


# About what it takes to end a loader's workers and start new ones.
_RESTART_SECONDS, _LEAST_SHARE = 0.2, 0.005
# A trial's launch seldom holds the end of a longer epoch.
_MOST_BATCHES_SEEN = 50
_CHANGES = "the data set has set_epoch(), and workers that stay would not see its calls"


class PersistentWorkers(Switch):
    name, exact, redraws = "persistent-workers", True, True
    after = ("workers",)
    edit = (
        "Give the DataLoader persistent_workers=True, unless the script changes its data set "
        "between epochs."
    )
    trainer = "In TrainingArguments, set dataloader_persistent_workers=True."
    missed = "no DataLoader with workers was started for training"

    @staticmethod
    def gain(now: Situation) -> float:
        batches = now.epoch_batches
        is_seen = now.settings.get("loader_workers") and batches <= _MOST_BATCHES_SEEN
        # New workers bring their restarts with them, whether or not their trial sees one.
        if not (batches and (is_seen or "workers" in now.switches)):
            return 0.0
        gain = _RESTART_SECONDS / batches
        return gain if gain > _LEAST_SHARE * now.step else 0.0

    def on_loader(self, loader: Any, place: Place | None) -> None:
        if hasattr(loader.dataset, "set_epoch"):
            self.missed = _CHANGES
        elif loader.num_workers and not loader.persistent_workers:
            # DataLoader refuses to have this attribute set once it is made.
            vars(loader)["persistent_workers"] = True
            self.note(place)
