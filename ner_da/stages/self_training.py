"""PDALN† Eq. 17: what the progressive distiller and its two variants share."""

from typing import Any

from torch import Tensor

from ner_da.datamodules.streams import Stream
from ner_da.inference.tagger import Tagger
from ner_da.nn.batch import Batch
from ner_da.nn.network import Features
from ner_da.stages.aligning import AligningStage
from ner_da.stages.state import State
from ner_da.stages.training import Terms


class SelfTrainingStage(AligningStage):
    """(1 − γ) times Eq. 15 or 16 on the selected data, plus γ times a subclass's `consistency`.

    Args:
        tagger: The tagger to train in place, when the stage is fitted alone.
        data: The selected set. If no stage wrote it: the source, or without target labels the target
            text as the tagger labels it.
        gamma: The weight of the consistency term (γ).
    """

    def __init__(
        self, tagger: Tagger | None = None, data: str = "selected", gamma: float = 0.5, **kwargs: Any
    ) -> None:
        super().__init__(tagger, **kwargs)
        self.check_range(0, 1, gamma=gamma)
        self.data, self.gamma = data, gamma

    def consistency(self, batch: Batch, features: Features) -> Tensor:
        """A cross-entropy for each word of the batch; those of the selected sentences count."""
        raise NotImplementedError

    def sets_used(self) -> tuple[list[str], list[str]]:
        return [self.data], []

    def skip_reason(self, state: State) -> str | None:
        if not state.model(self.input).is_trained:
            return "it needs a trained tagger as its teacher"
        if not (state.examples(self.data, "source") if state.parts("labeled") else state.parts("unlabeled")):
            return "it needs selected sentences, a source, or unlabelled text and no target labels"
        return None

    def streams(self) -> dict[str, Stream]:
        if self.state.parts("labeled"):
            selected = self.state.examples(self.data) or self.state.examples("source")
        else:
            selected = list(self.pseudo_labeled(self.data))
        return {"anchor": self.stream(selected, self.batch_size // 2), **self.target_streams()}

    def contrasted(self) -> list[str]:
        return ["anchor"]

    def loss(self, batch: Batch) -> Terms:
        features = self.network(batch)
        terms = {
            name: (1 - self.gamma) * term for name, term in self.adaptation_terms(batch, features).items()
        }
        if self.gamma:
            terms["consistency"] = self.gamma * batch.per_word(self.consistency(batch, features), "anchor")
        return terms
