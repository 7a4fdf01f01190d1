"""Between running text and words."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from operator import add
from string import ascii_letters, digits

import regex

Offsets = tuple[int, ...]

LETTER_CASES = ("lower", "Title", "UPPER", "miXed")

_FULL_STOPS, _ASCII_STOPS = frozenset("。！？"), frozenset(".!?")
_ASCII_CHARACTERS = frozenset(ascii_letters + digits)
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"
_UNSPACED_CHARACTER = regex.compile(f"[{_UNSPACED}]")
_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}_]--[{_UNSPACED}]]"
_SPACED_WORD = regex.compile(rf"[\p{{L}}--[{_UNSPACED}]]{{2,}}", regex.V1)
# Flags come first because \X takes quadratic time over a run of them.
_CHARACTER = regex.compile(r"\p{Regional_Indicator}{2}|(?=\S)\X")
_CLITIC = r"['’](?i:s|re|ve|ll|d|m)\b"
# The conventions of CoNLL-2003, so that raw text looks like the text that most taggers were trained on.
_WORD = regex.compile(
    rf"""
      https?://[!-~]*[A-Za-z0-9/]
    | (?:\p{{Lu}}\.){{2,}}                                # U.S.
    | (?:Mr|Mrs|Ms|Dr|Prof|St|Mt|Jr|Sr|Inc|Corp|Co|Ltd|\p{{Lu}}(?=\.\ \p{{Lu}}))\.(?=\ *[^\ ])
    | (?<=\w|\ ){_CLITIC}
    | [@\#]?{_LETTER}++(?:
        (?: (?!{_CLITIC})['’]                             # O'Neill, but not Ada's
          | &
          | (?<=\d)[.,:](?=\d)                            # 1,000.5
          | \.(?=(?:com|org|net|edu|gov|io)\b)
          | (?<!\p{{Lu}}\w{{0,30}})-(?!\p{{Lu}})          # well-known, but not anti-Trump
          | (?<=\p{{Lu}}\w{{0,30}})-(?!\p{{Ll}}{{5}})     # Coca-Cola and Ki-moon, but not London-based
        ){_LETTER}++)*+
    | --+ | \.\.+
    | {_CHARACTER.pattern}
    """,
    regex.V1 | regex.VERBOSE,
)


def is_unspaced(text: str) -> bool:
    """Whether the text is mostly in a script without spaces, such as Chinese."""
    if text.isascii():
        return False
    if not _UNSPACED_CHARACTER.search(text):
        return False
    # Without a single space, the pieces of an address or a user name are no sign of another language.
    if " " not in text or not (words := len(_SPACED_WORD.findall(text))):
        return True
    return len(_UNSPACED_CHARACTER.findall(text)) > words


def letter_case(word: str) -> int:
    """One of `LETTER_CASES`, by its number."""
    if word == word.lower():
        return 0
    if word[1:] == word[1:].lower():
        return 1
    return 2 if word == word.upper() else 3


def sentence_ends(words: Sequence[str]) -> list[int]:
    """The number of words up to each mark that ends a sentence, but for the last word."""
    return [
        count
        for count, (before, word) in enumerate(pairwise(words[:-1]), 2)
        # Text that is split into characters has such marks inside names and numbers: J.K., 3.5, Yahoo!
        if word in _FULL_STOPS or (word in _ASCII_STOPS and before not in _ASCII_CHARACTERS)
    ]


def split_words(text: str) -> tuple[Offsets, Offsets]:
    """The starts and ends of the words. Chinese text splits into characters, as its corpora do."""
    pattern = _CHARACTER if is_unspaced(text) else _WORD
    spans = [match.span() for match in pattern.finditer(text)]
    starts, ends = zip(*spans, strict=True) if spans else ((), ())
    return starts, ends


def join_words(words: Sequence[str]) -> tuple[str, Offsets, Offsets]:
    """Running text for the words, with their starts and ends in it."""
    if not words:
        return "", (), ()
    text = " ".join(words)
    lengths = list(map(len, words))
    strides = [length + 1 for length in lengths]
    if is_unspaced(text):
        if max(lengths) == 1:
            text, strides = "".join(words), lengths
        else:
            spaced = [_SPACED_WORD.fullmatch(word) is not None for word in words]
            gaps = [" " * (left and right) for left, right in zip(spaced, [*spaced[1:], False], strict=True)]
            text = "".join(map(add, words, gaps))
            strides = list(map(add, lengths, map(len, gaps)))
    starts = tuple(accumulate(strides[:-1], initial=0))
    return text, starts, tuple(map(add, starts, lengths))
