"""Which generated sentences are worth training on."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from ner_da.data.example import Example, fold
from ner_da.evaluation.scores import spans
from ner_da.inference.tagger import Tagger
from ner_da.stages.state import State

_TRAIN_MORE = "raise the stage's epochs or steps"
_VARY_MORE = "raise the stage's temperature or lower its epochs"
FIXES = {
    "unfinished": _TRAIN_MORE,
    "garbled": "choose a generator for this language",
    "copy": _VARY_MORE,
    "repeat": _VARY_MORE,
    "no_entity": _TRAIN_MORE,
    "contradicted": "lower the stage's temperature or set its judge to null",
}
"""Each reason to drop a sample, with what to change if it is the main one."""


@dataclass
class SampleFilter:
    """Collects one set's samples.

    Attributes:
        known: The folded text of the sentences that the run already has.
        judge: A tagger that must find the same entities, among the types that it knows.
    """

    state: State
    known: Collection[str]
    judge: Tagger | None = None
    kept: list[Example] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)
    _seen: set[str] = field(default_factory=set)

    @property
    def sampled(self) -> int:
        return len(self.kept) + self.dropped.total()

    def add(self, samples: Sequence[Example | str]) -> None:
        """A string stands for a sample that was dropped for that reason."""
        fresh = []
        for sample in samples:
            if isinstance(sample, str):
                self.dropped[sample] += 1
            elif fault := self._fault(sample):
                self.dropped[fault] += 1
            else:
                fresh.append(sample)
        agreed = self._agreed(fresh, self.judge) if self.judge and fresh else fresh
        self.dropped["contradicted"] += len(fresh) - len(agreed)
        self.kept += agreed

    def _fault(self, sample: Example) -> str | None:
        text = fold(sample.text)
        if text in self.known:
            return "copy"
        if text in self._seen:
            return "repeat"
        self._seen.add(text)
        return None if sample.entities else "no_entity"

    def _agreed(self, samples: list[Example], judge: Tagger) -> list[Example]:
        types = set(judge.types)
        return [
            sample
            for sample, predicted in zip(samples, self.state.predict(judge, samples), strict=True)
            if not any(label in types for _, _, label in set.symmetric_difference(*spans(sample, predicted)))
        ]
