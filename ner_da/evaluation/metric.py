"""The scorer as a torchmetrics Metric, for Lightning's validation and test loops."""

from collections.abc import Sequence

import torch
from torchmetrics import Metric

from ner_da.data.example import Example
from ner_da.evaluation.scores import Counts, count_by_type


class SpanF1(Metric):
    """Micro F1, precision and recall over exact spans. The counts add up across processes."""

    full_state_update = False
    higher_is_better = True
    counts: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.add_state("counts", torch.zeros(3, dtype=torch.long), dist_reduce_fx="sum")

    def update(self, predicted: Sequence[Example], gold: Sequence[Example]) -> None:
        for counts in count_by_type(gold, predicted).values():
            self.counts += self.counts.new_tensor(counts)

    def compute(self) -> dict[str, torch.Tensor]:
        rates = Counts(*self.counts.tolist()).rates()
        return {name: torch.tensor(rate, device=self.device) for name, rate in rates.items()}
