"""Sets labels aside for the guard to judge by."""

import math

from ner_da.data.example import fold
from ner_da.stages.base import Stage
from ner_da.stages.state import State

HELD_OUT = "heldout"


class Holdout(Stage):
    """Moves part of `labeled` to `heldout`, when there is no validation file. `Guard` gives it back.

    Args:
        share: The share of the labelled sentences to hold out.
        min_entities: With fewer entities than this in that share, nothing is held out:
            chance alone would move F1 by more than adaptation does.
        requires: Run only if there is a set of this name, such as the one that adaptation needs.
    """

    def __init__(self, share: float = 0.2, min_entities: int = 100, requires: str | None = None) -> None:
        self.check_range(0, 0.9, share=share)
        self.share, self.min_entities, self.requires = share, min_entities, requires

    def _chosen(self, state: State) -> set[int]:
        """Repeats of a sentence stay together, so that none is both trained on and judged by."""
        texts = [fold(example.text) for example in state.examples("labeled")]
        distinct = list(dict.fromkeys(texts))
        order = self.rng(state).permutation(len(distinct))
        chosen = {distinct[index] for index in order[: math.floor(self.share * len(distinct))]}
        return {index for index, text in enumerate(texts) if text in chosen}

    def sets_used(self) -> tuple[list[str], list[str]]:
        return [*filter(None, [self.requires])], [HELD_OUT]

    def skip_reason(self, state: State) -> str | None:
        labeled = state.examples("labeled")
        if reason := self.lacks(state, "labeled") or self.lacks(state, self.requires):
            return reason
        if state.parts("val"):
            return "the validation data will judge"
        entities = sum(len(labeled[index].entities) for index in self._chosen(state))
        if entities < max(self.min_entities, 1):
            return f"{entities} held-out entities would be too few to judge by, so the fixed recipe runs"
        return None

    def run(self, state: State) -> None:
        labeled, chosen = state.examples("labeled"), self._chosen(state)
        state.sets[HELD_OUT] = [labeled[index] for index in sorted(chosen)]
        state.sets["labeled"] = [example for index, example in enumerate(labeled) if index not in chosen]
