"""Between tags, in any scheme, and spans of words."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ner_da.data.example import Span

UNTYPED = "ENTITY"
"""The type of entities that are tagged with a bare B, I, E or S."""

_BIOES = dict(zip("BIESMLU", "BIESIES", strict=True))
_PREFIXED = re.compile(r"([BIESMLUbiesmlu])[-_](\S.*)")
_SUFFIXED = re.compile(r"(\S.*)-([BIESMLU])")
_TYPE_NAME = re.compile(r"[^\W\d][\w./ -]+")


class Tag(NamedTuple):
    """A tag whose prefix is one of B, I, O, E and S, or empty where the tag is only a type's name (IO)."""

    prefix: str
    label: str


OUTSIDE = Tag("O", "")


def parse_tag(text: str) -> Tag | None:
    """A tag of IO, IOB1, BIO, BIOES, BILOU or BMES, or None for anything else."""
    text = text.strip()
    if text in ("O", "o"):
        return OUTSIDE
    if text.upper() in _BIOES:
        return Tag(_BIOES[text.upper()], UNTYPED)
    if match := _PREFIXED.fullmatch(text):
        return Tag(_BIOES[match[1].upper()], match[2])
    if match := _SUFFIXED.fullmatch(text):
        return Tag(_BIOES[match[2]], match[1])
    return Tag("", text) if _TYPE_NAME.fullmatch(text) and text[1] not in "-_" else None


@dataclass
class TagDecoder:
    """Turns one file's tags into spans as conlleval does, and counts the breaches of the file's scheme.

    Only the whole file shows what is a breach: `I-` opens an entity by right in IOB1, and by mistake in BIO.
    """

    _begun: int = 0
    _closed: int = 0
    _unbegun: list[int] = field(default_factory=list)
    _unclosed: list[int] = field(default_factory=list)

    def decode(self, tags: Sequence[Tag], place: int = 0) -> list[Span]:
        """The spans of one sentence, which `repairs` will call `place`."""
        inside = [position for position, tag in enumerate(tags) if tag is not OUTSIDE]
        spans: list[Span] = []
        previous = OUTSIDE
        for position in inside:
            prefix, label = tag = tags[position]
            adjacent = label == previous.label and spans[-1][1] == position
            if adjacent and prefix not in ("B", "S") and previous.prefix not in ("E", "S"):
                spans[-1] = (spans[-1][0], position + 1, label)
            else:
                spans.append((position, position + 1, label))
                if prefix not in ("B", "S"):
                    self._unbegun.append(place)
                elif not adjacent:
                    self._begun += 1
            previous = tag
        for _, end, _ in spans:
            if tags[end - 1].prefix in ("E", "S"):
                self._closed += 1
            else:
                self._unclosed.append(place)
        return spans

    def repairs(self) -> dict[str, list[int]]:
        """The places of the repaired entities, by what was wrong with them."""
        found = {
            "entities that open without a B- tag": (self._unbegun, self._begun),
            "entities that end without an E- or L- tag": (self._unclosed, self._closed),
        }
        # A stray B- does not make an IOB1 file a BIO one.
        return {fault: places for fault, (places, proper) in found.items() if 0 < len(places) <= 10 * proper}


def spans_to_tags(spans: Iterable[Span], length: int) -> list[str]:
    """BIO tags for disjoint spans over `length` words."""
    tags = ["O"] * length
    for first, last, label in spans:
        tags[first:last] = [f"B-{label}", *[f"I-{label}"] * (last - first - 1)]
    return tags
