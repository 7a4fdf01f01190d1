"""Long documents as bounded training segments."""

from collections.abc import Iterable, Iterator

import numpy as np

from ner_da.data.example import Example
from ner_da.data.words import sentence_ends
from ner_da.datamodules.tokenizer import WordTokenizer

_CHUNK = 2048


def training_segments(
    examples: Iterable[Example], tokenizer: WordTokenizer, max_pieces: int
) -> list[Example]:
    """The examples in the form that trains: aligned to words, none empty, and none past `max_pieces`.

    A cut never falls inside an entity, so an entity longer than the limit makes a longer segment.
    """
    aligned = [example.aligned() for example in map(Example.by_character, examples) if example.starts]
    limit = max_pieces - len(tokenizer.special.opening) - len(tokenizer.special.closing)
    segments = []
    for start in range(0, len(aligned), _CHUNK):
        chunk = aligned[start : start + _CHUNK]
        _, counts = tokenizer.encode([word for example in chunk for word in example.words])
        edges = np.concatenate([[0], counts.cumsum()])
        first = 0
        for example in chunk:
            last = first + len(example.starts)
            if edges[last] - edges[first] <= limit:
                segments.append(example)
            else:
                segments.extend(_cut(example, edges[first : last + 1], limit))
            first = last
    return segments


def _cut(example: Example, edges: np.ndarray, limit: int) -> Iterator[Example]:
    words, spans = example.words, example.word_spans()
    # How good a cut before each word is: 0 inside an entity, 2 after a sentence, otherwise 1.
    merit = np.array([1] * len(words) + [3])
    merit[sentence_ends(words)] = 2
    for first, last, _ in spans:
        merit[first + 1 : last] = 0
    first = 0
    while first < len(words):
        reach = max(int(np.searchsorted(edges, edges[first] + limit, side="right")) - 1, first + 1)
        last = reach - int(merit[first + 1 : reach + 1][::-1].argmax())
        while merit[last] == 0:
            last += 1
        yield example.part(first, last)
        first = last
