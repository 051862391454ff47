"""What the readers of trackers share: the metric and direction of a benchmark's value."""

import re
from collections.abc import Iterable

from pacekeeper.collectors.importers.quantities import figure, unit_of
from pacekeeper.collectors.importers.reading import EVERY, Options
from pacekeeper.run import Better, Params, Result

# Google Benchmark's aggregates, where only their names mark them.
AGGREGATE = re.compile(r"(.*)_(mean|median|stddev|cv|BigO|RMS)")
_METRICS = {
    "s": "time",
    "B": "size",
    "B/s": "bandwidth",
    "samples/s": "throughput",
    "tokens/s": "token_throughput",
}


def direction(options: Options, name: str, known: Better | None) -> Better | None:
    """`--better NAME=...` overrules the file. Without a name, it only fills in what is unknown."""
    return options.directions.get(name.lower()) or known or options.directions.get(EVERY)


def benchmark_result(
    value: float,
    unit: str,
    params: Params,
    better: Better | None = None,
    samples: Iterable[float] = (),
) -> Result:
    """The metric follows from the unit, so that values in unlike units never share a series."""
    base = unit_of(unit).base
    kind = "rate" if base.endswith("/s") else "value"
    metric = _METRICS.get(base) or (f"{kind} ({base})" if base else kind)
    return figure(metric, value, unit, samples=samples, params=params, better=better)
