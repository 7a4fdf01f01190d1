"""DAML 3.3: a labelled sentence as one sequence, with each `B-` or `I-` tag before its word and no `O`."""

from collections.abc import Iterable
from typing import NamedTuple

from ner_da.data.example import Example, Span


class Tag(NamedTuple):
    """A type of its own, so that a word such as "B-PER" stays a word."""

    label: str
    opens: bool

    def __str__(self) -> str:
        return f"{'B' if self.opens else 'I'}-{self.label}"


Item = str | Tag


def linearize(example: Example) -> list[Item]:
    example = example.aligned()
    spans = example.word_spans()
    tags = {place: Tag(label, place == first) for first, last, label in spans for place in range(first, last)}
    items: list[Item] = []
    for place, word in enumerate(example.words):
        items += [tags[place], word] if place in tags else [word]
    return items


def delinearize(items: Iterable[Item], annotated: frozenset[str] | None = None) -> Example:
    """The inverse of `linearize`. Raises ValueError for a sequence that no sentence gives."""
    words: list[str] = []
    spans: list[Span] = []
    waiting = None
    for item in items:
        if not isinstance(item, Tag):
            words.append(item)
            waiting = None
        elif waiting:
            break
        elif (waiting := item).opens:
            spans.append((len(words), len(words) + 1, item.label))
        elif spans and spans[-1][1:] == (len(words), item.label):
            spans[-1] = (spans[-1][0], len(words) + 1, item.label)
        else:
            raise ValueError(f"{item} continues no entity.")
    if waiting:
        raise ValueError(f"{waiting} has no word.")
    return Example.from_words(words, spans, annotated=annotated)
