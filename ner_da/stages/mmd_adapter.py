"""PDALN† Eq. 13 and 14: train on the source while the two domains' features are drawn together."""

from typing import Any

import torch

from ner_da.datamodules.streams import Stream
from ner_da.inference.tagger import Tagger
from ner_da.nn.batch import Batch
from ner_da.nn.losses import sentence_mmd
from ner_da.stages.aligning import TARGET, AligningStage
from ner_da.stages.state import State
from ner_da.stages.training import Terms

_WATCHED_SENTENCES = 150


class MMDAdapter(AligningStage):
    """The CRF loss, the two MMDs and the contrastive loss: Eq. 14 with target labels, Eq. 13 without.

    Args:
        tagger: The tagger to train in place, when the stage is fitted alone.
        pseudo: The pseudo-labelled set for Eq. 13's word MMD. If no stage wrote it, the tagger labels
            all the target text.
    """

    is_graph_safe = True

    def __init__(self, tagger: Tagger | None = None, pseudo: str = "selected", **kwargs: Any) -> None:
        super().__init__(tagger, **kwargs)
        self.pseudo = pseudo

    def skip_reason(self, state: State) -> str | None:
        return (
            None if state.parts("source") and state.examples(*TARGET) else "it needs a source and target text"
        )

    def streams(self) -> dict[str, Stream]:
        streams = {"anchor": self.stream(self.state.examples("source"), self.batch_size // 2)}
        if self.word_weight and not self.state.parts("labeled") and self.tagger.is_trained:
            streams["pseudo"] = self.stream(self.pseudo_labeled(self.pseudo), self.batch_size // 4)
        return {**streams, **self.target_streams()}

    def build(self) -> None:
        super().build()
        self._note_domain_gap("before")

    def loss(self, batch: Batch) -> Terms:
        return self.adaptation_terms(batch, self.network(batch))

    def finish(self) -> None:
        self._note_domain_gap("after")

    def _note_domain_gap(self, moment: str) -> None:
        """The MMD between the domains, and their vectors in a plane: on held-out sentences, if any."""
        state = self.state
        pools = state.data.source_val or state.examples("source"), state.data.val or state.examples(*TARGET)
        watched = [[example for example in pool if example.starts] for pool in pools]
        if min(map(len, watched)) < 2:
            return
        state.notes.setdefault("summary", {})["mmd_is_held_out"] = bool(
            state.data.source_val and state.data.val
        )
        spread = [examples[:: -(-len(examples) // _WATCHED_SENTENCES)] for examples in watched]
        source, target = (self.tagger.embed(examples).cpu() for examples in spread)
        centred = torch.cat([source, target]) - torch.cat([source, target]).mean(0)
        plane = (centred @ torch.linalg.svd(centred, full_matrices=False).Vh[:2].T).double().round(decimals=3)
        state.notes.setdefault("summary", {})[f"mmd_{moment}"] = float(sentence_mmd(source, target))
        state.notes.setdefault("features", {})[moment] = {
            "source": plane[: len(source)].tolist(),
            "target": plane[len(source) :].tolist(),
        }
