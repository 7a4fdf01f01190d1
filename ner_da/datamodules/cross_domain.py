"""Pairs any sources with any target, and samples the label budget."""

import random
from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from ner_da.data.example import Example, types_of
from ner_da.data.readers import ReadOptions, source_name
from ner_da.data.types import match_types
from ner_da.datamodules.base import Data, NERDataModule
from ner_da.datamodules.domains import DomainDataModule, declaring_types, stream_all
from ner_da.datamodules.overlap import without_overlap
from ner_da.datamodules.sampling import MAX_UNLABELED, capped_sample
from ner_da.errors import NerDaError, log

# When this much of a source is the target's text, the rest is taken to be so too, split differently.
_SAME_CORPUS = 0.95


class CrossDomainDataModule(NERDataModule):
    """Labelled sources and a target with few labels or none.

    Args:
        source: A corpus name, a file, a DataModule or examples; a list of several; or nothing.
        target: A corpus name, a file, a DataModule or examples. A corpus brings its own splits.
        budget: Keep the labels of this many sampled target sentences and use the rest as unlabelled text.
            0 is the unsupervised setting; by default all labels are kept.
        unlabeled: A file or folder of the target's raw text.
        val: Labelled target data that the run may decide by, unlike a corpus's own validation split.
        test: Labelled target data that is scored once, at the end.
        type_map: Names of source or model types, each with the target type that it stands for.
        reading: How to read the files.
        max_source: Take a sample of this many sentences from each source.
        max_unlabeled: Take a sample of this many texts from a larger unlabelled pool.
        allow_overlap: Keep source sentences that also stand in the target's training text.
            Validation and test sentences are dropped from all training data regardless.
        seed: Of the samples; by default the run's.
    """

    def __init__(
        self,
        source: Any = None,
        target: Any = None,
        budget: int | None = None,
        unlabeled: Any = None,
        val: Any = None,
        test: Any = None,
        type_map: dict[str, str] | None = None,
        reading: ReadOptions = ReadOptions(),  # noqa: B008
        max_source: int | None = None,
        max_unlabeled: int = MAX_UNLABELED,
        allow_overlap: bool = False,
        seed: int | None = None,
    ) -> None:
        super().__init__()
        for name, value in {
            "budget": budget,
            "max_source": max_source,
            "max_unlabeled": max_unlabeled,
        }.items():
            if value is not None and value < 0:
                raise NerDaError(f"--data.{name} is {value}, and must be 0 or more sentences.")
        self.reading, self.type_map, self.seed = reading, dict(type_map or {}), seed
        # Declared types describe the target's files; a source can declare its own.
        self.sources = [_domain(each, replace(reading, types=None)) for each in _several(source)]
        self.target = None if target is None else _domain(target, reading)
        self.given = DomainDataModule(val=val, test=test, reading=reading)
        self.budget, self.unlabeled, self.allow_overlap = budget, unlabeled, allow_overlap
        self.max_source, self.max_unlabeled = max_source, max_unlabeled

    def read(self, seed: int) -> Data:
        if self.budget and self.target is None:
            raise NerDaError(
                f"--data.budget is {self.budget}, but there is no --data.target to take it from."
            )
        seed = seed if self.seed is None else self.seed
        # Without a target or its text, the first source is trained and scored in its own domain.
        is_in_domain = self.target is None and self.unlabeled is None and bool(self.sources)
        scored = self.sources[0] if is_in_domain else self.target or self.given
        explicit_val = self.given.split("val") or (scored.split("val") if scored.splits["val"] else [])
        val, test = explicit_val or scored.split("val"), self.given.split("test") or scored.split("test")
        if explicit_val:
            explicit_val = val = _apart("validation", val, test, "the test data")
        train = declaring_types(self.target.split("train", labeled=None)) if self.target else []
        target_types, target_text = types_of(train), train
        if self.budget != 0 and train and not any(example.entities for example in train):
            raise NerDaError(
                f"The target, {source_name(scored.splits['train'])}, has no entities that can be read. If it "
                "is raw text, give it as --data.unlabeled; otherwise `ner-da check` shows what is wrong."
            )
        spare: list[Example] = []
        if not explicit_val and scored.catalogued and scored.catalogued.lacks_spare_text:
            # Two thirds of the validation text serve as unlabelled text, and are then not scored.
            spare, val = [e for n, e in enumerate(val) if n % 3], val[::3]
        reserved = val + test
        labeled, rest = self._spend_budget(_apart("target", train, reserved), seed)
        pool = _apart("unlabelled", [*spare, *self._pool(seed)], reserved)
        unlabeled = capped_sample(rest + pool, self.max_unlabeled, seed, "unlabelled sentences")
        sets = {"labeled": labeled, "unlabeled": [e.without_labels() for e in unlabeled if e.starts]}
        if explicit_val:
            sets["val"] = explicit_val
        sets |= self._read_sources(target_types, reserved, [] if self.allow_overlap else target_text, seed)
        source_val = self.sources[0].split("val") if self.sources and not is_in_domain else []
        return Data(sets, target_types, val, test, source_val, self.type_map)

    def _spend_budget(self, train: list[Example], seed: int) -> tuple[list[Example], list[Example]]:
        """The labelled sample and the rest. Under one seed, a smaller budget is part of a larger."""
        places = [place for place, example in enumerate(train) if example.is_labeled and example.starts]
        random.Random(seed).shuffle(places)
        if self.budget is not None and self.budget > len(places):
            log.info(
                f"The target has {len(places):,} labelled sentences, fewer than the budget: using them all."
            )
        chosen = set(places[: self.budget])
        return [train[place] for place in sorted(chosen)], [e for n, e in enumerate(train) if n not in chosen]

    def _pool(self, seed: int) -> list[Example]:
        if self.unlabeled is None:
            return []
        texts = (e for e in stream_all(self.unlabeled, "train", self.reading, labeled=False) if e.starts)
        return capped_sample(texts, self.max_unlabeled, seed, "unlabelled texts")

    def _read_sources(
        self, target_types: list[str], reserved: list[Example], target_text: list[Example], seed: int
    ) -> dict[str, list[Example]]:
        """Each source as a set of its own, with the type names of the target or of an earlier source."""
        sets: dict[str, list[Example]] = {}
        known = list(target_types)
        for number, source in enumerate(self.sources, 1):
            everything = declaring_types(source.split("train"))
            examples = _apart(
                source.title, everything, reserved + target_text, "the target's text or the scored data"
            )
            if len(examples) <= (1 - _SAME_CORPUS) * len(everything):
                log.warning(f"Left out the source {source.title}: its text is the target's own.")
                continue
            if self.max_source is not None:
                examples = capped_sample(examples, self.max_source, seed, f"sentences of {source.title}")
            types = types_of(everything)
            renames = {
                old: new for old, new in match_types(types, known, self.type_map).items() if old != new
            }
            if renames:
                log.info(f"Types of {source.title}: {', '.join(f'{a} as {b}' for a, b in renames.items())}.")
                examples = [example.renamed(renames) for example in examples]
            known += [name for name in types if name not in renames and name not in known]
            name = f"source.{source.title}"
            sets[f"{name}-{number}" if name in sets else name] = examples
        known += [name for name in types_of(reserved) if name not in known]
        for old, new in self.type_map.items():
            if known and new not in known:
                raise NerDaError(f"--data.type_map maps {old} to {new!r}, but the data's types are {known}.")
        return sets


def _domain(given: Any, reading: ReadOptions) -> DomainDataModule:
    return given if isinstance(given, DomainDataModule) else DomainDataModule(given, reading=reading)


def _several(source: Any) -> list[Any]:
    """The sources as a list. A list of examples or of rows is one source."""
    if isinstance(source, str) and "," in source and not Path(source).exists():
        return [part.strip() for part in source.split(",")]
    if isinstance(source, list | tuple) and not any(isinstance(s, Example | Mapping) for s in source):
        return list(source)
    return (
        []
        if source is None
        else [source if isinstance(source, Iterable | PathLike | NERDataModule) else str(source)]
    )


def _apart(
    name: str, examples: list[Example], reserved: list[Example], where: str = "the validation or test data"
) -> list[Example]:
    kept, dropped = without_overlap(examples, reserved)
    if dropped:
        log.info(f"Dropped {dropped:,} of {len(examples):,} {name} sentences that also stand in {where}.")
    return kept
