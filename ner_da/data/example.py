"""The one data type: text, word offsets and entity spans."""

from __future__ import annotations

import html
import unicodedata
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple

from ner_da.data.words import Offsets, is_unspaced, join_words, split_words

Span = tuple[int, int, str]
"""Start, exclusive end and type: in words or in characters, as the function that takes it says."""

UNLABELED: frozenset[str] = frozenset()


class Entity(NamedTuple):
    """A mention. Offsets count code points, `end` is exclusive, and only predictions have a score."""

    start: int
    end: int
    label: str
    text: str
    score: float | None = None


@dataclass(slots=True)
class Example:
    """A sentence or a document. Treat it as immutable: sets of examples share them.

    Attributes:
        starts: Where each word starts in `text`.
        ends: Where each word ends.
        entities: In order of position. As read from a file, they may overlap or end inside a word.
        annotated: The types that were looked for; any other is unknown here rather than absent.
            None means every type, and the empty set means that the text has no labels.
        meta: The input's id and other fields, carried through to the output.
    """

    text: str
    starts: Offsets = field(repr=False)
    ends: Offsets = field(repr=False)
    entities: tuple[Entity, ...] = ()
    annotated: frozenset[str] | None = field(default=None, repr=False)
    meta: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def from_text(cls, text: str, spans: Iterable[Span] | None = None, **fields: Any) -> Example:
        """Raw text, with entities in character offsets or, without `spans`, unlabelled."""
        if spans is None:
            return cls(text, *split_words(text), annotated=UNLABELED, **fields)
        entities = tuple(Entity(start, end, label, text[start:end]) for start, end, label in sorted(spans))
        return cls(text, *split_words(text), entities, **fields)

    @classmethod
    def from_words(cls, words: Sequence[str], spans: Iterable[Span] = (), **fields: Any) -> Example:
        """Words, with entities in word positions."""
        text, starts, ends = join_words(words)
        offsets = [(starts[first], ends[last - 1], label) for first, last, label in sorted(spans)]
        entities = tuple(Entity(start, end, label, text[start:end]) for start, end, label in offsets)
        return cls(text, starts, ends, entities, **fields)

    @property
    def words(self) -> list[str]:
        text = self.text
        return [text[start:end] for start, end in zip(self.starts, self.ends, strict=True)]

    @property
    def is_labeled(self) -> bool:
        return self.annotated != UNLABELED

    def word_spans(self) -> list[Span]:
        """The entities in word positions, each widened to the words that it touches."""
        return [
            (bisect_right(self.ends, entity.start), bisect_left(self.starts, entity.end), entity.label)
            for entity in self.entities
        ]

    def without_labels(self) -> Example:
        return replace(self, entities=(), annotated=UNLABELED)

    def renamed(self, names: Mapping[str, str]) -> Example:
        """The same example with the types in `names` renamed."""
        entities = tuple(e._replace(label=names.get(e.label, e.label)) for e in self.entities)
        annotated = self.annotated and frozenset(names.get(name, name) for name in self.annotated)
        return replace(self, entities=entities, annotated=annotated)

    def part(self, first: int, last: int) -> Example:
        """Words `first` up to `last`, with the entities that start in them. The example must be aligned."""
        origin, end = self.starts[first], self.ends[last - 1]
        low, high = (bisect_left(self.entities, edge, key=lambda e: e.start) for edge in (origin, end))
        return replace(
            self,
            text=self.text[origin:end],
            starts=tuple(start - origin for start in self.starts[first:last]),
            ends=tuple(end - origin for end in self.ends[first:last]),
            entities=tuple(
                Entity(e.start - origin, min(e.end, end) - origin, e.label, e.text[: end - e.start], e.score)
                for e in self.entities[low:high]
            ),
        )

    def by_character(self) -> Example:
        """Chinese that a file gave in words, split as raw text would be, so that the two tag alike."""
        if len(self.starts) == len(self.text) or not is_unspaced(self.text):
            return self
        starts, ends = split_words(self.text)
        return replace(self, starts=starts, ends=ends)

    def aligned(self) -> Example:
        """A form that tags can express: words split where an entity ends inside one, and no overlaps."""
        entities = longest_disjoint(self.entities)
        cuts = {edge for entity in entities for edge in entity[:2] if self._is_inside_word(edge)}
        starts, ends = self.starts, self.ends
        if cuts:
            starts, ends = tuple(sorted([*starts, *cuts])), tuple(sorted([*ends, *cuts]))
        snapped = []
        for entity in entities:
            first, last = bisect_right(ends, entity.start), bisect_left(starts, entity.end)
            if first < last:
                start, end = starts[first], ends[last - 1]
                snapped.append(Entity(start, end, entity.label, self.text[start:end], entity.score))
        if not cuts and tuple(snapped) == self.entities:
            return self
        return replace(self, starts=starts, ends=ends, entities=tuple(snapped))

    def _is_inside_word(self, offset: int) -> bool:
        word = bisect_left(self.starts, offset) - 1
        return word >= 0 and offset < self.ends[word]

    def _repr_html_(self) -> str:
        parts, position = [], 0
        for entity in longest_disjoint(self.entities):
            parts += [html.escape(self.text[position : entity.start]), _mark(entity)]
            position = entity.end
        parts.append(html.escape(self.text[position:]))
        return f'<p style="line-height:2;white-space:pre-wrap">{"".join(parts)}</p>'


class Examples(list[Example]):
    """A list of examples that a notebook shows as highlighted text."""

    SHOWN = 50

    def _repr_html_(self) -> str:
        rest = f"<p>… and {len(self) - self.SHOWN:,} more</p>" if len(self) > self.SHOWN else ""
        return "".join(example._repr_html_() for example in self[: self.SHOWN]) + rest


def _mark(entity: Entity) -> str:
    hue = zlib.crc32(entity.label.encode(errors="replace")) % 360
    title = "" if entity.score is None else f' title="{entity.score:.2f}"'
    return (
        f'<mark{title} style="background:hsl({hue} 80% 85%);color:#111;padding:.15em .3em;'
        f'border-radius:.3em">{html.escape(entity.text)} '
        f'<small style="font-weight:600">{html.escape(entity.label)}</small></mark>'
    )


def longest_disjoint(entities: Sequence[Entity]) -> tuple[Entity, ...]:
    """The entities in order of position; of two that overlap, the longer."""
    if all(left.end <= right.start for left, right in pairwise(entities)):
        return tuple(entities)
    taken = bytearray(max(entity.end for entity in entities))
    kept = []
    for entity in sorted(entities, key=lambda e: (e.start - e.end, e.start)):
        if taken.find(1, entity.start, entity.end) < 0:
            taken[entity.start : entity.end] = b"\1" * (entity.end - entity.start)
            kept.append(entity)
    return tuple(sorted(kept, key=lambda e: e.start))


def types_of(examples: Iterable[Example]) -> list[str]:
    """Every type that the examples hold or declare, sorted."""
    found: set[str] = set()
    for example in examples:
        found.update(example.annotated or (), (entity.label for entity in example.entities))
    return sorted(found)


def fold(text: str) -> str:
    """The form in which two sentences count as the same: Unicode and case folded, without spaces."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())
