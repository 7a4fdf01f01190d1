"""Linearised sentences as the tokens of a language model, and back."""

from collections.abc import Iterable, Sequence
from typing import Any

from tokenizers import Tokenizer

from ner_da.augment.linearize import Item, Tag
from ner_da.nn.sampling import Kind

END = 0

_SPACE_MARKS = ("Ġ", "▁")
_BROKEN = "\N{REPLACEMENT CHARACTER}"


class GeneratorVocabulary:
    """Numbers the end, the openings, the tags, and the pieces of a pretrained tokenizer that are in use.

    A word that the tokenizer cannot spell and read back, and without a tokenizer any word, is one token.

    Attributes:
        kinds: Each token's place in the grammar.
        origins: The pretrained pieces that each token stands for.
    """

    def __init__(
        self, words: Iterable[str], types: Sequence[str], openings: int, backend: Tokenizer | None = None
    ) -> None:
        self.backend: Any = backend
        self.kinds: list[int] = []
        self.origins: list[list[int]] = []
        self._values: list[Any] = []
        self._piece_tokens: dict[int, int] = {}
        self._add(Kind.END, None)
        self.openings = [self._add(Kind.OPENING, None) for _ in range(openings)]
        tags = [Tag(label, opens) for label in types for opens in (True, False)]
        self._tokens: dict[Item, list[int]] = {t: [self._add(Kind.TAG + n, t)] for n, t in enumerate(tags)}
        for word in dict.fromkeys(words):
            self._tokens[word] = self._spell(word)

    def __len__(self) -> int:
        return len(self.kinds)

    def encode(self, items: Iterable[Item]) -> list[int]:
        return [token for item in items for token in self._tokens[item]]

    def decode(self, tokens: Iterable[int]) -> list[Item] | None:
        """The items of a sequence that fits the grammar; None if a word's bytes make no text."""
        groups: list[Any] = []
        for token in tokens:
            if self.kinds[token] == Kind.LATER_PIECE:
                groups[-1].append(self._values[token])
            else:
                is_piece = self.kinds[token] in (Kind.SPACE, Kind.FIRST_PIECE)
                groups.append([self._values[token]] if is_piece else self._values[token])
        items = [self._text(group) if isinstance(group, list) else group for group in groups]
        return items if all(items) else None

    def extend(self, pieces: Iterable[int], count: int) -> None:
        """Adds the first `count` of these pieces that are new, and could be part of a word."""
        size = len(self) + count
        for piece in pieces:
            if len(self) >= size:
                break
            if self._text([piece]):
                self._token(piece)

    def _add(self, kind: int, value: Any, origin: Sequence[int] = ()) -> int:
        self.kinds.append(kind)
        self._values.append(value)
        self.origins.append(list(origin))
        return len(self) - 1

    def _token(self, piece: int) -> int:
        if piece not in self._piece_tokens:
            self._piece_tokens[piece] = self._add(self._kind(piece), piece, [piece])
        return self._piece_tokens[piece]

    def _spell(self, word: str) -> list[int]:
        pieces: list[int] = []
        # Most vocabularies need the space that running text has; some put it there themselves.
        for form in (f" {word}", word) if self.backend else ():
            pieces = self.backend.encode(form.encode(errors="replace").decode(), add_special_tokens=False).ids
            starts = [n for n, piece in enumerate(pieces) if self._kind(piece) != Kind.LATER_PIECE]
            if starts == [0] and self._text(pieces) == word:
                return [self._token(piece) for piece in pieces]
        return [self._add(Kind.WORD, word, pieces)]

    def _kind(self, piece: int) -> Kind:
        name = self.backend.id_to_token(piece)
        if prefix := getattr(self.backend.model, "continuing_subword_prefix", None):
            return Kind.LATER_PIECE if name.startswith(prefix) else Kind.FIRST_PIECE
        if name in _SPACE_MARKS:
            return Kind.SPACE
        return Kind.FIRST_PIECE if name.startswith(_SPACE_MARKS) else Kind.LATER_PIECE

    def _text(self, pieces: list[int]) -> str:
        """The word that the pieces spell, or nothing if they spell no single word."""
        text = self.backend.decode(pieces, skip_special_tokens=True).removeprefix(" ")
        return text if text.isprintable() and " " not in text and _BROKEN not in text else ""
