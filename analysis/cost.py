"""What a regression costs."""

from dataclasses import dataclass

from pacekeeper.analysis.changes import TRAINING, Change
from pacekeeper.run import Machine

HOURS = 1000


@dataclass(frozen=True)
class Cost:
    """The extra for training that took HOURS before the change."""

    hours: float
    # None without a GPU, and without a price.
    gpu_hours: float | None
    money: float | None


def cost_of(change: Change, machine: Machine, price_per_hour: float | None) -> Cost | None:
    """None unless it is the project's own training that got slower."""
    series, ratio = change.series, change.time_ratio
    trains = series.kind == "project" and series.metric in (*TRAINING, "overall_throughput")
    if not trains or not ratio or ratio <= 1:
        return None
    hours, ranks = HOURS * (ratio - 1), series.params.get("world_size", 1)
    gpus = ranks if isinstance(ranks, int) else 1
    # The price is a whole machine's, and the ranks may fill several.
    machines = -(-gpus // machine.gpu_count) if machine.gpu_count else 1
    return Cost(
        hours,
        gpu_hours=hours * gpus if machine.gpu else None,
        money=None if price_per_hour is None else hours * machines * price_per_hour,
    )
