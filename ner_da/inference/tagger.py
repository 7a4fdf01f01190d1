"""The tagger that users load, run and save."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from typing import Any, NamedTuple, overload

import numpy as np
import torch
from torch import Tensor

from ner_da.data.example import Entity, Example, Examples
from ner_da.datamodules.tokenizer import WordTokenizer
from ner_da.datamodules.windows import Windows
from ner_da.errors import NerDaError
from ner_da.nn.batch import to_device
from ner_da.nn.freezing import frozen_copy
from ner_da.nn.heap import return_freed_memory
from ner_da.nn.network import Network
from ner_da.nn.precision import PRECISIONS, best_precision

MAX_PIECES = 128

# Words decoded together, and pieces in one forward pass: a CPU is fastest within its cache.
_CHUNK_WORDS = {"cpu": 16_384, "other": 65_536}
_PASS_PIECES = {"cpu": 512, "other": 16_384}
_CHUNK_TEXTS = 8_192


class Reading(NamedTuple):
    """What the network makes of some examples: a vector a sentence, and a row a word, end to end."""

    sentences: Tensor
    words: Tensor
    first: Tensor
    word_counts: list[int]


class Tagger:
    """A network with its tokenizer.

    Attributes:
        max_pieces: The longest window that the encoder reads. Longer texts take several.
        is_trained: False for a bare encoder, which can be fitted but cannot tag.
        hidden_types: Types that the network knows but does not report, because the target lacks them.
        precision: The number format of prediction; None takes the best for the device.
        about: Facts for the model card, such as the encoder's name.
    """

    is_trainable = True

    def __init__(
        self,
        network: Network,
        tokenizer: WordTokenizer,
        max_pieces: int = MAX_PIECES,
        is_trained: bool = False,
        hidden_types: Iterable[str] = (),
        about: Mapping[str, Any] | None = None,
    ) -> None:
        self.network, self.tokenizer = network.eval(), tokenizer
        self.max_pieces = min(max_pieces, network.encoder.max_pieces)
        self.is_trained, self.hidden_types = is_trained, frozenset(hidden_types)
        self.precision: str | None = None
        self.about = dict(about or {})
        self._half_encoder: tuple[Any, Any] | None = None

    @staticmethod
    def load(
        name: str | PathLike[str], device: str | torch.device | None = None, precision: str | None = None
    ) -> Tagger:
        """Load a saved or exported tagger, a run folder, a token-classification model or a bare encoder.

        Args:
            name: A folder or a name on the Hugging Face hub.
            device: By default a GPU, if there is one.
            precision: "32", "bf16" or "16", or Lightning's name for one; by default the best for the device.
        """
        from ner_da.inference.loading import load_tagger

        return load_tagger(name, device, precision)

    def save(self, folder: str | PathLike[str], overwrite: bool = False) -> None:
        """Write safetensors and JSON that load offline. The folder appears whole or not at all."""
        from ner_da.inference.storage import save_tagger

        save_tagger(self, folder, overwrite)

    def export(self, folder: str | PathLike[str], int8: bool = False, overwrite: bool = False) -> None:
        """Write a model that `load` runs in ONNX Runtime on a CPU. It needs the `onnx` extra."""
        from ner_da.inference.exporting import export

        device = self.device
        try:
            export(self.to("cpu"), folder, int8, overwrite)
        finally:
            self.to(device)

    def require_trained(self) -> None:
        if not self.is_trained:
            name = self.about.get("encoder", "This model")
            raise NerDaError(f"{name} is an encoder with no entity types. Train it first with `ner-da fit`.")

    @property
    def types(self) -> list[str]:
        """The entity types that it tags."""
        return [name for name in self.network.head.types if name not in self.hidden_types]

    @property
    def device(self) -> torch.device:
        return self.network.crf.transitions.device

    def to(self, device: str | torch.device) -> Tagger:
        self.network.to(device)
        return self

    def retype(self, types: Sequence[str], renames: Mapping[str, str] | None = None) -> None:
        """Change the network's types to `types`, keeping what it knows of those with the same name."""
        self.network.head = self.network.head.retyped(types, renames)
        self.hidden_types &= set(types)

    @overload
    def predict(self, texts: str | Example) -> Example: ...  # type: ignore[overload-overlap]
    @overload
    def predict(self, texts: Iterable[str | Example]) -> Examples: ...
    def predict(self, texts: str | Example | Iterable[str | Example]) -> Example | Examples:
        """Tag one text or many. Each result has `text`, and `entities` with offsets and probabilities."""
        if isinstance(texts, str | Example):
            return next(self.stream([texts]))
        return Examples(self.stream(texts))

    def stream(self, texts: Iterable[str | Example]) -> Iterator[Example]:
        """`predict`, lazily and in flat memory."""
        self.require_trained()
        for chunk in self._chunks(map(as_example, texts)):
            worded = [example for example in chunk if example.starts]
            found = iter(self._entities(worded) if worded else ())
            for e in chunk:
                yield Example(e.text, e.starts, e.ends, next(found) if e.starts else (), None, e.meta)

    def marginals(self, examples: Sequence[Example]) -> list[np.ndarray]:
        """For each example, which must have words, the probability of every tag at every word."""
        tables: list[np.ndarray] = []
        for reading in self.read(examples):
            table = self.network.crf.marginals(reading.words, reading.first).detach().cpu().numpy()
            tables += np.split(table, np.cumsum(reading.word_counts)[:-1])
        return tables

    def embed(self, examples: Sequence[Example]) -> Tensor:
        """The sentence vector of each example, which must have words."""
        return torch.cat([reading.sentences for reading in self.read(examples)])

    def read(
        self, examples: Iterable[Example], per_word: Callable[[Tensor], Tensor] | None = None
    ) -> Iterator[Reading]:
        """Run the network without dropout, a chunk of examples at a time.

        `per_word` turns word vectors into the rows that are kept; by default they are the tag scores.
        """
        return (self._read(chunk, per_word) for chunk in self._chunks(examples))

    def _read(
        self, examples: Sequence[Example], per_word: Callable[[Tensor], Tensor] | None = None
    ) -> Reading:
        with self._evaluating():
            return self._encode(Windows(examples, self.tokenizer, self.max_pieces), per_word)

    def _encode(self, windows: Windows, per_word: Callable[[Tensor], Tensor] | None) -> Reading:
        encoder, device, count = self._encoder(), self.device, len(windows.word_counts)
        layout = encoder.layout(device, is_training=False)
        sentences, words, places = [], [], []
        for chosen in windows.groups(self._pass_pieces(), layout):
            pieces, index = windows.lay_out(chosen, layout)
            present = np.flatnonzero(index >= 0)
            pieces, wanted = to_device((pieces, torch.from_numpy(index[present])), device)
            vectors = encoder(pieces)[wanted].float()
            opening = int(np.searchsorted(present, count))
            sentences.append(vectors[:opening].clone())
            words.append((per_word or self.network.head)(vectors[opening:]))
            places.append(present)
        place = np.concatenate(places)
        arrays = (place[place < count].argsort(), place[place >= count].argsort(), windows.first)
        sentence_order, word_order, first = to_device(tuple(map(torch.from_numpy, arrays)), device)
        counts = windows.word_counts.tolist()
        return Reading(torch.cat(sentences)[sentence_order], torch.cat(words)[word_order], first, counts)

    def _entities(self, examples: Sequence[Example]) -> list[tuple[Entity, ...]]:
        reading, labels = self._read(examples), self.network.head.types
        with torch.no_grad():
            starts, ends, types, scores = self.network.crf.entities(reading.words, reading.first)
        sentence = (reading.first.cumsum(0) - 1)[starts]
        origins = reading.first.nonzero().squeeze(1)[sentence]
        rows = torch.stack([sentence, starts - origins, ends - origins - 1, types], 1).tolist()
        found: list[list[Entity]] = [[] for _ in examples]
        for (number, first, last, kind), score in zip(rows, scores.tolist(), strict=True):
            if labels[kind] not in self.hidden_types:
                example = examples[number]
                start, end = example.starts[first], example.ends[last]
                found[number].append(Entity(start, end, labels[kind], example.text[start:end], score))
        return list(map(tuple, found))

    def _pass_pieces(self) -> int:
        return _PASS_PIECES.get(self.device.type, _PASS_PIECES["other"])

    def _chunks(self, examples: Iterable[Example]) -> Iterator[list[Example]]:
        limit = _CHUNK_WORDS.get(self.device.type, _CHUNK_WORDS["other"])
        chunk, words = [], 0
        for example in examples:
            chunk.append(example)
            words += len(example.starts)
            if words >= limit or len(chunk) >= _CHUNK_TEXTS:
                yield chunk
                chunk, words = [], 0
                return_freed_memory()
        if chunk:
            yield chunk

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        was_training = self.network.training
        try:
            if was_training:
                self.network.eval()
            with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
                yield
        finally:
            if was_training:
                self.network.train()
                self.release()

    def _encoder(self) -> Any:
        """The encoder in the precision of prediction. A half-precision copy is kept until weights change."""
        encoder = self.network.encoder
        dtype = PRECISIONS[self.precision or best_precision(self.device)]
        if dtype == torch.float32:
            return encoder
        version = (dtype, self.device, sum(weight._version for weight in encoder.parameters()))
        if self._half_encoder is None or self._half_encoder[0] != version:
            self._half_encoder = version, frozen_copy(encoder, dtype)
        return self._half_encoder[1]

    def release(self) -> None:
        """Drop the half-precision copy of the weights; the next prediction makes a new one."""
        self._half_encoder = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_half_encoder": None}

    def __repr__(self) -> str:
        return f"Tagger(encoder={self.about.get('encoder')!r}, types={self.types})"


def as_example(text: str | Example) -> Example:
    if isinstance(text, str):
        return Example.from_text(text)
    if not isinstance(text, Example):
        raise NerDaError(
            f"predict takes strings or Examples, not {type(text).__name__} ({text!r:.40}). "
            "For text that is already split, pass Example.from_words(words)."
        )
    return text.by_character()
