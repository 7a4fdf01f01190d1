"""The Mean Teacher variant of PDALN† (Tarvainen and Valpola, 2017)."""

import copy
from typing import Any, Self

import torch
from torch import Tensor

from ner_da.inference.tagger import Tagger
from ner_da.nn.batch import Batch
from ner_da.nn.losses import soft_cross_entropy
from ner_da.nn.network import Features
from ner_da.stages.self_training import SelfTrainingStage


class MeanTeacher(SelfTrainingStage):
    """Eq. 17 against a teacher whose weights are a moving average of the student's.

    Args:
        tagger: The tagger to train in place, when the stage is fitted alone.
        decay: How much of its own weights the teacher keeps at each step.
    """

    is_graph_safe = True

    def __init__(self, tagger: Tagger | None = None, decay: float = 0.98, **kwargs: Any) -> None:
        super().__init__(tagger, **kwargs)
        self.check_range(0, 1, decay=decay)
        self.decay = decay

    def build(self) -> None:
        super().build()
        self.teacher = copy.deepcopy(self.network).requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if hasattr(self, "teacher"):
            self.teacher.eval()
        return self

    def consistency(self, batch: Batch, features: Features) -> Tensor:
        with torch.no_grad():
            taught = self.teacher.crf.marginals(self.teacher(batch).emissions, batch.first)
        return soft_cross_entropy(taught, self.network.crf.marginals(features.emissions, batch.first))

    @torch.no_grad()
    def after_update(self) -> None:
        torch._foreach_lerp_(list(self.teacher.parameters()), list(self.network.parameters()), 1 - self.decay)
