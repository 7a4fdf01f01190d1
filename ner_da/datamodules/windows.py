"""Sentences as windows of word pieces, and the windows laid out as tensors."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import torch

from ner_da.data.example import Example
from ner_da.data.words import sentence_ends
from ner_da.datamodules.tokenizer import WordTokenizer
from ner_da.nn.batch import Layout, Pieces

# Fewer distinct shapes mean fewer kernels to compile and graphs to capture.
_RAGGED_MULTIPLE = 16
_ROW_MULTIPLE = 64


class Windows:
    """The pieces of some sentences or documents.

    One that is longer than `max_pieces` is cut into passages of whole sentences, as it would be to train.
    A passage that is still too long becomes overlapping windows, and each of its words is read from the
    window where it is furthest from an edge.

    Attributes:
        lengths: Each window's number of pieces, the special ones included.
        word_counts: Each sentence's number of words, which must not be 0.
        owners: The window of each sentence, then of each word.
        offsets: The place, in that window, of the piece that stands for it.
    """

    def __init__(self, examples: Sequence[Example], tokenizer: WordTokenizer, max_pieces: int) -> None:
        self.special = tokenizer.special
        words = [word for example in examples for word in example.words]
        self.ids, self.cases, piece_counts = tokenizer.encode_with_cases(words)
        self.word_counts = np.array([len(example.starts) for example in examples], dtype=np.int64)
        first_words, word_pieces = _starts(self.word_counts), _starts(piece_counts)
        self.piece_counts = np.add.reduceat(piece_counts, first_words)
        self.first = np.zeros(len(words), dtype=bool)
        self.first[first_words] = True
        frame = len(self.special.opening) + len(self.special.closing)

        opens_passage = self.first.copy()
        for text in np.flatnonzero(self.piece_counts > max_pieces - frame):
            span = slice(first_words[text], first_words[text] + self.word_counts[text])
            opens_passage[span][_cuts(words[span], piece_counts[span], max_pieces - frame)] = True
        passage_pieces = word_pieces[opens_passage]
        sizes = np.diff(passage_pieces, append=len(self.ids))
        overlap = max_pieces // 4
        to_cover = np.maximum(sizes - overlap, 1)
        window_counts = -(-to_cover // (max_pieces - frame - overlap))
        strides = -(-to_cover // window_counts)

        passage, number = _expand(window_counts)
        skipped = number * strides[passage]
        self._starts = passage_pieces[passage] + skipped
        self.lengths = np.minimum(strides[passage] + overlap, sizes[passage] - skipped) + frame

        passage = opens_passage.cumsum() - 1
        place = word_pieces - passage_pieces[passage]
        number = np.clip((place - overlap // 2) // strides[passage], 0, window_counts[passage] - 1)
        word_owners = _starts(window_counts)[passage] + number
        self.owners = np.concatenate([word_owners[first_words], word_owners])
        word_offsets = place - number * strides[passage] + len(self.special.opening)
        self.offsets = np.concatenate([np.zeros_like(first_words), word_offsets])

    def longest_first(self) -> np.ndarray:
        return np.argsort(-self.lengths, kind="stable")

    def groups(self, pieces: int, layout: Layout) -> Iterator[np.ndarray]:
        """The windows, longest first, in groups of about that many pieces."""
        order = self.longest_first()
        while len(order):
            if layout == "padded":
                count = pieces // self.lengths[order[0]]
            else:
                count = np.searchsorted(self.lengths[order[:pieces]].cumsum(), pieces, side="right")
            group, order = np.split(order, [max(count, 1)])
            yield group

    def lay_out(self, chosen: np.ndarray, layout: Layout, min_width: int = 1) -> tuple[Pieces, np.ndarray]:
        """Tensors for the chosen windows, which come longest first.

        Returns them with the flat index of each sentence's and word's piece, or −1 if it was not chosen.
        """
        lengths = self.lengths[chosen]
        runs: tuple[tuple[int, int], ...] = ()
        if layout == "ragged":
            rows, width, origins = 1, _round_up(lengths.sum(), _RAGGED_MULTIPLE), _starts(lengths)
            values, counts = np.unique(lengths, return_counts=True)
            filler = width - int(lengths.sum())
            runs = (*zip(values[::-1].tolist(), counts[::-1].tolist(), strict=True), *[(filler, 1)][:filler])
        elif layout == "rows":
            width = _round_up(max(lengths[0], min_width), _ROW_MULTIPLE)
            rows, origins = _first_fit(lengths.tolist(), width)
        else:
            rows, width = len(chosen), int(lengths[0])
            origins = np.arange(rows) * width
        window, position = _expand(lengths)
        opening, closing = self.special.opening, self.special.closing
        table = np.zeros((4, rows * width), dtype=np.int64)
        table[0] = self.special.padding
        places = self._starts[chosen][window] + position - len(opening)
        pieces, cases = self.ids.take(places, mode="clip"), self.cases.take(places, mode="clip")
        table[:, origins[window] + position] = pieces, cases, position, window + 1
        for offset, piece in enumerate(opening):
            table[:2, origins + offset] = [[piece], [0]]
        for offset, piece in enumerate(closing, -len(closing)):
            table[:2, origins + lengths + offset] = [[piece], [0]]
        origin_of = np.full(len(self.lengths), -1)
        origin_of[chosen] = origins
        index = np.where(origin_of[self.owners] < 0, -1, origin_of[self.owners] + self.offsets)
        ids, word_cases, positions, windows = torch.from_numpy(table).view(4, rows, width)
        return Pieces(ids, word_cases, positions, windows, runs), index


def _cuts(words: Sequence[str], piece_counts: np.ndarray, limit: int) -> list[int]:
    """The words that open a new passage, if each takes as many whole sentences as fit."""
    edges = [0, *piece_counts.cumsum().tolist()]
    cuts = [0]
    for end, next_end in pairwise([*sentence_ends(words), len(words)]):
        if edges[next_end] - edges[cuts[-1]] > limit:
            cuts.append(end)
    return cuts


def _starts(counts: np.ndarray) -> np.ndarray:
    return np.cumsum(counts) - counts


def _expand(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each item of groups with these sizes: its group, and its place in the group."""
    group = np.repeat(np.arange(len(counts)), counts)
    return group, np.arange(len(group)) - _starts(counts)[group]


def _round_up(value: int, multiple: int) -> int:
    return int(-(-value // multiple) * multiple)


def _first_fit(lengths: list[int], width: int) -> tuple[int, np.ndarray]:
    """The number of rows needed, and where each window starts."""
    filled: list[int] = []
    origins = []
    for length in lengths:
        row = next((row for row, used in enumerate(filled) if used + length <= width), len(filled))
        if row == len(filled):
            filled.append(0)
        origins.append(row * width + filled[row])
        filled[row] += length
    return len(filled), np.array(origins)
