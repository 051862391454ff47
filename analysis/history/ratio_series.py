"""A configured ratio of two probes' speeds, as a series of its own."""

import dataclasses
from collections.abc import Iterator, Sequence

from pacekeeper.analysis.comparison.judging_metric import judging_metric
from pacekeeper.config import RatioConfig, RatioTerm
from pacekeeper.errors import PacekeeperError
from pacekeeper.metrics import BANDWIDTH, MATMUL_RATE, METRICS, time_power
from pacekeeper.run import Workload
from pacekeeper.series import Series
from pacekeeper.series_key import has_params
from pacekeeper.units import describe_params

METRIC = "speed_ratio"


def ratio_series(name: str, ratio: RatioConfig, all_series: Sequence[Series]) -> Iterator[Series]:
    """One for each machine, with a point where both probes have one."""
    terms = [RatioTerm(side) if isinstance(side, str) else side for side in (ratio.of, ratio.over)]
    for machine in sorted({series.machine for series in all_series}):
        here = [series for series in all_series if series.machine == machine]
        sides = [_matching(term, here) for term in terms]
        shared = {s.metric for s in sides[0]} & {s.metric for s in sides[1]}
        speeds = judging_metric(shared), BANDWIDTH, MATMUL_RATE
        if metric := next((speed for speed in speeds if speed in shared), None):
            of, over = (_pick(name, term, metric, here) for term in terms)
            if (series := _divide(name, of.judged, over.judged)).points:
                yield series


def _matching(side: RatioTerm, candidates: Sequence[Series]) -> list[Series]:
    return [s for s in candidates if s.probe == side.probe and has_params(s.params, side.params)]


def _pick(name: str, side: RatioTerm, metric: str, candidates: Sequence[Series]) -> Series:
    fitting = [series for series in _matching(side, candidates) if series.metric == metric]
    fitting = [series for series in fitting if len(series.params) == len(side.params)] or fitting
    if len(fitting) > 1:
        raise PacekeeperError(
            f"The ratio {name} is left out, because {side.probe} has several series: "
            f"{'; '.join(describe_params(series.params) for series in fitting)}. Choose one in "
            f'pacekeeper.toml with {{probe = "{side.probe}", params = {{...}}}}, '
            f"from {', '.join(fitting[0].params)}."
        )
    return fitting[0]


def _divide(name: str, of: Series, over: Series) -> Series:
    power = -time_power(METRICS[of.metric].better)
    below = {point.sha: point for point in over.points}
    points = tuple(
        dataclasses.replace(
            point,
            value=(point.value / other.value) ** power,
            runs=min(point.runs, other.runs),
            definition=f"{point.definition}/{other.definition}",
            workload=Workload(),
        )
        for point in of.points
        if (other := below.get(point.sha)) and point.value and other.value
    )
    return Series(name, "ratio", {}, METRIC, METRICS[METRIC].unit, of.machine, points)
