"""Cross-domain anchors (PDALN† 4.1.1): swapping entities for others of the same type."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ner_da.data.example import Example, Span

Mentions = Mapping[str, Sequence[Sequence[str]]]


def mentions_by_type(examples: Iterable[Example]) -> Mentions:
    """The words of every entity, by type. The examples must be aligned."""
    mentions: dict[str, list[Sequence[str]]] = {}
    for example in examples:
        words = example.words
        for first, last, label in example.word_spans():
            mentions.setdefault(label, []).append(words[first:last])
    return mentions


def swap_mentions(
    example: Example, mentions: Mentions, rng: np.random.Generator, share: float = 1.0
) -> Example:
    """The sentence with that share of its entities, on average, replaced by random ones of their type."""
    old, position = example.words, 0
    words: list[str] = []
    spans: list[Span] = []
    for first, last, label in example.word_spans():
        options = mentions.get(label)
        mention = (
            options[int(rng.integers(len(options)))] if options and rng.random() < share else old[first:last]
        )
        words += old[position:first]
        spans.append((len(words), len(words) + len(mention), label))
        words += mention
        position = last
    return Example.from_words(words + old[position:], spans, annotated=example.annotated)
