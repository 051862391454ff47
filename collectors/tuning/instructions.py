"""Say how to get by hand what a switch or a value did in a trial."""

from collections.abc import Iterator, Sequence

from pacekeeper.collectors.tuning.choosing import kind_of
from pacekeeper.recipes import Instruction
from pacekeeper.run import Measurement
from pacekeeper.switches import Effect, Switched

LARGER_BATCH = (
    "A larger batch changes the training: it makes fewer updates for the same data, and may need "
    "another learning rate."
)
SMALLER_BATCH = "A smaller batch changes the training, and may need another learning rate."


def effect_of(switch: str, found: Measurement) -> Effect:
    effects, name = (found.switched or Switched()).effects, kind_of(switch).name
    unseen = Effect(name, missed="the agent did not report it")
    return next((effect for effect in effects if effect.switch == name), unseen)


def instructions_for(switches: Sequence[str], found: Measurement) -> Iterator[Instruction]:
    framework = (found.switched or Switched()).framework
    for switch in switches:
        kind, effect, value = kind_of(switch), effect_of(switch, found), switch.partition("=")[2]
        edit, is_option = kind.edit_for(value, framework)
        text = edit.format(value=value, subjects=" and ".join(effect.subjects) or "the model")
        # Under a framework's option, the line is only that of its `fit` or `train`.
        yield Instruction(text, () if is_option else effect.lines, kind.exact)


def batch_notes(base: Measurement, trial: Measurement) -> tuple[str, ...]:
    before, after = (found.workload and found.workload.samples for found in (base, trial))
    if not (before and after) or before == after:
        return ()
    return (LARGER_BATCH if after > before else SMALLER_BATCH,)
