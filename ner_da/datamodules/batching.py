"""The one batcher: from the streams of a step to the tensors of one forward pass."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ner_da.data.example import Example
from ner_da.datamodules.streams import Stream
from ner_da.datamodules.tokenizer import WordTokenizer
from ner_da.datamodules.windows import Windows
from ner_da.nn.batch import Batch, Layout


@dataclass(frozen=True)
class Batcher:
    """Packs training segments. With several processes each gets the same batch, and its share of pieces.

    Attributes:
        caseless_share: The share of sentences that show an uncased encoder no letter case, so that it can
            still tag text without capitals.
    """

    tokenizer: WordTokenizer
    types: Sequence[str]
    max_pieces: int
    layout: Layout
    rank: int = 0
    world: int = 1
    pass_words: int = 1_200
    caseless_share: float = 0.15

    def passes(
        self, streams: Mapping[str, Stream], rng: np.random.Generator, at_least: int = 1, bounded: bool = True
    ) -> tuple[tuple[Batch, float], ...]:
        """The streams dealt out into forward passes, each with its share of the sentences.

        If `bounded`, long segments make more passes, so that memory stays what short sentences need.
        """
        count = at_least
        if bounded:
            words = sum(len(example.starts) for stream in streams.values() for example in stream.examples)
            count = max(count, math.ceil(words / (self.pass_words * self.world)))
        count = min(count, *map(len, streams.values()))
        sentences = sum(map(len, streams.values()))
        parts = [{name: s.take(range(n, len(s), count)) for name, s in streams.items()} for n in range(count)]
        return tuple((self(part, rng), sum(map(len, part.values())) / sentences) for part in parts)

    def __call__(self, streams: Mapping[str, Stream], rng: np.random.Generator) -> Batch:
        examples = [example for stream in streams.values() for example in stream.examples]
        windows = Windows(examples, self.tokenizer, self.max_pieces)
        stream_of = np.repeat(np.arange(len(streams)), [len(stream) for stream in streams.values()])
        mask_shares = np.array([stream.mask_share for stream in streams.values()])
        if mask_shares.any():
            hidden = rng.random(len(windows.ids)) < np.repeat(mask_shares[stream_of], windows.piece_counts)
            windows.ids = np.where(hidden, self.tokenizer.special.mask, windows.ids)
        windows.cases *= np.repeat(rng.random(len(examples)) >= self.caseless_share, windows.piece_counts)

        order = windows.longest_first()
        mine = order[self.rank :: self.world]
        # A process left without a window still has to join the others' exchanges.
        pieces, index = windows.lay_out(mine if len(mine) else order[-1:], self.layout, self.max_pieces)
        if not len(mine):
            index[:] = -1

        tags, allowed = self._labels(examples, windows.word_counts)
        word_streams = np.repeat(stream_of, windows.word_counts)
        soft_labels = None
        for number, stream in enumerate(streams.values()):
            if stream.soft_labels:
                soft_labels = np.zeros(allowed.shape, np.float32) if soft_labels is None else soft_labels
                soft_labels[word_streams == number] = np.concatenate(list(stream.soft_labels.values()))

        # As many words as pieces, so that the number of rows alone decides every shape.
        spare = pieces.ids.numel() - len(tags) if self.layout == "rows" and self.world == 1 else 0
        return Batch(
            pieces,
            streams=tuple((name, len(stream)) for name, stream in streams.items()),
            index=_padded(index, spare, 0),
            first=_padded(windows.first, spare, True),
            tags=_padded(tags, spare, 0),
            allowed=_padded(allowed, spare, True),
            word_streams=_padded(word_streams, spare, -1),
            soft_labels=None if soft_labels is None else _padded(soft_labels, spare, 0),
            is_shared=self.world > 1,
        )

    def _labels(self, examples: Sequence[Example], word_counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each word's tag, and what it may be: outside entities, `O` or a type that was not looked for."""
        opening = {name: 2 * number + 1 for number, name in enumerate(self.types)}
        tags = np.zeros(word_counts.sum(), dtype=np.int64)
        offset = 0
        for example in examples:
            for first, last, label in example.word_spans():
                tags[offset + first : offset + last] = opening[label] + 1
                tags[offset + first] = opening[label]
            offset += len(example.starts)
        unknown = {
            annotated: [
                True,
                *(annotated is not None and t not in annotated for t in self.types for _ in "BI"),
            ]
            for annotated in {example.annotated for example in examples}
        }
        outside = np.repeat(np.array([unknown[example.annotated] for example in examples]), word_counts, 0)
        return tags, np.where(tags[:, None] > 0, tags[:, None] == np.arange(outside.shape[1]), outside)


def _padded(values: np.ndarray, spare: int, filler: float) -> torch.Tensor:
    return torch.from_numpy(
        np.concatenate([values, np.full((spare, *values.shape[1:]), filler, values.dtype)])
    )
