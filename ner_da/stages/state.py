"""What stages read and write."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from ner_da.data.example import Example, types_of
from ner_da.data.types import match_types
from ner_da.datamodules.base import Data
from ner_da.errors import NerDaError, choices, log
from ner_da.evaluation.scores import Score, comparable, score
from ner_da.inference.tagger import Tagger
from ner_da.nn.distributed import shared_map

MAIN = "main"
"""The model that stages train unless told otherwise, and that the run saves."""


@dataclass
class State:
    """The named models and sets of examples of a run.

    A stage changes it by assigning to `models` and `sets`, never by editing what they hold.

    Attributes:
        data: What the run was given. `sets` starts as its sets.
        keep_types: Whether the result also tags the types that only the source or the first model has.
        started_trained: Whether the first model was already a tagger.
        first_types: The types that it knew, under the data's names.
        finished: The record of each finished stage, as in metrics.json.
        notes: JSON values that the running stage wants in the report; `summary` also goes to metrics.json.
        folder: Where the running stage may write files; None outside a Pipeline.
        fit: Trains a stage under the run's Trainer settings; None outside a Pipeline.
        logged_steps: Steps taken by earlier stages, so that loggers see one rising count.
    """

    data: Data
    sets: dict[str, list[Example]]
    models: dict[str, Tagger] = field(default_factory=dict)
    seed: int = 0
    keep_types: bool = False
    started_trained: bool = False
    first_types: frozenset[str] = frozenset()
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    finished: list[dict[str, Any]] = field(default_factory=list)
    notes: dict[str, Any] = field(default_factory=dict)
    folder: Path | None = None
    fit: Callable[[Any], None] | None = None
    logged_steps: int = 0

    def parts(self, name: str) -> dict[str, list[Example]]:
        """The sets called `name` or `name.SOMETHING` that are not empty, such as each source."""
        return {key: part for key, part in self.sets.items() if part and f"{key}.".startswith(f"{name}.")}

    def examples(self, *names: str) -> list[Example]:
        """These sets, pooled. One that does not exist is empty."""
        return [example for name in names for part in self.parts(name).values() for example in part]

    def model(self, name: str) -> Tagger:
        if name not in self.models:
            raise NerDaError(f"No earlier stage wrote a model called {name!r}. {choices(name, self.models)}")
        return self.models[name]

    def predict(self, tagger: Tagger, gold: Sequence[Example]) -> list[Example]:
        """The tagger's predictions for labelled data, under its type names. Processes share the work."""
        predicted = shared_map(tagger.to(self.device).predict, gold)
        tagger.release()
        return self.judged(gold, predicted)

    def judged(self, gold: Sequence[Example], predicted: Sequence[Example]) -> list[Example]:
        """The predictions as they are scored."""
        # A tagger's type with one of the target's names has been mapped already.
        unmapped = {old: new for old, new in self.data.type_map.items() if old not in self.data.target_types}
        predicted = comparable(gold, predicted, unmapped)
        if not (self.keep_types and self.data.target_types):
            return predicted
        # The target's labels say nothing of the kept types, so those cannot count as errors.
        judged = {*self.data.target_types, *types_of(gold)}
        return [replace(p, entities=tuple(e for e in p.entities if e.label in judged)) for p in predicted]

    def score(self, tagger: Tagger, gold: Sequence[Example]) -> Score:
        return score(gold, self.predict(tagger, gold))

    def start_from(self, tagger: Tagger) -> None:
        """Makes the tagger the main model, with its types under the names that the data gives them."""
        self.models[MAIN], self.started_trained = tagger, tagger.is_trained
        old = tagger.network.head.types
        new = self.data.target_types or sorted(
            {t for e in self.examples("source") for t in e.annotated or ()}
        )
        pairs = [f"{name} as {to}" for name, to in self.data.type_map.items()]
        is_mapped = tagger.about.get("type map") == pairs
        renames = match_types(old, new, {} if is_mapped else self.data.type_map)
        if pairs and self.data.target_types:
            tagger.about["type map"] = pairs
        tagger.retype(list(dict.fromkeys(renames.get(name, name) for name in old)), renames)
        self.hide_other_types(tagger)
        self.first_types = frozenset(tagger.network.head.types)
        if tagger.is_trained and new:
            kept = [name if name == to else f"{name} as {to}" for name, to in renames.items()]
            others = [name for name in old if name not in renames]
            added = [name for name in new if name not in renames.values()]
            lists = (kept + others, added, []) if self.keep_types else (kept, added, others)
            log.info(
                "Types kept: {}; added: {}; dropped: {}.".format(*(", ".join(n) or "none" for n in lists))
            )

    def is_source_learnt(self) -> bool:
        """Whether the first model can stand in for training on the source.

        It cannot if the source has a wanted type that it lacks, or if the source is all there is.
        """
        taught = set(types_of(self.examples("source")))
        wanted = taught & set(self.data.target_types) if self.data.target_types else taught
        has_other_work = not taught or bool(self.examples("labeled", "unlabeled"))
        return self.started_trained and has_other_work and wanted <= self.first_types

    def hide_other_types(self, tagger: Tagger) -> None:
        """Has the tagger report the target's types only, provided that it knows any of them."""
        known, wanted = set(tagger.network.head.types), set(self.data.target_types)
        if wanted:
            tagger.hidden_types = frozenset(known - wanted if known & wanted and not self.keep_types else ())


def pseudo_label(tagger: Tagger, examples: Sequence[Example]) -> list[Example]:
    """The examples with the tagger's predictions as their labels."""
    annotated = frozenset(tagger.types)
    return [replace(example, annotated=annotated) for example in shared_map(tagger.predict, examples)]
