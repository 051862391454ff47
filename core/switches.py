"""What a launch of `tune` reports of its switches. Part of the journal's format, like `run`."""

from dataclasses import dataclass

from pacekeeper.profile import Line


@dataclass(frozen=True)
class Effect:
    switch: str
    # Why it changed nothing in this launch. Empty if it took effect.
    missed: str = ""
    # The user's lines on which it acted, and the classes that it acted on.
    lines: tuple[Line, ...] = ()
    subjects: tuple[str, ...] = ()


@dataclass(frozen=True)
class Switched:
    effects: tuple[Effect, ...] = ()
    # "lightning" or "trainer", where one of those runs the loop.
    framework: str = ""
    # How many of a batch's tensors were equal in two of the training loader's first batches.
    repeated_tensors: int = 0
    # The training loader's batches in an epoch. 0 where that is not known, or its workers stay.
    epoch_batches: int = 0
