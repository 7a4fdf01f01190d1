"""Soft distillation on the target's unlabelled text."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from ner_da.data.example import Example
from ner_da.datamodules.sampling import capped_sample
from ner_da.datamodules.streams import Stream
from ner_da.inference.tagger import Tagger
from ner_da.nn.batch import Batch
from ner_da.nn.distributed import shared_map
from ner_da.nn.losses import soft_cross_entropy
from ner_da.stages.state import State
from ner_da.stages.tagging import TaggerStage
from ner_da.stages.training import Terms


class Distiller(TaggerStage):
    """Teachers label the clean target text; the student must agree with them with pieces of it hidden.

    Args:
        tagger: The tagger to train in place, when the stage is fitted alone.
        teachers: The models whose probabilities are averaged. Those of skipped stages are left out,
            and without any the student's first weights teach.
        requires: Run only if there is a set of this name, such as `labeled`.
        mask_share: The share of the unlabelled text's pieces that the student does not see.
        labeled_share: The share of each batch that comes from the labelled target sentences.
        labeled_mask_share: The share of their pieces that the student does not see.
        swap_share: The share of their entities that each step replaces by others of the same type.
        min_outside_weight: Teachers that find fewer entities in the text than the labels hold have their
            probability of `O` scaled down until the two rates match, but by no more than this factor.
    """

    is_graph_safe = True
    sums_over_sentences = True

    def __init__(
        self,
        tagger: Tagger | None = None,
        teachers: list[str] | None = None,
        requires: str | None = None,
        mask_share: float = 0.3,
        labeled_share: float = 0.25,
        labeled_mask_share: float = 0.1,
        swap_share: float = 0.3,
        min_outside_weight: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(tagger, **kwargs)
        self.check_range(0, 1, mask_share=mask_share, labeled_share=labeled_share)
        self.check_range(0, 1, labeled_mask_share=labeled_mask_share, swap_share=swap_share)
        self.check_range(0.01, 1, min_outside_weight=min_outside_weight)
        self.teachers, self.mask_share, self.labeled_share = teachers or [], mask_share, labeled_share
        self.labeled_mask_share, self.swap_share = labeled_mask_share, swap_share
        self.requires, self.min_outside_weight = requires, min_outside_weight

    def models_used(self) -> tuple[list[str], list[str]]:
        return [self.input, *self.teachers], [self.output]

    def sets_used(self) -> tuple[list[str], list[str]]:
        return [*filter(None, [self.requires])], []

    def skip_reason(self, state: State) -> str | None:
        if reason := self.lacks(state, "unlabeled") or self.lacks(state, self.requires):
            return reason
        if (labeled := state.examples("labeled")) and not any(example.entities for example in labeled):
            return "the labels hold no entity, and would teach it to find none"
        return None if state.model(self.input).is_trained else "it needs a trained tagger"

    def take_tagger(self) -> Tagger:
        self._teachers = [self.state.models[name] for name in self.teachers if name in self.state.models]
        return super().take_tagger()

    def streams(self) -> dict[str, Stream]:
        labeled = self.state.examples("labeled") if self.labeled_share else []
        gold = round(self.labeled_share * self.batch_size) if labeled else 0
        text = self.stream(
            self.state.examples("unlabeled"), self.batch_size - gold, mask_share=self.mask_share
        )
        noise = {"mask_share": self.labeled_mask_share, "swap_share": self.swap_share}
        return {"unlabeled": text, "labeled": self.stream(labeled, gold, True, **noise)}

    def build(self) -> None:
        text = self.active["unlabeled"]
        # The teachers need not read more than the student can.
        limit = (self.steps or max(self.max_steps, self.trainer.max_steps)) * text.batch_size
        text.examples = capped_sample(text.examples, limit, self.seed(self.state), "texts to distil on")
        tables = shared_map(self._teach, text.examples)
        self._teachers = []
        table = np.concatenate(tables)
        table[:, 0] *= self._outside_weight(table)
        table /= table.sum(1, keepdims=True)
        text.soft_labels = dict(enumerate(np.split(table, np.cumsum(list(map(len, tables)))[:-1])))

    def _outside_weight(self, table: np.ndarray) -> float:
        """The factor on `O` at which as large a share of the words is in entities as in the labels."""
        labeled = self.state.examples("labeled")
        inside = sum(last - first for example in labeled for first, last, _ in example.word_spans())
        if not inside:
            return 1.0
        share = min(inside / sum(len(example.starts) for example in labeled), 1)
        odds = table[:, 1:].max(1) / np.maximum(table[:, 0], 1e-9)
        weight = float(np.clip(np.quantile(odds, 1 - share), self.min_outside_weight, 1))
        self.state.notes["summary"] = {"outside_weight": weight}
        return weight

    def _teach(self, examples: Sequence[Example]) -> list[np.ndarray]:
        types, votes = self.network.head.types, []
        for teacher in self._teachers or [self.tagger]:
            if teacher.network.head.types != types:
                teacher = copy.deepcopy(teacher)
                teacher.retype(types)
            votes.append(teacher.to(self.state.device).marginals(examples))
            teacher.release()
        return [np.mean(vote, 0) for vote in zip(*votes, strict=True)]

    def loss(self, batch: Batch) -> Terms:
        assert batch.soft_labels is not None
        emissions = self.network(batch).emissions
        soft = soft_cross_entropy(batch.soft_labels, self.network.crf.marginals(emissions, batch.first))
        terms = {"soft": batch.per_sentence(soft, "unlabeled")}
        if batch.size("labeled"):
            terms["crf"] = self.network.crf_loss(batch, emissions, "labeled")
        return terms
