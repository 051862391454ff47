"""Measure the script with other switches or values, for the search of `tune`."""

import dataclasses
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from pacekeeper.analysis.comparison.compare import Comparison, basis_notes
from pacekeeper.analysis.comparison.sequential import Evidence
from pacekeeper.analysis.tuning.dropping import why_dropped
from pacekeeper.analysis.tuning.footprints import footprint
from pacekeeper.analysis.tuning.same_work import (
    LOSS_TOLERANCE,
    loss_note,
    moved_into_pauses,
    other_work,
    stopped_learning,
    uncounted_work,
)
from pacekeeper.collectors.checkout.variant import Variant
from pacekeeper.collectors.collect.probe_spec import Probe
from pacekeeper.collectors.paired.back_to_back import launch_alone
from pacekeeper.collectors.paired.compare import Effort, TooLittleTime, compare
from pacekeeper.collectors.paired.pair import Pair
from pacekeeper.collectors.paired.pairs import Pairs
from pacekeeper.collectors.paired.side import PairedSetup, Side, SideFailed
from pacekeeper.collectors.tuning.choosing import kind_of
from pacekeeper.collectors.tuning.instructions import batch_notes, effect_of, instructions_for
from pacekeeper.collectors.tuning.varying import Varied, filled
from pacekeeper.recipes import Instruction, Outcome, Recipe, Trial
from pacekeeper.run import Measurement, Run
from pacekeeper.units import counted

# A verdict alone would leave a threefold gain anywhere between twofold and fivefold.
_PRECISION_OF_PROMISE = 0.1


@dataclass(frozen=True)
class Setting:
    switches: tuple[str, ...] = ()
    values: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Measured:
    """A setting, with a launch of it that has a profile if possible."""

    setting: Setting
    run: Run


