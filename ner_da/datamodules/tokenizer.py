"""Words to word pieces. Each distinct word is tokenised once, which is what makes batches cheap to build."""

import unicodedata
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers

from ner_da.data.words import LETTER_CASES, is_unspaced, letter_case

MAX_WORD_PIECES = 16
"""A longer word, such as a URL, keeps its first pieces: only the very first carries the tag."""

_MAX_WORD_CHARACTERS = 96
_MAX_CACHED_WORDS = 30_000
_PLAIN_PUNCTUATION = str.maketrans("“”‘’—–", "\"\"''--")


@dataclass(frozen=True)
class SpecialPieces:
    """The ids that open and close a window, pad a row, stand for an unknown word and hide a piece."""

    opening: Sequence[int]
    closing: Sequence[int]
    padding: int
    unknown: int
    mask: int


@dataclass(eq=False)
class WordTokenizer:
    backend: Tokenizer
    special: SpecialPieces
    _cache: dict[str, bytes] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        self.backend.no_padding()
        self.backend.no_truncation()
        self.backend.encode_special_tokens = True  # "[SEP]" in a user's text is text.

    def __deepcopy__(self, memo: dict[int, Any]) -> "WordTokenizer":
        return self

    @classmethod
    def from_transformers(cls, tokenizer: Any) -> "WordTokenizer":
        framed = tokenizer("a", return_special_tokens_mask=True)
        ids, is_special = framed["input_ids"], framed["special_tokens_mask"]
        opening, closing = ids[: is_special.index(0)], ids[len(ids) - is_special[::-1].index(0) :]
        padding = tokenizer.pad_token_id or 0
        unknown = padding if tokenizer.unk_token_id is None else tokenizer.unk_token_id
        mask = unknown if tokenizer.mask_token_id is None else tokenizer.mask_token_id
        return cls(tokenizer.backend_tokenizer, SpecialPieces(opening, closing, padding, unknown, mask))

    @classmethod
    def from_words(cls, words: Iterable[str], size: int = 30_000) -> "WordTokenizer":
        """A vocabulary for an encoder without one: the words seen twice, and characters for the rest."""
        counts = Counter(words)
        characters = sorted({character for word in counts for character in word})
        common = [word for word, count in counts.most_common(size) if count > 1]
        special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
        pieces = dict.fromkeys([*special, *characters, *(f"##{c}" for c in characters), *common])
        backend = Tokenizer(models.WordPiece({piece: n for n, piece in enumerate(pieces)}, unk_token="[UNK]"))
        backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
        return cls(backend, SpecialPieces([2], [3], 0, 1, 4))

    @property
    def ignores_case(self) -> bool:
        capitalised, lower = self._split(["The", "the"])
        return capitalised == lower and self.special.unknown not in lower

    def encode(self, words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """The pieces of all the words end to end, and how many each word has: at least one."""
        pieces, _, counts = self.encode_with_cases(words)
        return pieces, counts

    def encode_with_cases(self, words: Sequence[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The pieces, the letter case of each piece's word, and the counts."""
        try:
            encoded = list(map(self._cache.__getitem__, words))
        except KeyError:
            if len(self._cache) > _MAX_CACHED_WORDS:
                self._cache.clear()
            self._learn(list(set(words).difference(self._cache)))
            encoded = list(map(self._cache.__getitem__, words))
        pieces, cases = np.divmod(np.frombuffer(b"".join(encoded), dtype=np.int64), len(LETTER_CASES))
        return pieces, cases, np.fromiter(map(len, encoded), np.int64, len(encoded)) // pieces.itemsize

    def _learn(self, words: list[str]) -> None:
        unknown = self.special.unknown
        for word, pieces in zip(words, self._split(words), strict=True):
            if unknown in pieces:
                # Some vocabularies lack capitals, full-width letters or accents.
                pieces = min([pieces, *self._split(_folded_forms(word))], key=lambda ids: ids.count(unknown))
            if len(pieces) > 1 and is_unspaced(word) and not self.backend.decode(pieces[:1]).strip():
                pieces = pieces[1:]  # Running Chinese text has no word-start marker on each character.
            case, kept = letter_case(word), pieces[:MAX_WORD_PIECES] or [unknown]
            self._cache[word] = array("q", [piece * len(LETTER_CASES) + case for piece in kept]).tobytes()

    def _split(self, words: list[str]) -> list[list[int]]:
        # The leading space makes byte-level vocabularies see the word as they do in running text.
        texts = [" " + word[:_MAX_WORD_CHARACTERS].encode(errors="replace").decode() for word in words]
        return [encoding.ids for encoding in self.backend.encode_batch_fast(texts, add_special_tokens=False)]


def _folded_forms(word: str) -> list[str]:
    plain = unicodedata.normalize("NFKC", word).translate(_PLAIN_PUNCTUATION)
    bare = "".join(c for c in unicodedata.normalize("NFD", plain) if not unicodedata.combining(c))
    return [plain, plain.lower(), bare, bare.lower()]
