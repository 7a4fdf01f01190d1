"""PDALN† 4.1.2 and Algorithm 1: keep the sentences whose domain is hard to tell."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from ner_da.data.example import Example
from ner_da.datamodules.streams import Stream
from ner_da.inference.tagger import Tagger
from ner_da.nn.batch import Batch
from ner_da.nn.distributed import shared_map
from ner_da.nn.losses import domain_cross_entropy, domain_invariance, reverse_gradient
from ner_da.stages.state import State, pseudo_label
from ner_da.stages.tagging import TaggerStage
from ner_da.stages.training import Terms

_SHOWN = 8


class AdversarialSelector(TaggerStage):
    """Trains a copy of the tagger against a domain discriminator, and hands on data, not weights.

    With target labels it ranks the `candidates`; without, the target text, whose best it pseudo-labels.

    Args:
        tagger: The tagger to start from, when the stage is fitted alone. It is left unchanged.
        candidates: The labelled set to choose from; the source, if no stage wrote that set.
        output: The name of the set that it writes.
        keep: The most candidates to keep (n).
        rho: The share of the candidates or of the target text to keep (ρ).
        xi: The slack of Eq. 9 (ξ).
        reversal: How strongly the encoder works against the discriminator.
        discriminator_size: The width of the discriminator's hidden layer.
    """

    is_graph_safe = True

    def __init__(
        self,
        tagger: Tagger | None = None,
        candidates: str = "augmented",
        output: str = "selected",
        keep: int = 1400,
        rho: float = 0.5,
        xi: float = 0.1,
        reversal: float = 0.1,
        discriminator_size: int = 256,
        **kwargs: Any,
    ) -> None:
        super().__init__(tagger, output=output, **kwargs)
        self.check_range(1, keep=keep, discriminator_size=discriminator_size)
        self.check_range(0, 1, rho=rho, xi=xi)
        self.candidates, self.keep, self.rho, self.xi = candidates, keep, rho, xi
        self.reversal, self.discriminator_size = reversal, discriminator_size

    def sets_used(self) -> tuple[list[str], list[str]]:
        return [], [self.output]

    def skip_reason(self, state: State) -> str | None:
        has_both = state.parts("source") and state.examples("labeled", "unlabeled")
        return None if has_both else "it needs a source and some target text"

    def models_used(self) -> tuple[list[str], list[str]]:
        return [self.input], []

    def take_tagger(self) -> Tagger:
        return copy.deepcopy(self.state.model(self.input))

    def streams(self) -> dict[str, Stream]:
        target = [example.without_labels() for example in self.state.examples("labeled", "unlabeled")]
        return {"target": self.stream(target), "source": self.stream(self.state.examples("source"))}

    def build(self) -> None:
        width, size = self.network.encoder.width, self.discriminator_size
        self.discriminator = nn.Sequential(nn.Linear(width, size), nn.ReLU(), nn.Linear(size, 2))

    def loss(self, batch: Batch) -> Terms:
        features = self.network(batch)
        logits = self.discriminator(reverse_gradient(features.words, self.reversal))
        terms = domain_cross_entropy(logits, batch.words_of("target"))
        return {
            "crf": self.network.crf_loss(batch, features.emissions, "source"),
            "domain": (batch.per_word(terms, "source") + batch.per_word(terms, "target")) / 2,
        }

    def invariance(self, examples: Sequence[Example]) -> list[float]:
        """Eq. 9 for each example, from the discriminator's outputs averaged over its words."""
        scores: list[float] = []
        for reading in self.tagger.read(examples, lambda words: self.discriminator(words).sigmoid()):
            lengths = torch.tensor(reading.word_counts)
            source, target = torch.segment_reduce(reading.words.cpu(), "mean", lengths=lengths).T
            scores += domain_invariance(source, target, self.xi).tolist()
        return scores

    def finish(self) -> None:
        has_labels = bool(self.state.parts("labeled"))
        if has_labels:
            pool = self.stream(self.state.examples(self.candidates) or self.state.examples("source")).examples
        else:
            pool = self.active["target"].examples
        scores = np.array(shared_map(self.invariance, pool))
        ranking = np.argsort(-scores, kind="stable")
        count = max(1, min(math.ceil(self.rho * len(pool)), self.keep if has_labels else len(pool)))
        kept = [pool[index] for index in ranking[:count]]
        self.state.sets[self.output] = kept if has_labels else pseudo_label(self.tagger, kept)
        heights, edges = np.histogram(scores, bins=30)
        self.state.notes["selection"] = {
            "candidates": len(pool),
            "selected": count,
            "threshold": float(scores[ranking[count - 1]]),
            "histogram": {"edges": edges.tolist(), "counts": heights.tolist()},
            "kept": [[pool[index].text, float(scores[index])] for index in ranking[:count][:_SHOWN]],
            "dropped": [[pool[index].text, float(scores[index])] for index in ranking[count:][-_SHOWN:]],
        }
