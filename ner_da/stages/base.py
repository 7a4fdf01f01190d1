"""What a recipe is made of."""

from typing import Any

import numpy as np

from ner_da.configurable import Configurable
from ner_da.datamodules.base import NERDataModule, global_seed
from ner_da.datamodules.streams import seed_for
from ner_da.errors import NerDaError
from ner_da.stages.state import State


class Stage(Configurable):
    """A step of a recipe: it reads models and sets from the state by name, and writes others back.

    Attributes:
        name: Its key in the recipe. It names the stage's metrics and seeds its randomness.
    """

    name: str = ""

    def check(self, state: State) -> None:
        """Raises NerDaError for a bad setting. A Pipeline asks every stage before the first one runs."""

    def skip_reason(self, state: State) -> str | None:
        """Why the stage has nothing to do with this data, if so. A Pipeline says it and goes on."""
        return None

    def run(self, state: State) -> None:
        raise NotImplementedError

    def models_used(self) -> tuple[list[str], list[str]]:
        """The names of the models that it reads and writes, for checking a recipe before it runs."""
        return [], []

    def sets_used(self) -> tuple[list[str], list[str]]:
        """The names of sets that its settings make it read and write, for the same check."""
        return [], []

    def let_go(self) -> None:
        """Drops what the stage holds once a Pipeline is done with it."""

    def run_on(self, data: NERDataModule) -> State:
        """Runs a stage that does not train on its own, adding its products to the DataModule's sets."""
        state = lone_state(data)
        self.require_work(state)
        self.run(state)
        return state

    @staticmethod
    def lacks(state: State, name: str | None) -> str | None:
        """The reason to skip, if the stage requires a set that is missing or empty."""
        return f"there are no {name!r} sentences" if name and not state.parts(name) else None

    def stood_in_for(self, state: State, skip_if_trained: bool) -> str | None:
        """The reason to skip, if the stage learns the source and the first model has already done so."""
        if skip_if_trained and state.is_source_learnt():
            return (
                f"the trained encoder stands in for it (--stages.{self.name}.skip_if_trained false runs it)"
            )
        return None

    def require_work(self, state: State) -> None:
        if reason := self.skip_reason(state):
            raise NerDaError(f"{type(self).__name__} has nothing to do: {reason}.")

    def seed(self, state: State, *parts: int | str) -> int:
        return seed_for(state.seed, self.name or type(self).__name__, *parts)

    def rng(self, state: State, *parts: int | str) -> np.random.Generator:
        """Random numbers that every process, and every rerun, draws alike."""
        return np.random.default_rng(self.seed(state, *parts))

    def check_range(self, low: float, high: float = float("inf"), **settings: Any) -> None:
        for setting, value in settings.items():
            if value is not None and not low <= value <= high:
                bounds = f"at least {low}" if high == float("inf") else f"from {low} to {high}"
                raise NerDaError(f"{type(self).__name__}'s {setting} is {value}, and must be {bounds}.")


def lone_state(data: NERDataModule) -> State:
    """The state of a stage outside a Pipeline."""
    if not isinstance(data, NERDataModule):
        raise NerDaError("A stage needs a ner-da DataModule: Trainer.fit(stage, CrossDomainDataModule(…)).")
    loaded = data.load()
    return State(loaded, loaded.sets, seed=global_seed())
