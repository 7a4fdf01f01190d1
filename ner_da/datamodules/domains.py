"""DataModules for one domain: a corpus of the catalogue, or files."""

import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from ner_da.data.checks import find_problems
from ner_da.data.corpora import Corpus, load_corpus
from ner_da.data.example import Example, types_of
from ner_da.data.readers import ReadOptions, source_name
from ner_da.data.sources import as_corpus, load_source
from ner_da.datamodules.base import Data, NERDataModule
from ner_da.errors import log


def _is_path(item: Any) -> bool:
    """A list of strings is texts, unless it starts with a file. Path.exists would raise on a long text."""
    return isinstance(item, PathLike) or (isinstance(item, str) and os.path.exists(item))  # noqa: PTH110


def stream_all(source: Any, split: str, reading: ReadOptions, labeled: bool | None) -> Iterator[Example]:
    """The examples of anything that the readers take, or of a list of files."""
    parts = source if isinstance(source, list) and source and _is_path(source[0]) else [source]
    return chain.from_iterable(load_source(part, split, reading, labeled=labeled) for part in parts)


def declaring_types(examples: list[Example]) -> list[Example]:
    """The examples, each saying that the types of its set were looked for, and so no others."""
    types = frozenset(types_of(examples))
    declarations = {example.annotated for example in examples}
    if None not in declarations and (undeclared := types.difference(*filter(None, declarations))):
        # With no sentence that rules a type out, a tagger would learn to see it everywhere.
        return [replace(e, annotated=e.annotated | undeclared) if e.annotated else e for e in examples]
    # A set without any entity says that there are none, of whatever type.
    return [replace(e, annotated=types) if types and e.annotated is None else e for e in examples]


class DomainDataModule(NERDataModule):
    """One domain's splits. Alone it is a target with all its labels.

    Args:
        train: A corpus name or a file. A corpus brings its own validation and test splits.
        val: A file to use as the validation split.
        test: A file to use as the test split.
        reading: How to read the files.
    """

    corpus: str | None = None

    def __init__(
        self, train: Any = None, val: Any = None, test: Any = None, reading: ReadOptions | None = None
    ) -> None:
        super().__init__()
        self.splits = {"train": self.corpus if train is None else train, "val": val, "test": test}
        self.reading = reading or ReadOptions()

    @property
    def catalogued(self) -> Corpus | None:
        """The corpus that brings the splits, unless the domain is files or a single split."""
        named = as_corpus(self.splits["train"])
        return named[0] if named and named[1] is None else None

    @property
    def title(self) -> str:
        train = self.splits["train"]
        return Path(train).stem.replace(":", "-") if isinstance(train, str | PathLike) else "examples"

    def split(self, name: str, labeled: bool | None = True) -> list[Example]:
        """The examples of "train", "val" or "test"; none if the domain has no such split."""
        source = self.splits[name]
        if source is None:
            return load_corpus(self.catalogued.name, name) if self.catalogued else []
        examples = list(stream_all(source, name, self.reading, labeled))
        if as_corpus(source) is None:
            for problem in find_problems(source_name(source), examples):
                log.warning(problem)
        return examples

    def read(self, seed: int) -> Data:
        from ner_da.datamodules.cross_domain import CrossDomainDataModule

        return CrossDomainDataModule(target=self).read(seed)


class CoNLLDataModule(DomainDataModule):
    """CoNLL-2003 English newswire: PER, LOC, ORG and MISC."""

    corpus = "conll2003"


class WNUTDataModule(DomainDataModule):
    """Tweets of the WNUT shared tasks. The ten types of 2016 are mapped to CoNLL's four.

    Args:
        year: Which shared task.
    """

    def __init__(self, train: Any = None, year: Literal[2016, 2017] = 2016, **kwargs: Any) -> None:
        super().__init__(f"wnut{year}" if train is None else train, **kwargs)


class WeiboDataModule(DomainDataModule):
    """Chinese Weibo messages: named and nominal PER, LOC and ORG."""

    corpus = "weibo"


class MSRADataModule(DomainDataModule):
    """MSRA Chinese newswire, also known as SIGHAN 2006: PER, LOC and ORG."""

    corpus = "msra"
