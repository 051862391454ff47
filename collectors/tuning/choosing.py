"""Choose from a diagnosis which switches to try next."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from pacekeeper.analysis.causes.rules.evidence import CONVOLUTION, FUSED_ATTENTION, PRODUCT
from pacekeeper.analysis.diagnosis.diagnosing import diagnose
from pacekeeper.collectors.agent.switches import SWITCHES
from pacekeeper.collectors.agent.switches.compile import Compile
from pacekeeper.collectors.agent.switches.situation import Situation
from pacekeeper.collectors.agent.switches.switch import Switch
from pacekeeper.collectors.probes import host
from pacekeeper.profile import Operator
from pacekeeper.recipes import Outcome
from pacekeeper.run import Run

# A switch waits for one of its `after` that promises at least this share of its own gain.
_WORTH_WAITING = 1 / 3
# A switch that showed no gain is tried again once the step has shrunk to this share.
_SHRUNK = 2 / 3


class LeftOut:
    """The switches that are not to be tried, as the trials have shown."""

    def __init__(self, names: Iterable[str]) -> None:
        # For each, the step time below which it is worth another trial.
        self._until = dict.fromkeys(names, 0.0)

    def add(self, switches: Sequence[str], outcome: Outcome | None, step: float) -> None:
        """The partners of a switch that is not kept may still be tried without it."""
        kinds = [kind_of(switch) for switch in (switches if outcome == "faster" else switches[:1])]
        for kind in kinds:
            # The host's gain may have been hidden behind the GPU's work, or the GPU's behind it.
            may_show_later = outcome in ("same", "unsure") and not kind.compiles
            self._until[kind.name] = _SHRUNK * step if may_show_later else 0.0

    def at(self, step: float) -> set[str]:
        return {name for name, until in self._until.items() if step >= until}


def kind_of(switch: str) -> type[Switch]:
    """Of one that may have a value, as "workers=4"."""
    return SWITCHES[switch.partition("=")[0]]


def situation_of(run: Run, switches: Iterable[str]) -> Situation | None:
    diagnosis, found = diagnose(run), run.measurement
    if not (diagnosis and found.profile):
        return None
    findings: dict[str, float] = defaultdict(float)
    for finding in diagnosis.findings:
        findings[finding.kind] += finding.seconds
    rows = [row for row in found.profile.operators if row.phase != "data"]
    parts: dict[str, float] = {part.bound: part.seconds for part in diagnosis.parts}
    ranks = len(found.ranks)

    def profiled(some: Iterable[Operator]) -> float:
        return sum(row.device if diagnosis.on_gpu else row.host for row in some)

    def seconds(some: Iterable[Operator]) -> float:
        """As a share of the arithmetic in a timed step, since the profiled steps may be slower."""
        return parts["compute"] * profiled(some) / (profiled(rows) or 1)

    products = (r for r in rows if PRODUCT.fullmatch(r.name) or FUSED_ATTENTION.fullmatch(r.name))
    convolutions = [row for row in rows if CONVOLUTION.fullmatch(row.name)]
    return Situation(
        step=diagnosis.step,
        on_gpu=diagnosis.on_gpu,
        cores=max(1, host.cores() // max(1, min(ranks, run.machine.gpu_count or ranks))),
        settings=found.environment.settings,
        switches=frozenset(kind_of(switch).name for switch in switches),
        parts=parts,
        findings=findings,
        products=seconds(products),
        convolutions=seconds(convolutions),
        optimizer=seconds(row for row in rows if row.phase == "optimizer"),
        kernels=sum(row.launches for row in rows),
        is_channels_last=any(row.channels_last for row in convolutions),
        epoch_batches=found.switched.epoch_batches if found.switched else 0,
        backward_lines=len({row.ran_at for row in rows if row.phase == "backward"} - {0}),
    )


def next_switches(now: Situation, left_out: Collection[str], threshold: float) -> tuple[str, ...]:
    """The switch that promises most, and then its partners. Empty if none is worth a trial."""
    kinds = {n: kind for n, kind in SWITCHES.items() if n not in left_out and n not in now.switches}
    gains = {
        n: gain for n, kind in kinds.items() if (gain := kind.gain(now)) > threshold * now.step
    }
    ready = [
        name
        for name, gain in gains.items()
        if all(gains.get(other, 0) < _WORTH_WAITING * gain for other in kinds[name].after)
    ]
    if not ready:
        return ()
    first = kinds[max(ready, key=gains.__getitem__)]
    then = replace(now, switches=now.switches | {first.name})
    partners = [kinds[n] for n in first.partners(now) if n in kinds and kinds[n].gain(then) > 0]
    return tuple(f"{k.name}={k.choose_value(now)}".rstrip("=") for k in (first, *partners))


def promise_of_kernels(now: Situation, switch: str, left_out: Collection[str]) -> float:
    """The share of the step that its faster kernels promise, if compiling could still uncover it.

    Otherwise 0, and the switch is followed to its verdict however little it gains.
    """
    may_compile = Compile.name not in (*left_out, *now.switches) and Compile.gain(now) > 0
    kind = kind_of(switch)
    return kind.gain(now) / now.step if kind.narrows_products and may_compile else 0.0


def behind_launches(now: Situation, promised: float) -> Situation:
    """Once a trial has shown that launching the kernels takes nearly as long as running them."""
    parts = {**now.parts, "launches": now.part("launches") + promised * now.step}
    return replace(now, parts=parts, launches_hide_kernels=True)
