"""What the network reads: a few tensors that describe many sentences."""

from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, Literal, TypeVar

import torch
from torch import Tensor

Layout = Literal["ragged", "rows", "padded"]
"""All windows in one row; several windows in each row of a fixed width; or one window a row."""

T = TypeVar("T")


@dataclass(frozen=True)
class Pieces:
    """Windows of word pieces, laid out as (rows, width).

    Attributes:
        cases: The letter case of each piece's word.
        positions: Count from 0 in each window.
        windows: The same number throughout a window, and 0 on padding.
        runs: In the ragged layout, (length, count) of each run of equally long windows.
    """

    ids: Tensor
    cases: Tensor
    positions: Tensor
    windows: Tensor
    runs: tuple[tuple[int, int], ...] = ()


@dataclass(frozen=True)
class Batch:
    """The sentences of every stream of one forward pass, in stream order, with their words end to end.

    Under DDP a process holds only its own `pieces`, but every other field describes the whole batch.

    Attributes:
        streams: Each stream's name and number of sentences.
        index: The piece that stands for each sentence, then for each word; −1 if another process has it.
        first: True at the first word of a sentence.
        tags: Each word's tag; `O` where it has no label.
        allowed: (words, tags): the tags that agree with what is known of each word.
        word_streams: Each word's place in `streams`, and −1 for padding.
        soft_labels: (words, tags): a teacher's probabilities, for streams that have them.
        is_shared: Whether other processes encode a part of this batch.
    """

    pieces: Pieces
    streams: tuple[tuple[str, int], ...]
    index: Tensor
    first: Tensor
    tags: Tensor
    allowed: Tensor
    word_streams: Tensor
    soft_labels: Tensor | None = None
    is_shared: bool = False

    @property
    def num_sentences(self) -> int:
        return sum(size for _, size in self.streams)

    def size(self, *names: str) -> int:
        """How many sentences these streams hold. A stream that the batch lacks counts as empty."""
        return sum(size for name, size in self.streams if name in names)

    def words_of(self, *names: str) -> Tensor:
        """A mask of these streams' words."""
        mask = torch.zeros_like(self.first)
        for number, (name, _) in enumerate(self.streams):
            if name in names:
                mask = mask | (self.word_streams == number)
        return mask

    def sentences_of(self, vectors: Tensor, *names: str) -> Tensor:
        """These streams' rows of a tensor that has a row a sentence, in the order named."""
        parts = dict(zip(dict(self.streams), vectors.split([size for _, size in self.streams]), strict=True))
        return torch.cat([parts.get(name, vectors[:0]) for name in names])

    def per_sentence(self, terms: Tensor, *names: str) -> Tensor:
        """The sum of these streams' word terms over their number of sentences."""
        return (terms * self.words_of(*names)).sum() / max(self.size(*names), 1)

    def per_word(self, terms: Tensor, *names: str) -> Tensor:
        """The mean of these streams' word terms."""
        mask = self.words_of(*names)
        return (terms * mask).sum() / mask.sum().clamp_min(1)


def map_tensors(value: T, function: Callable[[Tensor], Any]) -> T:
    """A copy of nested dataclasses and tuples with `function` applied to every tensor, in a fixed order."""
    if isinstance(value, Tensor):
        return function(value)
    if is_dataclass(value) and not isinstance(value, type):
        return replace(
            value, **{f.name: map_tensors(getattr(value, f.name), function) for f in fields(value)}
        )
    if isinstance(value, tuple):
        return tuple(map_tensors(item, function) for item in value)  # type: ignore[return-value]
    return value


def to_device(value: T, device: torch.device) -> T:
    if device.type == "cuda":  # From pinned memory the copy does not wait for the GPU's queue.
        return map_tensors(value, lambda tensor: tensor.pin_memory().to(device, non_blocking=True))
    return value if device.type == "cpu" else map_tensors(value, lambda tensor: tensor.to(device))
