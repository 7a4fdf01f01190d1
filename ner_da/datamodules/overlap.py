"""Keeps sentences that will be scored out of the text that trains."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

import numpy as np

from ner_da.data.example import Example, fold

# Shorter sentences (24 Latin letters, 8 Chinese characters) stand inside others by chance.
_MIN_BYTES = 24
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], dtype=np.uint64)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|(?<=[。！？\n])")
_HASH_BITS = 24
_BLOCK = 2**20


def without_overlap(examples: Sequence[Example], reserved: Iterable[Example]) -> tuple[list[Example], int]:
    """The examples without the reserved text, and how many were affected.

    Texts are compared after Unicode and case folding. An example that equals a reserved one, or stands
    inside one, is dropped; a longer one that holds a reserved sentence loses only that part.
    """
    texts = {example.text for example in reserved}
    theirs = list(set(map(_folded, texts)))
    if not theirs:
        return list(examples), 0
    ours = [_folded(example.text) for example in examples]
    dropped = {*theirs, *(needle for _, _, needle in _occurrences(ours, theirs))}
    cuts: dict[int, list[tuple[int, int]]] = {}
    sentences = {_folded(sentence) for text in texts for sentence in _SENTENCE_END.split(text)}
    for number, start, needle in _occurrences([*theirs, *sentences], ours):
        cuts.setdefault(number, []).append((start, start + len(needle)))
    kept, affected = [], 0
    for number, (example, text) in enumerate(zip(examples, ours, strict=True)):
        affected += text in dropped or number in cuts
        if text not in dropped:
            kept += _without_parts(example.aligned(), cuts[number]) if number in cuts else [example]
    return kept, affected


def _folded(text: str) -> bytes:
    return fold(text).encode(errors="replace")


def _hashes(data: bytes) -> np.ndarray:
    """A hash of the 24 bytes at each position."""
    octets = np.ndarray((len(data) - 7,), "<u8", data, strides=(1,))
    mixed = octets[:-16] * _MIXERS[0] + octets[8:-8] * _MIXERS[1] + octets[16:] * _MIXERS[2]
    return mixed >> np.uint64(64 - _HASH_BITS)


def _occurrences(needles: Sequence[bytes], texts: Sequence[bytes]) -> Iterator[tuple[int, int, bytes]]:
    """Which text holds which needle where, in order, for needles of `_MIN_BYTES` or more."""
    wanted = {needle for needle in needles if len(needle) >= _MIN_BYTES}
    lengths: dict[bytes, set[int]] = {}
    for needle in wanted:
        lengths.setdefault(needle[:_MIN_BYTES], set()).add(len(needle))
    if not lengths:
        return
    may_open = np.zeros(2**_HASH_BITS, dtype=bool)
    may_open[_hashes(b"".join(lengths))[::_MIN_BYTES]] = True
    joined, origins = b"\n".join(texts), list(accumulate((len(text) + 1 for text in texts), initial=0))
    for block in range(0, len(joined) - _MIN_BYTES + 1, _BLOCK):
        hits = may_open[_hashes(joined[block : block + _BLOCK + _MIN_BYTES - 1])]
        for start in (block + np.flatnonzero(hits)).tolist():
            for length in lengths.get(joined[start : start + _MIN_BYTES], ()):
                if (needle := joined[start : start + length]) in wanted:
                    number = bisect_right(origins, start) - 1
                    yield number, start - origins[number], needle


def _without_parts(example: Example, cuts: list[tuple[int, int]]) -> list[Example]:
    edges = list(accumulate((len(_folded(word)) for word in example.words), initial=0))
    kept = np.ones(len(example.starts), dtype=bool)
    for start, end in cuts:
        kept[bisect_right(edges, start) - 1 : bisect_left(edges, end)] = False
    for first, last, _ in example.word_spans():
        kept[first:last] = kept[first:last].all()  # Half an entity would be a wrong label.
    changes = np.flatnonzero(np.diff(kept, prepend=False, append=False)).tolist()
    return [example.part(first, last) for first, last in zip(changes[::2], changes[1::2], strict=True)]
