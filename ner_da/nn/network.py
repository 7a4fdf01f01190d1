"""The tagger's network: an encoder, a linear head and a CRF, for a named list of types."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor, nn

from ner_da.nn.batch import Batch
from ner_da.nn.crf import CRF
from ner_da.nn.distributed import SumOverProcesses
from ner_da.nn.dropout import Dropout

if TYPE_CHECKING:  # An exported tagger runs without transformers.
    from ner_da.nn.encoder import Encoder

_NEVER = -1e4


class Features(NamedTuple):
    """A vector for each sentence and each word, and each word's tag scores; never in half precision."""

    sentences: Tensor
    words: Tensor
    emissions: Tensor


class Head(nn.Module):
    """From word vectors to tag scores and paths: everything that depends on the types.

    Args:
        depth: Rows of the linear layer a tag, whose probabilities add up. It is above 1 only for an
            imported head with more tags than BIO, or after types were merged.
    """

    def __init__(self, width: int, types: Sequence[str], depth: int = 1) -> None:
        super().__init__()
        self.types, self.depth = tuple(types), depth
        self.crf = CRF(len(types))
        self.dropout = Dropout(0.1)
        self.linear = nn.Linear(width, self.crf.num_tags * depth)
        nn.init.normal_(self.linear.weight, std=0.02)
        nn.init.zeros_(self.linear.bias)

    def forward(self, words: Tensor) -> Tensor:
        with torch.autocast(words.device.type, enabled=False):
            scores = self.linear(self.dropout(words.to(self.linear.weight.dtype)))
        return scores if self.depth == 1 else scores.unflatten(-1, (-1, self.depth)).logsumexp(-1)

    @classmethod
    @torch.no_grad()
    def from_rows(cls, linear: nn.Linear, types: Sequence[str], rows: Sequence[Sequence[int]]) -> "Head":
        """A head whose tag k takes `rows[k]` of `linear`. A tag without rows starts afresh."""
        head = cls(linear.in_features, types, max(1, *map(len, rows))).to(linear.weight)
        weight, bias = head.linear.weight.unflatten(0, (len(rows), -1)), head.linear.bias.view(len(rows), -1)
        for tag, taken in enumerate(map(list, rows)):
            bias[tag, 1:] = _NEVER
            weight[tag, : len(taken)] = linear.weight[taken]
            bias[tag, : len(taken)] = 0.0 if linear.bias is None else linear.bias[taken]
        return head

    @torch.no_grad()
    def retyped(self, types: Sequence[str], renames: Mapping[str, str] | None = None) -> "Head":
        """A head for `types` that keeps, by name, what this one has learnt."""
        names = [(renames or {}).get(name, name) for name in self.types]
        if names == list(types) == list(self.types):
            return self
        origins = [[0]] + [
            [2 * old + offset for old, old_name in enumerate(names) if old_name == name]
            for name in types
            for offset in (1, 2)
        ]
        rows = [[tag * self.depth + row for tag in tags for row in range(self.depth)] for tags in origins]
        head = Head.from_rows(self.linear, types, rows)
        new = torch.tensor([tag for tag, tags in enumerate(origins) if tags])
        old = torch.tensor([tags[0] for tags in origins if tags])
        head.crf.start_transitions[new] = self.crf.start_transitions[old]
        head.crf.end_transitions[new] = self.crf.end_transitions[old]
        head.crf.transitions[new[:, None], new] = self.crf.transitions[old[:, None], old]
        return head.train(self.training)


class Network(nn.Module):
    def __init__(self, encoder: "Encoder", head: Head) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head

    @property
    def crf(self) -> CRF:
        return self.head.crf

    def forward(self, batch: Batch, perturbation: Tensor | None = None) -> Features:
        """Under DDP each process encodes its share, and all get the whole batch's features.

        Losses are thus written as for one process, including those that compare sentences.
        """
        vectors = self.encoder(batch.pieces, perturbation).index_select(0, batch.index.clamp_min(0))
        vectors = vectors.to(self.head.linear.weight.dtype)
        if batch.is_shared:
            vectors = SumOverProcesses.apply(vectors * (batch.index >= 0).unsqueeze(1))
        sentences, words = vectors.split([batch.num_sentences, len(batch.first)])
        return Features(sentences, words, self.head(words))

    def crf_loss(self, batch: Batch, emissions: Tensor, *streams: str) -> Tensor:
        """The mean negative log-likelihood of these streams' sentences."""
        terms = self.crf.negative_log_likelihood(emissions, batch.first, batch.allowed)
        return batch.per_sentence(terms, *streams)
