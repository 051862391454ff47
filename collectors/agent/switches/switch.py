"""What every switch has."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from pacekeeper.collectors.agent.sources import Place
    from pacekeeper.collectors.agent.switches.situation import Situation


class Switch:
    """The static methods serve the search. The others run in the user's process."""

    name: ClassVar[str]
    # Whether it leaves the arithmetic as it is. The others change rounding.
    exact: ClassVar[bool] = False
    # Whether the script draws other random numbers with it, so that its losses may differ.
    redraws: ClassVar[bool] = False
    compiles: ClassVar[bool] = False
    # Whether it only makes products faster on the GPU, which a slow host can hide.
    narrows_products: ClassVar[bool] = False
    # Switches that are tried first, unless they promise far less.
    after: ClassVar[tuple[str, ...]] = ()
    # How to get the same by hand, with {value} and {subjects}.
    edit: ClassVar[str]
    # The same where Lightning or the Trainer has an option for it.
    lightning: ClassVar[str] = ""
    trainer: ClassVar[str] = ""
    # Why it may have changed nothing.
    missed: str

    @staticmethod
    def gain(now: Situation) -> float:
        """A guess at the seconds that it takes off a step. 0 where it does not apply."""
        raise NotImplementedError

    @staticmethod
    def choose_value(now: Situation) -> str:
        return ""

    @staticmethod
    def partners(now: Situation) -> tuple[str, ...]:
        """Switches that would gain little without this one, and so share its trial."""
        return ()

    @classmethod
    def edit_for(cls, value: str, framework: str) -> tuple[str, bool]:
        """The text, and whether it is an option of the framework."""
        option = {"lightning": cls.lightning, "trainer": cls.trainer}.get(framework)
        return option or cls.edit, bool(option)

    def __init__(self, value: str) -> None:
        self.value, self.acted = value, False
        self.places: list[Place] = []
        self.subjects: list[str] = []

    def before_torch(self) -> None:
        pass

    def with_torch(self, torch: Any) -> None:
        pass

    def on_loader(self, loader: Any, place: Place | None) -> None:
        """Before a loader starts on training batches. `place` is where it was made."""

    def on_batch(self, tensors: list[Any]) -> None:
        """With those of each training batch."""

    def on_model(self, module: Any, place: Place | None) -> None:
        """Before the first training call of each outermost module. `place` is that call."""

    def after_warm_up(self) -> None:
        pass

    def took_effect(self, torch: Any) -> bool:
        return self.acted

    def note(self, place: Place | None, subject: object = None) -> None:
        """It has acted, there and on that."""
        self.acted = True
        if place and place not in self.places:
            self.places.append(place)
        if subject is not None and type(subject).__name__ not in self.subjects:
            self.subjects.append(type(subject).__name__)
