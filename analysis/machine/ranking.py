"""Rank machines by what the same training costs on each, or else by its speed."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pacekeeper.analysis.machine.report import MachineReport, cost_per_million
from pacekeeper.run import Params, Scalar

_RANKED_PROBES = ("gpt", "resnet50", "resnet110", "embedding")


@dataclass(frozen=True)
class Place:
    machine: str
    # The machine's fastest.
    precision: str
    throughput: float
    price_per_hour: float | None
    cost_per_million_samples: float | None


@dataclass(frozen=True)
class Ranking:
    """One workload. Other sizes and versions of its probe have rankings of their own."""

    probe: str
    params: Params
    places: tuple[Place, ...]


def _cheapest_then_fastest(place: Place) -> tuple[float, float]:
    cost = place.cost_per_million_samples
    return math.inf if cost is None else cost, -place.throughput


def rank(reports: Sequence[MachineReport], prices: Mapping[str, float]) -> list[Ranking]:
    """`prices`, by machine, replace those that the reports were made with."""
    places: dict[tuple[str, tuple[tuple[str, Scalar], ...]], list[Place]] = defaultdict(list)
    for report in reports:
        name = report.machine.name
        price = prices.get(name, report.price_per_hour)
        for section in report.probes:
            rates = [f for f in section.figures if f.metric == "throughput" and f.value > 0]
            if section.probe in _RANKED_PROBES and rates:
                best = max(rates, key=lambda figure: figure.value)
                # Each card takes the batch that its memory allows, as its users would.
                params = {name: value for name, value in best.params.items() if name != "batch"}
                precision, cost = params.pop("precision", ""), cost_per_million(best.value, price)
                place = Place(name, str(precision), best.value, price, cost)
                places[section.probe, tuple(sorted(params.items()))].append(place)
    return [
        Ranking(probe, dict(params), tuple(sorted(found, key=_cheapest_then_fastest)))
        for (probe, params), found in places.items()
    ]
