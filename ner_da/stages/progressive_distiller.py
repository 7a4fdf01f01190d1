"""PDALN† 4.2.3: each round's student becomes the next round's teacher."""

from typing import Any

import torch
from torch import Tensor

from ner_da.inference.tagger import Tagger
from ner_da.nn.batch import Batch
from ner_da.nn.distributed import shared_map
from ner_da.nn.losses import soft_cross_entropy
from ner_da.nn.network import Features
from ner_da.stages.self_training import SelfTrainingStage
from ner_da.stages.training import Step


class ProgressiveDistiller(SelfTrainingStage):
    """Eq. 17 against the CRF marginals of a teacher that is frozen for a round.

    A frozen teacher gives the same answer every time, so it labels the round's sentences once, when the
    round starts, and a step runs the student alone.

    Args:
        tagger: The tagger to train in place, when the stage is fitted alone.
        rounds: Into how many rounds the steps are divided.
    """

    is_graph_safe = True

    def __init__(self, tagger: Tagger | None = None, rounds: int = 3, **kwargs: Any) -> None:
        super().__init__(tagger, **kwargs)
        self.check_range(1, rounds=rounds)
        self.rounds = rounds

    def build(self) -> None:
        super().build()
        self._round = -1

    def round_of(self, step: int) -> int:
        return step * self.rounds // self.total_steps

    def draw(self, step: int) -> Step:
        if self.gamma and self.round_of(step) != self._round:
            self._round, selected = self.round_of(step), self.active["anchor"]
            seed = self.seed(self.state, "anchor")
            steps = [later for later in range(step, self.total_steps) if self.round_of(later) == self._round]
            needed = sorted({index for later in steps for index in selected.indices(later, seed)})
            tables = shared_map(self.tagger.marginals, [selected.examples[n] for n in needed])
            selected.soft_labels = dict(zip(needed, tables, strict=True))
        return super().draw(step)

    def consistency(self, batch: Batch, features: Features) -> Tensor:
        assert batch.soft_labels is not None
        return soft_cross_entropy(
            batch.soft_labels, self.network.crf.marginals(features.emissions, batch.first)
        )

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        tables = self.active["anchor"].soft_labels or {}
        checkpoint["teacher"] = self._round, {index: torch.tensor(table) for index, table in tables.items()}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self._round, tables = checkpoint["teacher"]
        self.active["anchor"].soft_labels = {index: table.numpy() for index, table in tables.items()} or None
