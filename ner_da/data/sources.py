"""What a user names as data: a corpus, one of its splits, or anything that the readers take."""

from collections.abc import Iterator
from pathlib import Path

from ner_da.data.corpora import CORPORA, Corpus, find_corpus, load_corpus
from ner_da.data.example import Example
from ner_da.data.readers import ReadOptions, Source, stream
from ner_da.data.readers.files import STDIN
from ner_da.data.readers.options import DEFAULTS
from ner_da.errors import NerDaError, choices

_SPLIT_NAMES = {"dev": "val", "valid": "val", "validation": "val"}


def as_corpus(source: Source) -> tuple[Corpus, str | None] | None:
    """The corpus that `name` or `name:split` stands for, with that split; None for any other source.

    A file wins over a corpus of its name. A folder does not: write it as `./name`.
    """
    if not isinstance(source, str) or source == STDIN or Path(source).is_file():
        return None
    name, _, split = source.partition(":")
    if (corpus := find_corpus(name)) is None:
        if Path(source).name == source and "." not in source and not Path(source).exists():
            raise NerDaError(f"{source!r} is neither a file nor a corpus. {choices(name.lower(), CORPORA)}")
        return None
    split = _SPLIT_NAMES.get(split.lower(), split.lower())
    if split and split not in corpus.splits:
        raise NerDaError(f"{corpus.name} has no split {split!r}. {choices(split, corpus.splits)}")
    return corpus, split or None


def load_source(
    source: Source, split: str = "train", options: ReadOptions = DEFAULTS, *, labeled: bool | None = None
) -> Iterator[Example]:
    """The source's examples. `split` applies to a corpus named without one, and `options` to files."""
    if (named := as_corpus(source)) is None:
        return stream(source, options, labeled=labeled)
    corpus, split = named[0], named[1] or split
    if split not in corpus.splits:
        others = " or ".join(f"{corpus.name}:{other}" for other in corpus.splits)
        raise NerDaError(f"{corpus.name} has no {split} split. Use {others}.")
    examples = load_corpus(corpus.name, split)
    return map(Example.without_labels, examples) if labeled is False else iter(examples)
