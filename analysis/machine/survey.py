"""What the standard probes found on one machine, and how to look things up in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from pacekeeper.run import Machine, Measurement, Params, Result, Scalar

# Copies of this size are long enough to show the link, and not the cost of starting one.
LARGE_COPY = 256 << 20
ON_CPU, ON_GPU = "on the CPU", "on the GPU"
HALF_PRECISIONS = ("fp16", "bf16")


@dataclass(frozen=True)
class ReferenceFigure:
    probe: str
    metric: str
    params: Params
    value: float


@dataclass(frozen=True)
class Reference:
    """A healthy machine's figures, as `pacekeeper machine --save-reference` writes them."""

    # The GPU's model, or the CPU's where no GPU was measured.
    hardware: str
    machine: Machine
    measured: date
    software: Mapping[str, str]
    figures: tuple[ReferenceFigure, ...]

    def value_for(self, probe: str, result: Result) -> float | None:
        """The parameters hold the probe's version, so other versions never match."""
        key = (probe, result.metric, result.params)
        return next((f.value for f in self.figures if (f.probe, f.metric, f.params) == key), None)


@dataclass(frozen=True)
class Survey:
    machine: Machine
    measurements: Mapping[str, Measurement]
    reference: Reference | None = None

    def results(self, probe: str, metric: str, **params: Scalar) -> list[Result]:
        found = self.measurements.get(probe, Measurement()).results
        return [r for r in found if r.metric == metric and params.items() <= r.params.items()]

    def value(self, probe: str, metric: str, **params: Scalar) -> float | None:
        """The highest, where several results match."""
        return max((result.value for result in self.results(probe, metric, **params)), default=None)

    def gpu_state(self, probe: str) -> Params:
        return self.measurements.get(probe, Measurement()).environment.gpu

    def gpu_fact(self, name: str) -> Scalar | None:
        states = (found.environment.gpu for found in self.measurements.values())
        return next((state[name] for state in states if name in state), None)

    @property
    def gpu(self) -> str | None:
        """The model that the probes ran on. The machine may hold one that they could not use."""
        name = self.gpu_fact("name")
        return None if name is None else str(name)

    @property
    def hardware(self) -> str:
        return self.gpu or self.machine.cpu

    @property
    def software(self) -> dict[str, str]:
        environments = [found.environment for found in self.measurements.values()]
        software = {name: version for e in environments for name, version in e.software.items()}
        packages = {name: version for e in environments for name, version in e.packages.items()}
        return software | {
            name: version for name, version in packages.items() if name == "numpy" or "cupy" in name
        }

    def as_reference(self, today: date) -> Reference:
        figures = tuple(
            ReferenceFigure(probe, result.metric, result.params, float(f"{result.value:.5g}"))
            for probe, found in self.measurements.items()
            for result in found.results
        )
        return Reference(self.hardware, self.machine, today, self.software, figures)


def matching(references: Sequence[Reference], hardware: str) -> Reference | None:
    return next((reference for reference in references if reference.hardware == hardware), None)
