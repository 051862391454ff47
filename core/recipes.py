"""What is stored of one `tune`. Part of the journal's format, under core/run.py's rules."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pacekeeper.comparisons import Verdict
from pacekeeper.digest import digest
from pacekeeper.profile import Line

# A verdict on the trial's speed, or why that does not count.
Outcome = Verdict | Literal["no effect", "other work", "failed", "no result"]


@dataclass(frozen=True)
class Footprint:
    """What one side of a trial needed, in base units. 0 where it is not known."""

    step: float = 0.0
    throughput: float = 0.0
    peak_memory: float = 0.0
    time_to_first_step: float = 0.0
    # The longest of its launches, since later ones find the compiler's cache filled.
    compilation: float = 0.0


@dataclass(frozen=True)
class Instruction:
    """How to get by hand what a trial measured."""

    text: str
    lines: tuple[Line, ...] = ()
    # Whether it leaves the arithmetic as it is. None for a value of the user's.
    exact: bool | None = None


@dataclass(frozen=True)
class Trial:
    name: str
    outcome: Outcome
    # Its time for a sample over that of the side that it was compared with: the script with all
    # that was kept before it. The interval's ends follow.
    estimate: tuple[float, float, float] | None = None
    before: Footprint = Footprint()
    after: Footprint = Footprint()
    kept: bool = False
    # In a trial of --vary: the name, and its value.
    value: tuple[str, str] | None = None
    instructions: tuple[Instruction, ...] = ()
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        """A store may come from anyone, and what is shown divides by these."""
        if min(self.estimate) <= 0 if self.estimate else self.outcome == "faster":
            raise ValueError("a trial's ratios must be positive, and a faster one needs them")

    @property
    def ratio(self) -> float:
        return self.estimate[0] if self.estimate else 1.0


@dataclass(frozen=True)
class Recipe:
    probe: str
    machine: str
    made: datetime
    # The profiled launch of the script as it is, from which the diagnosis is made.
    run: str
    # The first value of each name of --vary.
    first_values: tuple[tuple[str, str], ...] = ()
    # In the order in which they were made. None is kept unless the confirmation says "faster".
    trials: tuple[Trial, ...] = ()
    # All that gained, against the script as it is, in fresh launches.
    confirmation: Trial | None = None
    # What the budget had no room for.
    untried: tuple[str, ...] = ()
    # False under --no-trials.
    searched: bool = True
    # The least seconds of a budget with room for the untried too, going by the trials that ran.
    needed_budget: int = 0
    # What cut the search short, if an accident did. There is then no confirmation.
    stopped: str = ""

    @property
    def id(self) -> str:
        return digest(self.run)

    @property
    def steps(self) -> list[Trial]:
        """Largest gain first."""
        return sorted((trial for trial in self.trials if trial.kept), key=lambda each: each.ratio)

    @property
    def confirmed(self) -> Trial | None:
        found = self.confirmation
        return found if found and found.outcome == "faster" else None

    @property
    def values(self) -> dict[str, str]:
        return dict([*self.first_values, *(step.value for step in self.steps if step.value)])
