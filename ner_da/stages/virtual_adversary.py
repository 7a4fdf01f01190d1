"""The virtual adversarial training (VAT) variant of PDALN† (Miyato et al., 2018)."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ner_da.inference.tagger import Tagger
from ner_da.nn.batch import Batch
from ner_da.nn.losses import soft_cross_entropy
from ner_da.nn.network import Features
from ner_da.stages.self_training import SelfTrainingStage


class VirtualAdversary(SelfTrainingStage):
    """Eq. 17 against the tagger's own marginals, with the embeddings pushed the way that changes them most.

    Args:
        tagger: The tagger to train in place, when the stage is fitted alone.
        epsilon: The length of each piece's push, as a share of its embedding's length.
    """

    is_graph_safe = True

    def __init__(self, tagger: Tagger | None = None, epsilon: float = 0.1, **kwargs: Any) -> None:
        super().__init__(tagger, **kwargs)
        self.check_range(0, epsilon=epsilon)
        self.epsilon = epsilon

    def consistency(self, batch: Batch, features: Features) -> Tensor:
        crf = self.network.crf
        with torch.no_grad():
            clean = crf.marginals(features.emissions, batch.first)
            embeddings = self.network.encoder.embed(batch.pieces.ids, batch.pieces.cases)
            length = self.epsilon * embeddings.norm(dim=-1, keepdim=True)

        def divergence(push: Tensor) -> Tensor:
            return soft_cross_entropy(clean, crf.marginals(self.network(batch, push).emissions, batch.first))

        # One power iteration, from a probe of full length: a tiny one would vanish in half precision.
        probe = (length * normalize(torch.randn_like(embeddings), dim=-1)).requires_grad_()
        (direction,) = torch.autograd.grad((divergence(probe) * batch.words_of("anchor")).sum(), probe)
        return divergence(length * normalize(direction.nan_to_num(0.0, 0.0, 0.0), dim=-1))
