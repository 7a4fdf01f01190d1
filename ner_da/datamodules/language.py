"""Which encoder suits a text's language."""

from collections.abc import Sequence

import regex

from ner_da.data.example import Example

DEFAULT_ENCODERS = {
    "English": "FacebookAI/roberta-base",
    "Chinese": "google-bert/bert-base-chinese",
    "another language": "FacebookAI/xlm-roberta-base",
}

# Common in any English text, tweets included, and rare in its neighbours.
_ENGLISH = frozenset(
    [
        "the",
        "and",
        "of",
        "to",
        "that",
        "with",
        "for",
        "you",
        "this",
        "from",
        "have",
        "are",
        "were",
        "it",
        "they",
        "his",
        "she",
        "not",
        "but",
        "my",
        "at",
    ]
)
_MIN_ENGLISH_SHARE = 0.05
_SAMPLE = 2000


def language_of(examples: Sequence[Example]) -> str:
    """A key of `DEFAULT_ENCODERS`."""
    text = " ".join(example.text[:1000] for example in examples[:: len(examples) // _SAMPLE + 1]).lower()
    han, kana = (len(regex.findall(script, text)) for script in (r"\p{Han}", r"[\p{Hiragana}\p{Katakana}]"))
    words = regex.findall(r"[\p{L}--[\p{Han}]]+", text, flags=regex.V1)
    if han > len(words) and kana < han / 10:
        return "Chinese"
    english = sum(word in _ENGLISH for word in words)
    is_plain_latin = sum(map(str.isascii, words)) > 0.95 * len(words)
    return "English" if english > _MIN_ENGLISH_SHARE * len(words) and is_plain_latin else "another language"
