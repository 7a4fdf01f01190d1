"""The objective that PDALN†'s Eq. 13 to 16 share. They differ only in which sentences each term sees."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from torch import Tensor, nn

from ner_da.augment.eda import distort, read_synonyms
from ner_da.data.example import Example
from ner_da.datamodules.streams import Stream
from ner_da.inference.tagger import Tagger
from ner_da.nn.batch import Batch
from ner_da.nn.losses import contrastive, sentence_mmd, word_mmd
from ner_da.nn.network import Features
from ner_da.stages.state import pseudo_label
from ner_da.stages.tagging import TaggerStage

TARGET = ("labeled", "unlabeled")
_DISTORTED = "distorted "
_PROJECTION_SIZE = 128


class AligningStage(TaggerStage):
    """Pulls a labelled stream, `anchor`, towards the target's streams: `labeled`, `unlabeled` and `pseudo`.

    Args:
        tagger: The tagger to train in place, when the stage is fitted alone.
        sentence_weight: The weight of the MMD between sentence vectors (α, or α′ without labels).
        word_weight: The weight of the MMD between word vectors of each type (β, or 1 − α′ without labels).
        contrastive_weight: The weight of the contrastive loss; 0 also spares its distorted sentences.
        mu: The weight of each type in the word MMD (μ).
        temperature: Of the contrastive loss (τ).
        distortion: The share of a sentence's words that EDA edits.
        synonyms: A file with a group of synonyms a line, which enables EDA's two synonym edits.
    """

    def __init__(
        self,
        tagger: Tagger | None = None,
        sentence_weight: float = 0.1,
        word_weight: float = 0.05,
        contrastive_weight: float = 0.02,
        mu: float = 0.25,
        temperature: float = 0.05,
        distortion: float = 0.1,
        synonyms: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(tagger, **kwargs)
        self.check_range(0, sentence_weight=sentence_weight, word_weight=word_weight, mu=mu)
        self.check_range(0, contrastive_weight=contrastive_weight)
        self.check_range(1e-6, temperature=temperature)
        self.check_range(0, 1, distortion=distortion)
        self.sentence_weight, self.word_weight, self.mu = sentence_weight, word_weight, mu
        self.contrastive_weight, self.temperature, self.distortion = (
            contrastive_weight,
            temperature,
            distortion,
        )
        self.synonyms = read_synonyms(synonyms) if synonyms else {}

    def target_streams(self) -> dict[str, Stream]:
        """The target's two streams, which together are half a batch."""
        present = [name for name in TARGET if self.state.parts(name)]
        size = self.batch_size // (2 * max(len(present), 1))
        return {name: self.stream(self.state.examples(name), size) for name in present}

    def pseudo_labeled(self, name: str) -> Sequence[Example]:
        """The selector's pseudo-labelled sentences or, if none ran, all the target text labelled now."""
        return self.state.examples(name) or pseudo_label(self.tagger, self.state.examples("unlabeled"))

    def contrasted(self) -> list[str]:
        """The streams whose sentences are contrasted with their distortions."""
        return list(self.active)

    def build(self) -> None:
        self.projection = nn.Linear(self.network.encoder.width, _PROJECTION_SIZE, bias=False)

    def vary(self, drawn: dict[str, Stream], step: int) -> dict[str, Stream]:
        if not self.contrastive_weight:
            return drawn
        rng = self.rng(self.state, "distort", step)
        distorted = {
            _DISTORTED + name: replace(
                drawn[name],
                examples=[distort(e, rng, self.distortion, self.synonyms) for e in drawn[name].examples],
                soft_labels=None,
            )
            for name in self.contrasted()
        }
        return {**drawn, **distorted}

    def adaptation_terms(self, batch: Batch, features: Features) -> dict[str, Tensor]:
        """The weighted terms of Eq. 13 to 16."""
        terms = {"crf": self.network.crf_loss(batch, features.emissions, "anchor", "labeled")}
        if self.sentence_weight and batch.size(*TARGET):
            anchor, target = (
                batch.sentences_of(features.sentences, *names) for names in (["anchor"], TARGET)
            )
            terms["sentence_mmd"] = self.sentence_weight * sentence_mmd(anchor, target)
        if self.word_weight and batch.size("labeled", "pseudo"):
            sides = batch.words_of("anchor"), batch.words_of("labeled", "pseudo")
            distance = word_mmd(features.words, batch.tags, *sides, len(self.network.head.types), self.mu)
            terms["word_mmd"] = self.word_weight * distance
        if self.contrastive_weight:
            projected, names = self.projection(features.sentences), self.contrasted()
            originals = batch.sentences_of(projected, *names)
            distorted = batch.sentences_of(projected, *(_DISTORTED + name for name in names))
            terms["contrastive"] = self.contrastive_weight * contrastive(
                originals, distorted, self.temperature
            )
        return terms