class Trials:
    def __init__(
        self,
        setup: PairedSetup,
        probe: Probe,
        code: Variant,
        threshold: float,
        turns: bool,
        tell: Callable[[str], None],
    ) -> None:
        self.setup, self.threshold, self.tell = setup, threshold, tell
        self._probe, self._code, self._turns = probe, code, turns
        self._pairs: Pairs | None = None

    def profile(self, setting: Setting, deadline: float) -> Measured:
        """Raises SideFailed and OutOfTime."""
        with self._side(setting) as side:
            started = datetime.now(UTC)
            found = launch_alone(side, self._probe.steps, deadline, profile=True)
            return Measured(setting, side.store(found, started))

    def switch_on(
        self, base: Measured, switches: Sequence[str], seconds: float, promised: float
    ) -> tuple[Trial, Measured | None]:
        """The first of `switches` must take effect. Others that do not are left out afterwards.

        `promised` is as for `is_hidden`.
        """
        kinds = list(map(kind_of, switches))
        tolerance = max(LOSS_TOLERANCE[kind.exact, kind.redraws] for kind in kinds)

        def unfit(before: Measurement, after: Measurement) -> tuple[Outcome, str] | None:
            if missed := effect_of(switches[0], after).missed:
                return "no effect", f"It changed nothing: {missed}."
            earlier = [base.run.measurement, before]
            why = stopped_learning(earlier, after, self.setup.config.limits)
            why = why or other_work(earlier, after, tolerance) or moved_into_pauses(before, after)
            return ("other work", why) if why else None

        setting = dataclasses.replace(base.setting, switches=(*base.setting.switches, *switches))
        name = " + ".join(switches)
        trial, found = self._try(name, base.setting, setting, seconds, unfit, promised=promised)
        if not found or trial.outcome != "faster":
            return trial, None
        # The run is stored, so its lines are without secrets.
        run = found.head[-1]
        acted = [each for each in switches if not effect_of(each, run.measurement).missed]
        earlier = [base.run.measurement, found.base[-1].measurement]
        losses = loss_note(earlier, run.measurement, any(kind.redraws for kind in kinds))
        trial = dataclasses.replace(
            trial,
            name=" + ".join(acted),
            instructions=tuple(instructions_for(acted, run.measurement)),
            notes=(*trial.notes, losses),
        )
        setting = dataclasses.replace(setting, switches=(*base.setting.switches, *acted))
        return trial, Measured(setting, run)

    def set_value(
        self, base: Measured, name: str, value: str, seconds: float, to_beat: float
    ) -> tuple[Trial, Measured | None]:
        """`to_beat` is the best ratio that another value has reached against `base`."""

        def unfit(before: Measurement, after: Measurement) -> tuple[Outcome, str] | None:
            why = stopped_learning([before], after, self.setup.config.limits)
            why = why or uncounted_work(before, after)
            return ("other work", why) if why else None

        values = dict(base.setting.values) | {name: value}
        setting = dataclasses.replace(base.setting, values=tuple(values.items()))
        # Another value may need other memory, so what fits is found out anew.
        self._pairs = None
        trial, found = self._try(f"{name}={value}", base.setting, setting, seconds, unfit, to_beat)
        self._pairs, trial = None, dataclasses.replace(trial, value=(name, value))
        if not found or trial.outcome != "faster":
            return trial, None
        notes = batch_notes(found.base[-1].measurement, found.head[-1].measurement)
        instruction = Instruction(f"Run the command with {value} for {{{name}}}.")
        trial = dataclasses.replace(
            trial, instructions=(instruction,), notes=(*trial.notes, *notes)
        )
        return trial, Measured(setting, found.head[-1])

    def confirm(self, original: Setting, tuned: Setting, seconds: float) -> Trial:
        self.tell(
            "Confirming the recipe with fresh launches, until its gain is known within "
            f"{_PRECISION_OF_PROMISE:.0%} or the budget ends"
        )
        effort = Effort(explain=False, precision=_PRECISION_OF_PROMISE)
        return self._compare("recipe", original, tuned, seconds, effort)[0]

    def store(self, recipe: Recipe, varied: Sequence[Varied]) -> None:
        """Any of the values may be a secret."""
        values = ((each.name, value) for each in varied for value in each.values)
        settings = [Setting(), *(Setting(values=(value,)) for value in values)]
        cleaner = self.setup.cleaner(self._probe, list(map(self._variant, settings)))
        self.setup.journal.add_recipe(cleaner.all_texts(recipe))

    def _try(
        self,
        name: str,
        base: Setting,
        head: Setting,
        seconds: float,
        unfit: Callable[[Measurement, Measurement], tuple[Outcome, str] | None],
        to_beat: float = 1.0,
        promised: float = 0.0,
    ) -> tuple[Trial, Comparison | None]:
        fault: tuple[Outcome, str] | None = None
        dropped, began = "", time.monotonic()

        def gives_up(pair: Pair, evidence: Evidence) -> bool:
            nonlocal fault, dropped
            room = len(evidence.pairs) * seconds / (time.monotonic() - began)
            dropped = why_dropped(evidence, self.threshold, to_beat, room, promised)
            fault = unfit(pair.base, pair.head)
            return bool(fault or dropped)

        self.tell(f"Trying {name}")
        effort = Effort(confirm=False, head_may_fail=True, gives_up=gives_up)
        trial, found = self._compare(name, base, head, seconds, effort)
        if found and fault:
            self.tell(f"  {fault[1]}")
            return Trial(name, fault[0], notes=(fault[1],)), None
        if found and trial.outcome == "unsure" and not dropped:
            dropped = f"Its share of --budget ended after {counted(len(found.head), 'pair')}."
        notes = (*trial.notes, dropped) if dropped and trial.outcome != "same" else trial.notes
        return dataclasses.replace(trial, notes=notes), found

    def _compare(
        self, name: str, base: Setting, head: Setting, seconds: float, effort: Effort
    ) -> tuple[Trial, Comparison | None]:
        # A failure may leave the pairs without turns, so they are kept only after a success.
        pairs, self._pairs = self._pairs or Pairs(self.tell, self._turns), None
        with self._side(base) as one, self._side(head) as two:
            try:
                found, _ = compare(pairs, one, two, self.threshold, seconds, self.tell, effort)
            except SideFailed as error:
                failure = error.failure
                who = "It" if error.variant == two.variant else "The side without it"
                why = f"{who} failed ({failure.kind}): {failure.message.splitlines()[0]}"
                self.tell(f"  {why}")
                return Trial(name, "failed", notes=(why,)), None
            except TooLittleTime:
                why = f"No pair ended within {seconds:.0f} s: it hangs, or needs a larger --budget."
                self.tell(f"  {why}")
                return Trial(name, "no result", notes=(why,)), None
        self._pairs, (ratio, low, high) = pairs, dataclasses.astuple(found.estimate)
        notes = basis_notes(found.base[-1].measurement, found.head[-1].measurement, found.basis)
        sides = footprint(found.base), footprint(found.head)
        return Trial(name, found.verdict, (ratio, low, high), *sides, notes=tuple(notes)), found

    def _side(self, setting: Setting) -> Side:
        return Side(self.setup, self._probe, self._variant(setting))

    def _variant(self, setting: Setting) -> Variant:
        command = self._probe.command_at(self._code.commit.sha, self.setup.repository)
        command = filled(command, dict(setting.values)) if setting.values else ""
        return dataclasses.replace(self._code, command=command, switches=setting.switches)
