"""The one scorer: exact-match entity F1, from counts by type."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ner_da.data.example import Example, types_of
from ner_da.data.types import match_types

Score = dict[str, Any]
"""`f1`, `precision` and `recall` as fractions, and `per_type` with the same and `support` for each type."""


class Counts(NamedTuple):
    correct: int = 0
    predicted: int = 0
    gold: int = 0

    def rates(self) -> dict[str, float]:
        return {
            "f1": 2 * self.correct / max(self.predicted + self.gold, 1),
            "precision": self.correct / max(self.predicted, 1),
            "recall": self.correct / max(self.gold, 1),
        }


def comparable(
    gold: Sequence[Example], predicted: Sequence[Example], type_map: Mapping[str, str] | None = None
) -> list[Example]:
    """The predictions under the gold data's names for the types."""
    renames = match_types(types_of(predicted), types_of(gold), type_map)
    if all(old == new for old, new in renames.items()):
        return list(predicted)
    return [example.renamed(renames) for example in predicted]


def spans(gold: Example, predicted: Example) -> tuple[set[tuple[int, int, str]], set[tuple[int, int, str]]]:
    """The gold and the predicted spans. A type that the gold did not look for cannot be judged."""
    judged = (e for e in predicted.entities if gold.annotated is None or e.label in gold.annotated)
    return {entity[:3] for entity in gold.entities}, {entity[:3] for entity in judged}


def count_by_type(gold: Iterable[Example], predicted: Iterable[Example]) -> dict[str, Counts]:
    tallies: list[Counter[str]] = [Counter(), Counter(), Counter()]
    for truth, guess in map(spans, gold, predicted):
        for tally, found in zip(tallies, (truth & guess, guess, truth), strict=True):
            tally.update(span[2] for span in found)
    return {name: Counts(*(tally[name] for tally in tallies)) for name in sorted(tallies[1] | tallies[2])}


def score_of(counts: Mapping[str, Counts]) -> Score:
    per_type = {name: {**count.rates(), "support": count.gold} for name, count in counts.items()}
    return {**Counts(*map(sum, zip(*counts.values(), strict=True))).rates(), "per_type": per_type}


def score(gold: Sequence[Example], predicted: Sequence[Example]) -> Score:
    """The micro-averaged score of predictions for the same texts. Types are matched by name."""
    return score_of(count_by_type(gold, comparable(gold, predicted)))
